"""`gaugefix predict`, against figures worked out by hand and what real ranks send."""

import json
import math
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import gaugefix
from gaugefix.comm.collectives.alltoall import Alltoall
from gaugefix.comm.communicator import Communicator
from gaugefix.comm.neighbours import Neighbours
from gaugefix.lattice import grid as grids
from gaugefix.lattice.blocks import Blocks
from gaugefix.lattice.geometry import dotted
from gaugefix.linalg.multigrid import coarse_lattice
from gaugefix.performance.prediction import (
    DEFAULT_SPEEDS,
    Cluster,
    Speeds,
    Split,
    default_grid,
    fastest_grid,
    network,
    predict,
)
from gaugefix.performance.prediction.iteration import message_bytes, times
from gaugefix.performance.prediction.messages import Messages, halo_of_g
from gaugefix.solver import stages

import ranks

JOB = "predict --extents 16.16.16.32"
NETWORK = "--latency 3 --bandwidth 2 --node-latency 1 --node-bandwidth 8"


def bench_report():
    """Two ranks of 4 threads. Each takes 60 ns a site to compute, and 16 for the transforms."""
    timings = [  # ns a site with both ranks at work, and passes over the lattice
        ("gradient", 18, 75),
        ("gradient", 26, 25),
        ("step", 10, 100),
        ("transform", 3, 200),
        ("transform", 2, 100),
        (None, 1, 200),
        (None, 50, 1),
    ]
    kernels = [  # the role counts, and not the name
        {"name": "step", "role": role, "ns_per_site": ns, "share": ns * n / 5000}
        for role, ns, n in timings
    ]
    return {
        "version": 1,
        "extents": [16, 16, 16, 16],
        "colours": 3,
        "ranks": [1, 1, 1, 2],
        "device": "cpu",
        "threads": 4,
        "copy_gbytes_per_second": 40,
        "solutions": [{"gauge": gauge, "kernels": kernels} for gauge in ("landau", "coulomb")],
    }


@pytest.fixture
def facts(run):
    Path("bench.json").write_text(json.dumps(bench_report()))
    return lambda line: run(f"{line} --bench bench.json --json").json


def test_times_are_those_worked_out_by_hand(facts):
    """A rank has 16.16.8.8, or 16,384 sites. Its row along z is its node, and t leaves the node.

    Packing and unpacking move a byte four times at 20 GB/s, so 1 MB takes 200 µs. In µs:

    compute  16,384 sites at 60 ns, and 45 µs of Python for each of eight waits  1343.04
    halos    each face is 73,728 bytes, and four leave a node at 2 GB/s          150.456
             six faces are packed, since z is cut in two for the lanes           88.4736
    FFT      the lattice is 2^17 sites, so 17 ns a site                          278.528
             along z, four times 262,144 bytes at 8 GB/s and one latency         135.072
             along t, twice 786,432 bytes from a node, and three latencies       804.432
             917,504 bytes are packed                                            183.5008
    sums     1,280 bytes, once within a node (1.16) and twice between (4.28)       9.72
    """
    found = facts(f"{JOB} --nodes 4 --ranks-per-node 2 --ranks 1.1.2.4 {NETWORK}")
    expected = {"compute": 1343.04, "halos": 238.9296, "fft": 1401.5328, "sums": 9.72}
    assert {name: 1e6 * seconds for name, seconds in found["seconds"].items()} == pytest.approx(
        expected | {"total": sum(expected.values())}
    )
    assert found["memory_bytes"]["node"] == 2 * found["memory_bytes"]["rank"]
    assert (found["prediction"], found["local_extents"]) == (True, [16, 16, 8, 8])


@pytest.mark.parametrize("extents", [(8, 6, 5, 4), (64, 4), (12, 4), (7, 4), (8, 8, 4), (5, 32, 4)])
def test_lanes_and_halos_are_counted_as_the_real_layout_has_them(extents):
    split = Split(extents, (1,) * len(extents))
    real = Blocks(gaugefix.Lattice(extents), 8, len(extents) - 1, checkerboard=False)
    assert split.padded_sites == 8 * real.count
    for mu, blocks in zip(real.axes, real.shape, strict=True):
        assert split.halo_sites(mu) == 2 * real.lanes * real.count // blocks


def test_threads_scale_the_kernels_and_odd_extents_idle_lanes(facts):
    def compute(more):
        found = facts(f"predict --nodes 2 --extents {more}")
        python = 45e-6 * Messages(Split(tuple(found["extents"]), tuple(found["ranks"]))).waits
        return (found["seconds"]["compute"] - python) / 60e-9

    assert 1.8 < 8**4 / 2 / compute("8.8.8.8 --threads 8") < 1.9
    assert compute("8.8.8.10 --ranks 1.1.1.2") == pytest.approx(8**3 * 5)
    assert compute("10.8.8.8 --ranks 2.1.1.1") == pytest.approx(8**3 * 5)  # z is cut again
    assert compute("10.6.6.8 --ranks 2.1.1.1") == pytest.approx(6 * 6 * 8 * 5 * 2)
    assert compute("11.6.6.8 --ranks 2.1.1.1") == pytest.approx(6 * 6 * 8 * 5 * 2)  # and not 6


