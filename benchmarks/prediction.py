"""Check the model of `gaugefix predict` against SimGrid, Grid's times on Frontier, and real runs.

    python benchmarks/prediction.py [simulated] [scaling] [frontier] [real] [growth]

The first three need SimGrid's Python module, such as Debian's python3-simgrid, in the interpreter
that --simgrid-python names. `real` needs an idle machine with two cores. `growth` checks how
the built-in speeds follow the group and the dimension.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
import timeit
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

import gaugefix
import gaugefix.lattice.grid
from gaugefix.comm.schedules import schedule_of
from gaugefix.comm.schedules.part import Part
from gaugefix.comm.schedules.steps import Receive, Send, packed
from gaugefix.comm.schedules.teams import Placement
from gaugefix.fft.laplacian import InverseLaplacian
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.lattice.geometry import AXES, dotted
from gaugefix.lattice.grid import ranks_by_node, shares
from gaugefix.lattice.layout import Layout
from gaugefix.linalg.multigrid.coarse_lattice import dealt
from gaugefix.performance.prediction import (
    Cluster,
    Split,
    default_grid,
    predict,
    read_speeds,
)
from gaugefix.performance.prediction.iteration import kernel_seconds, times
from gaugefix.performance.prediction.messages import Messages
from gaugefix.performance.prediction.speeds import built_in_speeds, doublings

HERE = Path(__file__).parent
SIMULATED = [  # extents, nodes, ranks a node, the preconditioner, and a grid or None for its own
    ((32, 32, 32, 64), 2, 8, "fourier", None),
    ((32, 32, 32, 64), 16, 8, "multigrid", None),
    ((48, 48, 48, 96), 12, 6, "fourier", (2, 3, 3, 4)),
    ((50, 50, 50, 100), 36, 8, "multigrid", (3, 6, 4, 4)),
    ((96, 96, 96, 192), 64, 8, "fourier", None),
    ((96, 96, 96, 192), 64, 8, "multigrid", None),
]
THREADS = 16
SCALING = [  # extents and nodes of 8 ranks. The first four have the same sites a node.
    ((48, 48, 48, 48), 1),
    ((48, 48, 96, 192), 8),
    ((96, 96, 96, 384), 64),
    ((192, 192, 192, 384), 512),
    ((96, 96, 96, 192), 64),
]
# The link is 4 × 25 GB/s and the slowest path between two GPUs 50 GB/s, by OLCF's user guide.
# The latencies are guesses.
FRONTIER = Cluster(36, 8, latency=2.0, bandwidth=100.0, node_latency=2.0, node_bandwidth=50.0)
FERMION_BYTES = 12 * 16
GRID_ALLTOALL_MS = (0.83, 1.44, 1.26, 1.21)
GRID_AXIS_MS = (1.31, 1.83, 1.60, 1.56)
REAL = [
    Split((8, 8, 8, 8), (1, 1, 1, 2)),
    Split((16, 16, 16, 16), (1, 1, 1, 2)),
    Split((16, 16, 16, 16), (2, 1, 1, 1)),
    Split((18, 16, 16, 16), (2, 1, 1, 1)),
    Split((24, 24, 24, 24), (1, 1, 1, 2)),
    Split((16, 16, 16, 16), (1, 1, 1, 2), "coulomb"),
    Split((16, 16, 16, 16), (1, 1, 2, 1), "coulomb"),
]
GROWTH = [  # all of 65,536 sites
    *(((16, 16, 16, 16), "landau", colours) for colours in range(2, 9)),
    *(((16, 16, 16, 16), "coulomb", colours) for colours in (2, 3, 4)),
    *((extents, "landau", colours) for extents in ((32, 32, 64), (256, 256)) for colours in (2, 3)),
]


def numbers(cluster, split):
    """The ranks' numbers, as `[x, y, z, t]`, with a block for each node."""
    nodes = np.arange(cluster.size).reshape(cluster.nodes, -1)
    return ranks_by_node(split.extents, split.ranks, nodes, split.traffic).T


def holders(grid, coarse):
    """Those of a grid of ranks that hold a part of its coarse lattice."""
    rows = map(dealt, coarse.extents, coarse.ranks, grid.shape)
    return grid[np.ix_(*(np.flatnonzero([*map(len, row)]) for row in rows))]


def face(split, position, mu):
    planes = zip(map(shares, split.extents, split.ranks), position, strict=True)
    return math.prod(along[k] for nu, (along, k) in enumerate(planes) if nu != mu)


def between_neighbours(grid, exchange):
    """All at once, with one message for each partner. Every plane counts as the largest."""
    rounds = defaultdict(list)
    for move in exchange:
        for ranks in np.moveaxis(grid, move.mu, -1).reshape(-1, grid.shape[move.mu]).tolist():
            for hop, planes in move.planes.items():
                for n in np.flatnonzero(planes):
                    nbytes = int(planes[n]) * move.plane_bytes
                    rounds[ranks[n]].append(("send", ranks[n + hop], nbytes))
                    rounds[ranks[n + hop]].append(("receive", ranks[n], nbytes))
    return {rank: [steps] for rank, steps in rounds.items()}


