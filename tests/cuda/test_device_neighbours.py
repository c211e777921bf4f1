"""`Neighbours` on device arrays."""

from types import SimpleNamespace
from unittest.mock import patch

import cupy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaugefix import ResourceError, SettingsError
from gaugefix.comm import Neighbours, mpi

import ranks
from stand_ins import foreign

ALONE = SimpleNamespace(rank=0, size=1)
COUNTS, PLACES = [5, 3, 2, 0], [7, 0, 4, 0]  # gaps at 3 and 6


def ring(comm):
    """Up, down, to itself, and up again with nothing. Also the ranks that those come from."""
    me = comm or ALONE
    up, down = (me.rank + 1) % me.size, (me.rank - 1) % me.size
    sources = [down, up, me.rank, down]
    return Neighbours(comm, sources, [up, down, me.rank, up]), me.rank, sources


def faces(rank, turn, dtype):
    return (np.arange(1, 11) + 10 * rank + 100 * turn).astype(dtype)


def halos(sources, turn, dtype):
    expected, first = np.zeros(12, dtype), 0
    for source, count, place in zip(sources, COUNTS, PLACES, strict=True):
        expected[place : place + count] = faces(source, turn, dtype)[first : first + count]
        first += count
    return expected


def exchange_once(comm):
    neighbours, rank, sources = ring(comm)
    for dtype, offered in (np.complex128, foreign), (np.float32, lambda array: array):
        send, receive = cupy.asarray(faces(rank, 0, dtype)).copy(), cupy.zeros((3, 4), dtype)
        given = offered(receive)
        assert neighbours.alltoallv(offered(send), COUNTS, None, given, COUNTS, PLACES) is given
        with cupy.cuda.Stream(non_blocking=True):  # the data are there for any stream
            assert_array_equal(receive.get().ravel(), halos(sources, 0, dtype))


def exchange_repeatedly(comm):
    """The stream still holds a write to the faces and a read of the halos at each start."""
    neighbours, rank, sources = ring(comm)
    with cupy.cuda.Stream(non_blocking=True):
        send, receive = cupy.empty(10, float), cupy.zeros(12, float)
        with patch.object(mpi, "LARGEST_MESSAGE", 12):
            exchange = neighbours.plan(send, COUNTS, None, receive, COUNTS, PLACES)
        seen = []
        for turn in range(3):
            send[...] = cupy.asarray(faces(rank, turn, float))
            exchange.start()
            exchange.wait()
            seen.append(receive.copy())
        for turn, found in enumerate(seen):
            assert_array_equal(found.get(), halos(sources, turn, float))


def exchange_between_host_and_gpu(comm):
    neighbours, rank, sources = ring(comm)
    module = np if rank == 1 else cupy
    send, receive = module.asarray(faces(rank, 0, float)), module.zeros(12, float)
    neighbours.alltoallv(send, COUNTS, None, receive, COUNTS, PLACES)
    assert_array_equal(receive if module is np else receive.get(), halos(sources, 0, float))


def make_mistakes(comm):
    neighbours, rank, _ = ring(comm)
    send, receive = cupy.zeros(24, float), cupy.zeros(12, float)
    for wrong, message in [
        (np.zeros(12), "both buffers must lie on the GPU, or neither"),
        (send[::2], "contiguous"),
        (send[2:], "overlaps a send block"),
        (cupy.zeros(12, np.float32), "types disagree"),
    ]:
        with pytest.raises(SettingsError, match=message):
            neighbours.alltoallv(send, COUNTS, None, receive if rank else wrong, COUNTS, PLACES)


@pytest.mark.parametrize("check", [exchange_once, exchange_repeatedly, make_mistakes])
def test_one_process(check):
    check(None)


def on_ranks(comm):
    make_mistakes(comm)
    allocate = cupy.cuda.PinnedMemory
    with patch.object(cupy.cuda, "PinnedMemory", wraps=allocate) as pinning:
        exchange_once(comm)
        exchange_repeatedly(comm)
        exchange_between_host_and_gpu(comm)
        if pinning.called:
            pinning.side_effect = RuntimeError("out of memory") if comm.rank == 1 else None
            with pytest.raises(ResourceError, match="cannot pin"):
                exchange_once(comm)
    return pinning.called


def test_ranks_exchange_through_pinned_memory():
    assert all(ranks.run(3, on_ranks, env={"GAUGEFIX_CUDA_AWARE_MPI": "0"}))


def test_ranks_exchange_over_cuda_aware_mpi(emulated):
    assert not any(ranks.run(3, on_ranks, env={"GAUGEFIX_CUDA_AWARE_MPI": "1"}))