def test_no_number_of_threads_outruns_a_nodes_memory(facts):
    """A site streams four links and g three times, r and z, and the history three times."""
    found = facts(f"{JOB} --threads 1024 --memory-bandwidth 10")
    assert found["seconds"]["compute"] == pytest.approx(2**17 * (7 * 36 + 64 + 96) / 10e9)


def test_coulomb_gauge_splits_time_and_then_sends_nothing(facts):
    found = facts(f"{JOB} --nodes 8 --gauge coulomb")
    assert found["ranks"] == found["default"]["ranks"] == [1, 1, 1, 8]
    assert found["seconds"]["halos"] == found["seconds"]["sums"] == 0
    assert found["seconds"]["fft"] == pytest.approx(16e-9 * 16**3 * 4)


LARGE, FOR_FIXED_POINT, FEWEST_SITES = 1000, 1000, 16  # so that small lattices take all paths


def sent_in_an_iteration(comm, splits):
    """Bytes for each split, seen by watching the buffers that a real fixing plans and sends."""
    sent = dict.fromkeys(("halos", "fft", "sums", "global sums"), 0)

    def counted(part, nbytes, call):
        def count():
            sent[part] += nbytes
            call()

        return count

    plan, by_messages, add = Neighbours.plan, Alltoall._by_messages, Communicator.sum

    def watched_plan(self, *arguments):
        exchange = plan(self, *arguments)
        leaving = sum(staged.visible.nbytes for staged in exchange._outgoing)
        exchange.start = counted("halos", leaving, exchange.start)
        return exchange

    def watched_sum(self, values):
        sent["sums"] += values.nbytes * (self.size > 1)
        sent["global sums"] += self.size > 1
        return add(self, values)

    Neighbours.plan, Communicator.sum = watched_plan, watched_sum
    Alltoall._by_messages = lambda *a: counted("fft", a[2].nbytes, by_messages(*a))
    grids.MANY_NODES, stages.LEAST_SITES_FOR_FIXED_POINT = LARGE, FOR_FIXED_POINT
    coarse_lattice.FEWEST_SITES = FEWEST_SITES
    found = []
    for split in splits:
        seen, transformed = [], Messages(split).transformed
        axes = [split.condition.axes[mu] for mu in transformed.shared]
        links = gaugefix.generate(
            split.extents, "random", colours=split.colours, comm=comm, ranks=split.ranks
        )
        for iterations in (1, 2):
            sent.update(dict.fromkeys(sent, 0))
            gaugefix.fix(
                links,
                split.gauge,
                preconditioner=split.preconditioner,
                tolerance=0,
                max_iterations=iterations,
                choices={f"exchange along {axis}": "ring" for axis in axes},
            )
            seen.append(dict(sent))
        found.append({part: seen[1][part] - seen[0][part] for part in sent})
    return found


def test_message_bytes_are_what_a_real_fixing_sends_with_one_sum(run, monkeypatch):
    monkeypatch.setattr(grids, "MANY_NODES", LARGE)
    monkeypatch.setattr(stages, "LEAST_SITES_FOR_FIXED_POINT", FOR_FIXED_POINT)
    monkeypatch.setattr(coarse_lattice, "FEWEST_SITES", FEWEST_SITES)
    splits = [
        Split((4, 4, 4, 8), (1, 1, 2, 2), "landau"),
        Split((4, 4, 4, 8), (1, 1, 2, 2), "coulomb"),
        Split((4, 4, 8), (1, 2, 2), "coulomb", colours=2),
        Split((4, 8), (1, 4), "landau", colours=4),
        Split((4, 4, 4, 8), (1, 1, 2, 2), "coulomb", preconditioner="multigrid"),  # gathered
        Split((16, 16), (2, 2), "landau", colours=2, preconditioner="multigrid"),
        Split((16, 8, 8), (2, 1, 2), "landau"),  # in fixed point, with two coarse levels
    ]
    for split, *by_rank in zip(splits, *ranks.run(4, sent_in_an_iteration, splits), strict=True):
        real = max(by_rank, key=lambda sent: sent["halos"])
        assert real.pop("global sums") == 1
        lattice = f"--extents {dotted(split.extents)} --ranks {dotted(split.ranks)}"
        job = f"--nodes 4 --gauge {split.gauge} --colors {split.colours}"
        found = run(f"predict {lattice} {job} --preconditioner {split.preconditioner} --json").json
        assert (found["message_bytes"], found["colours"]) == (real, split.colours)


