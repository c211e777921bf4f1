"""Neighbour exchange, the all-to-alls and the warm-up, on real ranks."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gaugefix as gf
from gaugefix.comm import Collectives, Neighbours, mpi, warm_up
from gaugefix.comm.collectives import alltoall
from gaugefix.comm.communicator import communicator

import ranks


def both_ways_round_a_ring(comm):
    """On 1 and 2 ranks, both neighbours are the same rank."""
    mpi.LARGEST_MESSAGE = 16  # so that messages are split
    me, size = (0, 1) if comm is None else (comm.rank, comm.size)
    warm_up(comm)
    up, down = (me + 1) % size, (me - 1) % size
    neighbours = Neighbours(comm, [down, up, me], [up, down, me])
    sent, received = 100 * me + np.arange(9, dtype=np.int32), np.full(12, -1, np.int32)
    neighbours.alltoallv(sent, [5, 3, 1], [4, 1, 0], received, [5, 3, 1], [0, 6, 10])
    parts = [100 * down + np.arange(4, 9), [-1], 100 * up + np.arange(1, 4), [-1, 100 * me, -1]]
    assert_array_equal(received, np.concatenate(parts))

    # One rank's mistake is everyone's error.
    last = me == size - 1
    for change, message in [
        ({"sendcounts": [5, 3]}, "need 3 send counts"),
        ({"rdispls": [0, 6]}, "need 3 receive displacements"),
        ({"sendcounts": [5, 3, 2]}, "reach 10 elements"),
        ({"sendcounts": [5, -3, 1]}, "0 or more"),
        ({"recvcounts": [4, 3, 1]}, "sends 5 of int32"),
        ({"recvbuf": received.astype(np.float32)}, "expects 5 of float32"),
        ({"recvbuf": sent}, "overlaps a send block"),
        ({"rdispls": [0, 4, 10]}, "overlap each other"),
    ]:
        good = {"sendbuf": sent, "sendcounts": [5, 3, 1], "sdispls": None}
        good |= {"recvbuf": received, "recvcounts": [5, 3, 1], "rdispls": None}
        with pytest.raises(gf.SettingsError, match=message):
            neighbours.alltoallv(**good | (change if last else {}))
    with pytest.raises(gf.SettingsError, match="listed there as a source 0 times"):
        Neighbours(comm, [], [0] if last else [])
    with pytest.raises(gf.SettingsError, match="must be ranks from 0"):
        Neighbours(comm, [size] if last else [], [])


def test_neighbours_without_mpi(monkeypatch):
    monkeypatch.setattr(mpi, "LARGEST_MESSAGE", mpi.LARGEST_MESSAGE)
    both_ways_round_a_ring(None)


def on_every_size(comm):
    chosen = []
    for size in range(1, comm.size + 1):
        part = comm.Split(comm.rank < size, -comm.rank)
        if comm.rank < size:
            chosen.append(every_exchange(communicator(part)))
            both_ways_round_a_ring(part)
            mpi.LARGEST_MESSAGE = 2**30
        part.Free()
    return chosen[-1]


def every_exchange(comm):
    counts = np.random.default_rng(comm.size).integers(0, 4, (comm.size, comm.size))

    def block(a, b):
        return 100 * a + 10 * b + np.arange(counts[a, b])

    for name in (*alltoall.EXCHANGES, "auto"):
        if name == "shared" and comm.node.size < comm.size:
            with pytest.raises(gf.SettingsError, match="more than one node"):
                alltoall.Alltoall(comm, counts, np.float32, name)
            continue
        exchange = alltoall.Alltoall(comm, counts, np.float32, name)
        sent = np.concatenate([block(comm.rank, b) for b in range(comm.size)])
        exchange.outgoing[:] = sent
        exchange.forward()
        expected = np.concatenate([block(a, comm.rank) for a in range(comm.size)])
        assert_array_equal(exchange.incoming, expected)
        exchange.incoming[:] *= -1
        exchange.backward()
        assert_array_equal(exchange.outgoing, -sent)
    assert len(comm.windows) <= 2  # the unused ones have been freed
    return exchange.algorithm


@pytest.mark.parametrize("nodes", [1, 2])
def test_exchanges_on_one_to_five_ranks(nodes):
    chosen = ranks.run(5, on_every_size, env={"MPIR_CVAR_NUM_CLIQUES": str(nodes)})
    assert len(set(chosen)) == 1


def with_clocks_that_disagree(comm):
    """Each rank finds another exchange fastest, but only one is slow on none."""
    own = ("ring", "native", "shared")[comm.rank]
    times = iter([{own: 1, "bruck": 5}.get(name, 9) for name in alltoall.EXCHANGES])
    alltoall.best_time = lambda run: next(times)
    counts = np.ones((3, 3), int)
    return [alltoall.Alltoall(communicator(comm), counts, np.float32).algorithm for _ in range(2)]


def test_ranks_choose_alike_when_cold_and_when_warm():
    assert ranks.run(3, with_clocks_that_disagree) == [["bruck", "bruck"]] * 3


@pytest.mark.parametrize(
    ("ranks_listed", "counts"), [(0, [1]), (None, [1]), ([0], [[1, 2]]), ([0], 1)]
)
def test_what_is_not_a_list_of_numbers_is_a_settings_error(ranks_listed, counts):
    with pytest.raises(gf.SettingsError):
        Neighbours(None, ranks_listed, [0]).alltoallv(
            np.ones(1), counts, None, np.ones(1), [1], None
        )


def on_communicators_that_are_freed(comm):
    """MPI hands out the lowest free handle, so a leak shows as a rising one."""
    from mpi4py import MPI

    def next_handles():
        probes = comm.Dup(), MPI.Win.Allocate_shared(8, comm=comm)
        handles = [probe.py2f() for probe in probes]
        for probe in probes:
            probe.Free()
        return handles

    def plan_on(own):
        plan = gf.fft.Plan(gf.Lattice((4, 4, 4, 4), own, (1, 1, 2, 2)), exchange="shared")
        assert plan.forward(np.ones(plan.shape, complex)).real.max() == (0 if comm.rank else 256)
        return plan

    seen = set()
    for _ in range(40):
        plan = plan_on(own := comm.Dup())
        own.Free()
        seen.update(next_handles())
    with pytest.raises(gf.SettingsError, match="has been freed"):
        plan.forward(np.ones(plan.shape, complex))
    return len(seen)


def test_windows_go_with_their_communicator():
    assert max(ranks.run(4, on_communicators_that_are_freed)) < 20


def after_freeing(comm):
    from mpi4py import MPI

    own, other = comm.Dup(), [1 - comm.rank]
    exchange = Neighbours(own, other, other).plan(np.ones(1), [1], None, np.ones(1), [1], None)
    collectives, ours = Collectives(own), communicator(own)
    calls = [exchange.run, collectives.Barrier, lambda: ours.sum(np.ones(1))]
    for call in calls:  # so that each has its plan
        call()
    own.Free()
    for handler in (comm, MPI.COMM_SELF):
        handler.Set_errhandler(MPI.ERRORS_ARE_FATAL)
    for call in calls:
        with pytest.raises(gf.SettingsError, match="has been freed"):
            call()


def with_a_table_that_is_no_path(comm):
    """Only rank 0 reads the table, so the others would wait for it for ever."""
    with pytest.raises(gf.SettingsError, match="`table` must be the path of a file"):
        Collectives(comm, table=["allreduce"])


def started_twice(comm):
    other, received = [1 - comm.rank], np.zeros(3)
    exchange = Neighbours(comm, other, other).plan(np.ones(3), [3], None, received, [3], None)
    exchange.start()
    first = exchange._requests
    exchange.start()
    exchange.wait()
    assert first
    assert not any(first), "MPI may still write to the buffer"
    assert_array_equal(received, 1)


def misuse(comm):
    for case in (with_a_table_that_is_no_path, started_twice, after_freeing):
        case(comm)


def test_misuse_neither_hangs_nor_aborts_nor_leaves_messages_in_flight():
    ranks.run(2, misuse, timeout=60)


def test_mpi_can_be_finalised_under_a_living_window():
    script = """
import gaugefix as gf
from mpi4py import MPI
plan = gf.fft.Plan(gf.Lattice((4, 4, 4, 4), MPI.COMM_WORLD), exchange="shared")
MPI.Finalize()"""
    done = ranks.launch("-n", 2, sys.executable, "-c", script)
    assert done.returncode == 0, done.stderr
