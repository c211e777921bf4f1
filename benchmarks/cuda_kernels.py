"""Compile the CUDA kernels with the real NVRTC, and list their registers and spills. Needs no GPU.

    python benchmarks/cuda_kernels.py [--json] [--alternate] [--lines LONGEST]

The kernels are those that JOBS bind on the CPU. Block sizes share a source, so a kernel has one
row for each number of threads a site. Exits 1 if the compiler complains of any. Results are
cached, so only changed kernels are compiled again. With --lines, it lists the preconditioner's
kernels for every extent up to that one instead, and also exits 1 if any spills.
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import numpy as np

import gaugefix
from gaugefix.comm.communicator import SERIAL
from gaugefix.conditions.choosing import condition_named, link_trace_gauges
from gaugefix.fft.lines import Lines
from gaugefix.fft.real_axis import RealAxis
from gaugefix.kernels.cpu import CpuBackend, available_cores
from gaugefix.kernels.cuda import CudaBackend
from gaugefix.kernels.cuda.code import Code
from gaugefix.kernels.cuda.compiler import UNFUSED, compile_cubin, nvrtc_version
from gaugefix.kernels.cuda.loop import END_OF_ITERATION
from gaugefix.kernels.cuda.sums import FINISH
from gaugefix.kernels.cuda.tuner import LANES
from gaugefix.kernels.fields import LineField
from gaugefix.kernels.program import signature_of
from gaugefix.lattice import backends
from gaugefix.lattice.grid import shares
from gaugefix.lattice.lanes import bind_trial
from gaugefix.options import OPTIONS
from gaugefix.performance.benchmark import copy_bandwidth
from gaugefix.solver.methods import METHODS, anderson
from gaugefix.tuning.store import cached_code

ARCHITECTURES = ("80", "90")
USERS_EXTENTS = (48, 64, 96, 128, 192)


def generating(comm):
    return gaugefix.generate((4, 4, 4, 4), beta=20.0, sweeps=2, comm=comm)


def fixing(gauge, comm, **options):
    gaugefix.fix(generating(comm), gauge, **options)


def verifying(comm):
    links = generating(comm)
    for gauge in link_trace_gauges():
        result = gaugefix.fix(links, gauge)
        gaugefix.verify(result.links, original=links, transform=result.transform)


def studying(comm):
    links = generating(comm)
    gaugefix.fix(links, "temporal")
    options = {"copies": 2, "anneal_sweeps": 1, "snapshots": [1e-4]}
    fixed = gaugefix.fix(links, "coulomb", residual=True, **options).links
    gaugefix.gluon_propagator(fixed)
    gaugefix.ghost_propagator(fixed, momenta=[(1, 0, 0, 0)])
    gaugefix.faddeev_popov_eigenvalue(fixed)


def with_a_source(comm):
    """The method is made impatient, so that it takes each kind of step."""
    links, few = generating(comm), {"tolerance": 0, "max_iterations": 100}
    with patch.multiple(anderson, _FLOW_PATIENCE=3, _FLOW_PATIENCE_NEAR_A_ROOT=1):
        for xi in (0.3, 10.0):
            gaugefix.fix(links, "covariant", xi=xi, **few)


def projecting(gauge, comm):
    gaugefix.project(gaugefix.fix(generating(comm), gauge).links)


def rounding_then_antiperiodic_with_a_start(comm):
    links = generating(comm).to_numpy()
    start = gaugefix.fix(links, "landau", tolerance=1e-10, output_precision=32, rows=2).transform
    links[3, -1] *= -1
    gaugefix.fix(links, "landau", start=start)


def only_binding():
    """A recorder that passes for a GPU, and whose kernels are never run."""
    backend = backends.backend_for(SERIAL, 1)
    backend.device_type, backend.runs = "cuda", False
    return backend


def preconditioning(length, comm):
    """The passes along an axis that one rank holds, or that 2 or 8 share."""
    backend, data, groups = only_binding(), np.zeros((length, 8), np.float32), np.array([0, 1])
    for ranks in (1, 2, 8) if length in USERS_EXTENTS else (1,):
        axis = RealAxis(backend, length)
        source, result = (
            Lines(tuple((LineField(data, groups[:1], 2), n) for n in shares(length, ranks)))
            for _ in range(2)
        )
        axis.forward(source, result, groups)
        axis.backward(source, result, groups)
        axis.solve(np.zeros((1, 2, 8)), source, result, groups)


def lines_of(lengths):
    return [(f"lines of {n}", 1, partial(preconditioning, n)) for n in lengths]


def choosing_lanes(comm):
    for count in LANES.values():
        bind_trial(gaugefix.Lattice((8, 8, 4, 4)), only_binding(), count)


# Each is a name, a number of ranks, and a function of their communicator.
JOBS = [
    ("generate", 1, generating),
    *(
        (
            f"{method} {gauge} {precision} {reals}",
            1,
            partial(fixing, gauge, method=method, precision=precision, compression=reals),
        )
        for method in METHODS
        for gauge in link_trace_gauges()
        if not METHODS[method].why_not(condition_named(gauge))
        for precision in OPTIONS["precision"].allowed
        if precision != "single"  # whose kernels are among those of "mixed"
        for reals in (18, 12, 8)
        if method != "stochastic-relaxation" or (precision, reals) == ("double", 12)
    ),
    ("verify", 1, verifying),
    ("studies and measurements", 1, studying),
    ("rounding, antiperiodic, start", 1, rounding_then_antiperiodic_with_a_start),
    *lines_of([*USERS_EXTENTS, 24, 32, 256, 251]),
    ("the tuner of lanes", 1, choosing_lanes),
    ("bench", 1, lambda comm: copy_bandwidth(None)),
    ("covariant", 1, with_a_source),
    *((gauge, 1, partial(projecting, gauge)) for gauge in ("centre", "abelian")),
    ("ranks: lbfgs, verify", 2, verifying),
    ("ranks: overrelaxation", 2, partial(fixing, "landau", method="overrelaxation")),
]


def record(comm=None, jobs=JOBS):
    """For each distinct source, its kernel, its threads a site, and the first job to bind it."""
    found, traced = {}, set()

    class Recorder(CpuBackend):
        spills_cheaply = CudaBackend.spills_cheaply

        def __init__(self, threads):
            super().__init__(threads)
            self.lanes, self.runs = CudaBackend.lanes, True

        def bind(self, kernel, sites, *arguments):
            fields = []
            key = (kernel, sites.lanes, sites.lane_bits, signature_of(arguments, fields))
            if key not in traced:
                traced.add(key)
                code = Code(kernel, sites, arguments, fields)
                for threads, source in code.sources.items():
                    found.setdefault(source, {"kernel": code.title, "threads": threads, "job": job})
            return super().bind(kernel, sites, *arguments) if self.runs else None

        def chain(self, launches):
            return super().chain(launches) if self.runs else None

    with patch.object(backends, "CpuBackend", Recorder):
        for job, ranks, run in jobs:  # noqa: B007 (`bind` reads it)
            if ranks == (comm.size if comm else 1):
                run(comm)
    return found


def record_on_ranks(ranks, mpiexec):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sources.json")
        command = [sys.executable, "-m", "mpi4py", __file__, "--record", path]
        subprocess.run([mpiexec, "-n", str(ranks), *command], check=True)
        return json.loads(path.read_text())


def compile_log(source, architecture):
    def build():
        return compile_cubin(source, architecture, "--ptxas-options=--verbose")[1].encode()

    identity = f"log of NVRTC {nvrtc_version()} sm_{architecture} {UNFUSED} {source}"
    return cached_code(identity, build).decode()


def usage(source, architecture):
    try:
        log = compile_log(source, architecture)
    except gaugefix.ResourceError as error:
        return {"registers": 0, "spilled": 0, "complaints": [str(error)]}
    return {
        "registers": int(re.search(r"Used (\d+) registers", log)[1]),
        "spilled": int(re.search(r"(\d+) bytes spill stores", log)[1]),
        "complaints": [line for line in log.splitlines() if re.search(r"\bwarning\b", line)],
    }


def usages(source, architectures):
    return {architecture: usage(source, architecture) for architecture in architectures}


def show(rows):
    print(f"NVRTC {'.'.join(map(str, nvrtc_version()))}: registers, and bytes spilled, a thread")
    heads = "".join(f"{'sm_' + name:>11}" for name in ARCHITECTURES)
    print(f"{'kernel':<50} {'first bound by':<36} threads{heads}")
    for row in sorted(rows, key=lambda row: row["kernel"]):
        cells = "".join(f"{x['registers']:6}{x['spilled']:5}" for x in row["usage"].values())
        print(f"{row['kernel']:<50} {row['job']:<36} {row['threads']:7}{cells}")
        for complaint in (line for x in row["usage"].values() for line in x["complaints"]):
            print(f"    {complaint}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", action="store_true")
    parser.add_argument(
        "--alternate", action="store_true", help="with --json, one architecture a kernel, in turn"
    )
    parser.add_argument("--lines", type=int, metavar="LONGEST")
    folders = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    parser.add_argument("--mpiexec", default=shutil.which("mpiexec", path=folders))
    parser.add_argument("--record", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.record:
        from mpi4py.MPI import COMM_WORLD

        found = record(COMM_WORLD)
        if COMM_WORLD.rank == 0:
            options.record.write_text(json.dumps(found))
        return

    try:
        nvrtc_version()
    except gaugefix.ResourceError as error:
        sys.exit(str(error))
    jobs = lines_of(range(2, options.lines + 1)) if options.lines else JOBS
    by_hand = {FINISH: "the slices' sums", END_OF_ITERATION: "the end of an iteration"}
    found = {text: {"kernel": name, "threads": 1, "job": "all"} for text, name in by_hand.items()}
    found |= record(jobs=jobs)
    if importlib.util.find_spec("mpi4py") and options.mpiexec:
        for ranks in sorted({ranks for _, ranks, _ in jobs} - {1}):
            found = record_on_ranks(ranks, options.mpiexec) | found
    else:
        print("without MPI, the kernels of jobs on ranks are left out", file=sys.stderr)

    alternate = options.alternate and options.json
    targets = cycle([[name] for name in ARCHITECTURES] if alternate else [ARCHITECTURES])
    # Spawned, since this process has the CPU back end's threads.
    with ProcessPoolExecutor(available_cores(), get_context("spawn")) as pool:
        compiled = pool.map(usages, found, targets)
        rows = [found[source] | {"usage": x} for source, x in zip(found, compiled, strict=True)]
    if options.json:
        print(json.dumps(rows))
    else:
        show(rows)
    every = [x for row in rows for x in row["usage"].values()]
    sys.exit(any(x["complaints"] or (options.lines and x["spilled"]) for x in every))


if __name__ == "__main__":
    main()