@pytest.mark.parametrize("per_node", [1, 2, 3, 4, 6, 8, 9, 24, 72])
def test_a_nodes_link_carries_the_messages_that_leave_it(per_node):
    split = Split((6, 6, 8, 12), (3, 2, 4, 3))
    cluster = Cluster(72 // per_node, per_node, 0, 1, 0, 1)
    nodes, block = np.arange(72).reshape(-1, per_node), network.block_of(cluster, split)
    node = grids.ranks_by_node(split.extents, split.ranks, nodes, split.traffic).T // per_node

    def busiest(mu, hops):
        away = sum(np.roll(node, hop, mu) != node for hop in hops)
        return max(np.bincount(node.ravel(), away.ravel()).max(), (len(hops) - away).max())

    for mu, move in enumerate(halo_of_g(split)):
        seconds = network.alltoall_seconds(cluster, block, mu, split.ranks[mu], 10**9)
        assert seconds == pytest.approx(busiest(mu, range(1, split.ranks[mu])))
        seconds = network.exchange_seconds(cluster, block, [move])
        assert seconds == pytest.approx(1e-9 * move.plane_bytes * busiest(mu, (-1, 1)))


@pytest.mark.parametrize(
    ("extents", "nodes", "most"),
    [((96, 96, 96, 192), 64, 3.7e-3), ((192,) * 3 + (384,), 512, 11e-3)],
)
def test_on_many_nodes_the_default_sends_far_less_than_fourier(extents, nodes, most):
    cluster = Cluster(nodes, 8)
    default, fourier = (
        default_grid(extents, cluster.size, "landau", 3, name) for name in (None, "fourier")
    )
    seconds = predict(default, cluster, DEFAULT_SPEEDS["landau"].on(16)).seconds
    assert seconds.total - seconds.compute < most
    assert sum(message_bytes(default).values()) < sum(message_bytes(fourier).values()) / 4


@pytest.mark.parametrize(
    ("nodes", "per_node", "team", "near", "far"),
    [(1, 6, 6, 4, 0), (8, 1, 8, 0, 3), (128, 8, 1024, 3, 7), (36, 8, 288, 4, 6), (4, 6, 3, 3, 0)],
)
def test_a_sum_takes_the_rounds_of_recursive_doubling(nodes, per_node, team, near, far):
    cluster = Cluster(nodes, per_node, latency=100, node_latency=1)
    assert round(1e6 * network.allreduce_seconds(cluster, team, 8)) == near + 100 * far


@pytest.mark.parametrize("extents", [(12, 12, 12, 24), (6, 10, 14, 9), (2, 2, 3, 3), (48, 20)])
@pytest.mark.parametrize("cluster", [Cluster(6, 4), Cluster(8, 3, 50, 0.1), Cluster(1, 24)])
@pytest.mark.parametrize("name", ["fourier", "multigrid"])
def test_no_grid_is_faster_than_the_best(extents, cluster, gauge, name):
    speeds = Speeds(60, 1, 20, dimensions=len(extents))
    shapes = product((1, 2, 3, 4, 6, 8, 12, 24), repeat=len(extents))
    shapes = [grid for grid in shapes if math.prod(grid) == 24]
    totals = {g: times(Split(extents, g, gauge, 3, name), cluster, speeds).total for g in shapes}
    best = fastest_grid(default_grid(extents, 24, gauge, 3, name), cluster, speeds)
    assert totals[best.ranks] == pytest.approx(min(totals.values()))


def test_the_report_says_what_it_rests_on_and_when_to_pass_ranks(run, facts):
    text = run(f"{JOB} --nodes 2").out
    for words in ("Predictions", "built in", "1.1.1.2, which is the default", "GB a node", "FFT"):
        assert words in text
    assert "--ranks" not in text
    # The default cuts z into odd parts.
    text = run("predict --extents 6.10.58.6 --nodes 2 --bench bench.json --threads 2").out
    for words in ("pass --ranks 1.1.1.2", "default grid  1.1.2.1", "bench.json, scaled from 4"):
        assert words in text
    outcome = run("predict --extents 16.16.16.2 --nodes 4 --ranks 1.1.1.4")
    assert "your grid     1.1.1.4" in outcome.out
    assert "without sites" in outcome.err


def test_100000_ranks_need_no_mpi(spawn):
    prelude = "import sys; sys.modules['mpi4py'] = None"
    line = "predict --extents 200.200.200.400 --nodes 12500 --ranks-per-node 8 --json"
    out, _ = spawn(line, prelude=prelude).communicate()
    assert math.prod(json.loads(out)["ranks"]) == 100_000


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--nodes 0", "--nodes must be"),
        ("--ranks-per-node -1", "--ranks-per-node must be"),
        ("--nodes 1000000 --ranks-per-node 8", "not 8,000,000"),
        ("--latency -1", "--latency must be"),
        ("--bandwidth 0", "--bandwidth must be"),
        ("--bandwidth 25e9", "GB/s"),
        ("--node-bandwidth nan", "--node-bandwidth must be"),
        ("--memory-bandwidth 0", "--memory-bandwidth must be"),
        ("--threads 0", "--threads must be"),
        ("--gauge axial", "choose from landau, coulomb"),
        ("--nodes 3 --ranks 1.1.2.2", "a grid of 4 ranks"),
        ("--extents 16", "positive integers"),
        ("--ranks 1.1.1", "has 3 axes"),
        ("--colours 9", "SU(9) is not supported"),
        ("--extents 256.256.256.256", "2^30 sites"),
    ],
)
def test_impossible_settings_are_refused(refused, options, words):
    refused(f"{JOB} {options}", 2, words)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("]}]}", "", "not JSON"),
        ('"version": 1', '"version": 2', "version 2"),
        ('"solutions"', '"phases"', "'solutions' is missing"),
        ('"landau"', '"other"', "no solution for landau"),
        ('"cpu"', '"cuda"', "GPU"),
        ('"gradient"', '"slope"', "no kernel with the role 'gradient'"),
        ('"ns_per_site": 18', '"ns_per_site": 0', "'ns_per_site' cannot be 0"),
        ('"ns_per_site": 18', '"ns_per_site": null', "'ns_per_site' cannot be null"),
        ('second": 40', 'second": NaN', "'copy_gbytes_per_second' cannot be nan"),
        ("[1, 1, 1, 2]", "[1, 1, 0, 2]", "'ranks' must be two, three or four"),
        ("[1, 1, 1, 2]", "[1, 1, 2]", "has 3 axes"),
        ('"colours": 3', '"colours": 1', "SU(1) is not supported"),
        ('"threads": 4', '"threads": 0', "'threads' must be"),
        ('"kernels": [', '"kernels": [3, ', "'name' is missing"),
    ],
)
def test_a_damaged_report_is_refused(refused, old, new, words):
    Path("bench.json").write_text(json.dumps(bench_report()).replace(old, new))
    refused(f"{JOB} --bench bench.json", 1, "bench.json: ", words)