def collective(cluster, team, name, algorithm, buffers, counts=None):
    """Each member's real schedule, as rounds of (way, peer, bytes). Copies take no time."""
    placement = Placement(rank // cluster.ranks_per_node for rank in team)
    ways = {Send: "send", Receive: "receive"}
    return {
        rank: [
            [(ways[type(s)], team[s.peer], s.span.count) for s in steps if type(s) in ways]
            for steps in schedule_of(
                name, algorithm, Part(me, placement, *buffers(me), counts=counts)
            )
        ]
        for me, rank in enumerate(team)
    }


def alltoalls(cluster, grid, split, mu, site_bytes=None):
    """The all-to-alls of all rows along mu, with the counts that the preconditioner gives them."""
    site_bytes = site_bytes or split.spectrum_bytes
    programs, rows = {}, np.moveaxis(grid, mu, -1)
    for across in np.ndindex(rows.shape[:-1]):
        lines = shares(face(split, (*across[:mu], 0, *across[mu:]), mu), split.ranks[mu])
        counts = site_bytes * np.outer(shares(split.extents[mu], split.ranks[mu]), lines)

        def buffers(me, counts=counts):
            return packed("send", counts[me].tolist()), packed("receive", counts[:, me].tolist())

        team = rows[across].tolist()
        programs |= collective(cluster, team, "alltoall", "ring", buffers, counts.item)
    return programs


def allreduce(cluster, split):
    buffers = packed("send", [split.sum_bytes]), packed("receive", [split.sum_bytes])
    team = numbers(cluster, split).T.ravel().tolist()
    return collective(cluster, team, "allreduce", "recursive-doubling", lambda _: buffers)


def output(*words, given=None):
    done = subprocess.run(list(map(str, words)), input=given, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def simulate(options, cluster, phases):
    """The seconds for each phase, which is a program for every rank."""
    job = {
        "cluster": asdict(cluster),
        "phases": [[phase.get(rank, []) for rank in range(cluster.size)] for phase in phases],
    }
    script = HERE / "prediction_simgrid.py"
    return json.loads(output(options.simgrid_python, script, given=json.dumps(job)))


def compared(model, found, unit):
    error = f" ({model / found - 1:+.0%})" if model and found else ""
    return f"{model / unit:,.1f} / {found / unit:,.1f}{error}"


def heading(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def played(options, cluster, split):
    """SimGrid's seconds for the halos, the all-to-alls and the sum of an iteration."""
    messages, grids = Messages(split), {split: numbers(cluster, split)}
    for step in messages.coarsenings:
        grids[step.coarse] = holders(grids[step.fine], step.coarse)
    last = messages.transformed
    phases = [
        allreduce(cluster, split),
        *(alltoalls(cluster, grids[last], last, mu) for mu in last.shared),
        *(between_neighbours(grids[level], exchange) for level, exchange in messages.exchanges),
    ]
    total, *seconds = simulate(options, cluster, phases)
    trips = [last.alltoalls(mu) for mu in last.shared]
    return sum(seconds[len(trips) :]), np.dot(seconds[: len(trips)], trips), total


def simulated(options):
    print("\nModel / SimGrid, in µs an iteration")
    heading("Lattice", "Nodes × ranks", "Preconditioner", "Grid", "Halos", "All-to-alls", "Sum")
    for extents, nodes, per_node, name, grid in SIMULATED:
        cluster, split = (
            Cluster(nodes, per_node),
            default_grid(extents, nodes * per_node, "landau", 3, name),
        )
        split = replace(split, ranks=grid or split.ranks)
        speeds = built_in_speeds(split)
        whole = times(split, cluster, speeds)
        kernels = kernel_seconds(Messages(split), cluster, speeds)
        model = whole.halos - kernels.halos, whole.fft - kernels.fft, whole.sums
        found = zip(model, played(options, cluster, split), strict=True)
        cells = (compared(*pair, 1e-6) for pair in found)
        row(dotted(extents), f"{nodes} × {per_node}", name, dotted(split.ranks), *cells)


def scaling(options):
    print(f"\nSimulated: the model's kernels on {THREADS} threads and SimGrid's messages, in ms")
    heading("Lattice", "Ranks", "Grid", "Kernels", "Messages", "Efficiency")
    # Even the small lattices take the levels of the large, so that all do the same work.
    gaugefix.lattice.grid.MANY_NODES, on_one_node = 1, None
    for extents, nodes in SCALING:
        cluster = Cluster(nodes, 8)
        split = default_grid(extents, cluster.size, "landau")
        kernels = sum(kernel_seconds(Messages(split), cluster, built_in_speeds(split).on(THREADS)))
        messages = sum(played(options, cluster, split))
        rate = split.sites / (kernels + messages)
        on_one_node = on_one_node or rate
        cells = (f"{1e3 * seconds:.2f}" for seconds in (kernels, messages))
        row(dotted(extents), cluster.size, dotted(split.ranks), *cells, f"{rate / on_one_node:.0%}")


def frontier(options):
    print("\nTwo all-to-alls for each axis, in ms")
    heading("Axis", "SimGrid", "Grid's all-to-alls", "Error", "Grid's whole axis")
    split = Split((48, 48, 48, 96), (3, 6, 4, 4))
    grid = np.arange(FRONTIER.size).reshape(split.ranks[::-1]).T
    phases = [alltoalls(FRONTIER, grid, split, mu, FERMION_BYTES) for mu in range(4)]
    for mu, once in enumerate(simulate(options, FRONTIER, phases)):
        ms, measured = 2e3 * once, GRID_ALLTOALL_MS[mu]
        row(AXES[mu], f"{ms:.2f}", measured, f"{ms / measured - 1:+.0%}", GRID_AXIS_MS[mu])


def real(options):
    """Everything is measured in turn, and the best counts, since the machine's speed drifts."""
    on_two = options.mpiexec, "-n", 2, sys.executable
    worker = *on_two, "-m", "mpi4py", HERE / "prediction_on_ranks.py"
    speeds, links, runs = {"landau": [], "coulomb": []}, [], {split: [] for split in REAL}
    for _ in range(options.runs):
        with tempfile.TemporaryDirectory() as folder:
            report = Path(folder, "bench.json")
            report.write_text(output(*on_two, "-m", "gaugefix", "bench", "--threads", 1, "--json"))
            for gauge, found in speeds.items():
                found.append(read_speeds(report, gauge))
        links.append(json.loads(output(*worker)))
        for split, results in runs.items():
            results.append(json.loads(output(*worker, json.dumps(asdict(split)))))
    latency, bandwidth = min(x["latency"] for x in links), max(x["bandwidth"] for x in links)
    cluster = replace(Cluster(1, 2), node_latency=latency, node_bandwidth=bandwidth)
    best = {gauge: min(found, key=lambda s: s.compute_ns) for gauge, found in speeds.items()}
    print(f"\nPing-pong: {latency:.2f} µs, {bandwidth:.1f} GB/s\n{best}\n\nModel / measured")
    heading(
        "Gauge", "Lattice", "Grid", "Iteration, µs", "Halos, µs", "FFT, µs", "Sum, µs", "Memory, MB"
    )
    for split, results in runs.items():
        model = predict(split, cluster, best[split.gauge])
        found = {key: min(result[key] for result in results) for key in results[0]}
        parts = ("total", "halos", "fft", "sums")
        row(
            split.gauge.capitalize(),
            dotted(split.extents),
            dotted(split.ranks),
            *(compared(getattr(model.seconds, key), found[key], 1e-6) for key in parts),
            compared(model.bytes_per_rank, found["memory"], 1e6),
        )


def speeds_of(split):
    """The mean of some iterations from a random field, in one thread's CPU time."""
    links, stamps = gaugefix.generate(split.extents, "random", colours=split.colours), []

    def stamp(_):
        stamps.append(time.thread_time())

    for progress in (None, stamp):  # the first compiles
        gaugefix.fix(
            links, split.gauge, tolerance=0, max_iterations=30, threads=1, progress=progress
        )
    layout = Layout(links.lattice, CpuBackend(1), split.condition.slice_axis)
    inverse = InverseLaplacian(
        layout, split.group.algebras, split.condition.per_slice, in_place=True
    )
    fft = min(timeit.repeat(inverse, timer=time.thread_time, number=1, repeat=30))
    whole = np.diff(stamps).mean()  # they are reported several at a time
    return 1e9 * (whole - fft) / split.sites, 1e9 * fft / split.sites / doublings(split)


def growth(options):
    print("\nBuilt in / measured, in ns a site")
    heading("Group", "Gauge", "Lattice", "Compute", "FFT, for each factor of 2")
    for extents, gauge, colours in GROWTH:
        split = default_grid(extents, 1, gauge, colours)
        model = built_in_speeds(split)
        compute, fft = np.min([speeds_of(split) for _ in range(options.runs)], axis=0)
        cells = compared(model.compute_ns, compute, 1), f"{model.fft_ns:.2f} / {fft:.2f}"
        row(split.group, gauge.capitalize(), dotted(extents), *cells)


def main():
    checks = {check.__name__: check for check in (simulated, scaling, frontier, real, growth)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(checks)}; by default, all")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--simgrid-python", default="/usr/bin/python3")
    parser.add_argument("--mpiexec", default=Path(sys.executable).with_name("mpiexec"))
    options = parser.parse_args()
    if unknown := set(options.checks) - set(checks):
        parser.error(f"unknown check {unknown.pop()!r}")
    for name in options.checks or checks:
        checks[name](options)


if __name__ == "__main__":
    main()
