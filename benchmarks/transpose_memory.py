"""The peak memory of a transpose beyond its arrays, in MiB, on the rank that needs most.

mpiexec -n 4 python benchmarks/transpose_memory.py ROWS COLUMNS
"""

import argparse
import tracemalloc

from mpi4py import MPI

from gaugefix.fft import Transpose

WORLD = MPI.COMM_WORLD
CALLS = {
    "in place": lambda plan, source, out: plan.in_place(source),
    "preserving": lambda plan, source, out: plan(source, out),
    "overwriting": lambda plan, source, out: plan(source, out, overwrite_input=True),
}


def peak_of(call, rows, columns):
    """Of a new plan's first call, since a plan keeps its scratch."""
    plan = Transpose(WORLD, rows, columns)
    source, out = plan.empty(), plan.empty()
    tracemalloc.start()
    call(plan, source, out)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int)
    parser.add_argument("columns", type=int)
    shape = vars(parser.parse_args())
    found = {"local size": Transpose(WORLD, **shape).empty().nbytes}
    for name, call in CALLS.items():
        peak_of(call, **shape)  # which compiles
        found[name] = peak_of(call, **shape)
    for name, nbytes in found.items():
        most = WORLD.allreduce(nbytes, MPI.MAX)
        if WORLD.rank == 0:
            print(f"{name:<12} {most / 2**20:8.2f}")


if __name__ == "__main__":
    main()