def test_a_report_that_is_absent_or_binary_is_refused(refused):
    refused(f"{JOB} --bench absent", 1, "absent: No such file")
    refused(f"{JOB} --bench in", 1, "in: not JSON")


def test_speeds_of_another_group_or_dimension_are_refused(refused, facts):
    refused(f"{JOB} --colours 2 --bench bench.json", 2, "of SU(3) in 4", "bench --colours 2")
    refused("predict --extents 64.64 --bench bench.json", 2, "SU(3) in 2", "--extents 16.16 ")
    with pytest.raises(gaugefix.SettingsError, match=r"job is SU\(4\)"):
        predict(Split((8, 8, 8, 8), (1, 1, 1, 1), colours=4), Cluster(1, 1), Speeds(60, 1, 20))


def test_built_in_speeds_grow_with_the_group_and_the_dimension(run):
    def compute(options):
        return run(f"predict --json {options}").json["seconds"]["compute"]

    by_group = [compute(f"--extents 16.16.16.16 --colours {n}") for n in range(2, 9)]
    by_dimension = [compute(f"--extents {x}") for x in ("256.256", "32.32.64", "16.16.16.16")]
    assert min(np.diff(by_group)) > 0 < min(np.diff(by_dimension))
    assert by_group[1] == by_dimension[-1] == pytest.approx(48e-9 * 16**4)


def test_a_report_of_the_first_release_gives_the_speeds_that_it_gave_then(run):
    speeds = run(f"{JOB} --json --bench", Path(__file__).with_name("bench-0.1.json")).json["speeds"]
    assert (speeds["compute_ns"], speeds["fft_ns"]) == pytest.approx((89.786985, 8.224300))


def test_a_real_report_gives_back_the_time_that_it_measured(run):
    job = "--extents 4.4.8 --colours 2"
    outcome = run(f"bench {job} --threads 1 --json")
    Path("bench.json").write_text(outcome.out)
    assert (outcome.json["colours"], outcome.json["extents"]) == (2, [4, 4, 8])
    gradients, steps = (
        [k["ns_per_site"] for k in outcome.json["solutions"][0]["kernels"] if k["role"] == role]
        for role in ("gradient", "step")
    )
    seconds = run(f"predict {job} --bench bench.json --json").json["seconds"]
    assert min(gradients) < 1e9 * seconds["compute"] / 128 < max(gradients) + max(steps)
