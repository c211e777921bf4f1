"""The distributed FFT and the in-place transpose, against FFTW-MPI and mpi4py-fft.

    python benchmarks/fft.py --work DIR [--mpi4py-fft OTHER/bin/python]

FFTW needs Debian's libfftw3-mpi-dev, and so Open MPI. The contenders take turns, since the
machine's speed drifts. Each figure is the least, over all rounds, of the slowest rank's time.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

COMPONENTS = 12
CALLS = ("in place", "transposed_output", "preserving", "overwriting")
# Open MPI otherwise refuses to start in a container.
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def least(comm, repeats, run):
    times = []
    for _ in range(repeats):
        comm.Barrier()
        started = time.perf_counter()
        run()
        times.append(max(comm.allgather(time.perf_counter() - started)))
    return min(times)


def noise(shape):
    return np.random.default_rng(0).random((*shape, 2)).view(complex)[..., 0]


def our_fft(comm, repeats, layout, exchange, *extents):
    import gaugefix

    lattice = gaugefix.Lattice(tuple(map(int, extents)), comm)
    transposed = layout == "transposed"
    plan = gaugefix.fft.Plan(
        lattice, COMPONENTS, exchange=exchange, transposed=transposed, threads=1
    )
    a = noise(plan.shape)
    spectrum = np.empty(plan.spectrum_shape, complex) if transposed else a
    if layout == "allocating":
        return least(comm, repeats, lambda: plan.backward(plan.forward(a)))
    seconds = least(comm, repeats, lambda: plan.backward(plan.forward(a, spectrum), a))
    np.testing.assert_allclose(a, noise(plan.shape), rtol=0, atol=1e-10)
    return seconds


def our_transpose(comm, repeats, call, *sizes):
    import gaugefix

    rows, columns, vector = map(int, sizes)
    swapped = call == "transposed_output"
    plan = gaugefix.fft.Transpose(comm, rows, columns, vector=vector, transposed_output=swapped)
    a, b = (noise((plan.buffer_size,)) for _ in range(2))
    if call in ("preserving", "overwriting"):
        return least(comm, repeats, lambda: plan(a, b, overwrite_input=call == "overwriting"))
    return least(comm, repeats, lambda: plan.in_place(a))


def their_fft(comm, repeats, *extents):
    """A component at a time, in slabs, between its own buffers. The spectrum is transposed."""
    from mpi4py_fft import PFFT

    plan = PFFT(comm, tuple(map(int, extents[::-1])), dtype=complex, grid=(-1,), collapse=True)
    a = noise((COMPONENTS, *plan.forward.input_array.shape))
    spectrum = np.empty((COMPONENTS, *plan.forward.output_array.shape), complex)

    def run():
        for transform, sources, results in (
            (plan.forward, a, spectrum),
            (plan.backward, spectrum, a),
        ):
            for source, result in zip(sources, results, strict=True):
                transform(source, result)

    return least(comm, repeats, run)


def as_a_rank(name, repeats, *arguments):
    from mpi4py import MPI

    seconds = globals()[name](MPI.COMM_WORLD, int(repeats), *arguments)
    if MPI.COMM_WORLD.rank == 0:
        print(seconds)


def contenders(options):
    """Commands by table and name. The names of a table's yardsticks start with FFTW."""
    driver = options.work / "fftw_driver"
    source = Path(__file__).with_name("fftw_driver.c")
    libraries = ["-lfftw3_mpi", "-lfftw3", "-lm"]
    subprocess.run([options.mpicc, "-O2", source, "-o", driver, *libraries], check=True)
    theirs = [options.fftw_mpiexec, "--oversubscribe", "-n", options.ranks]
    launcher = [options.mpiexec, "-n", options.ranks]

    def fftw(mode, *sizes):
        return [*theirs, driver, mode, options.repeats, options.work / "wisdom", *sizes]

    def ours(function, *arguments, launcher=launcher, python=sys.executable):
        return [*launcher, python, __file__, "rank", function.__name__, options.repeats, *arguments]

    x, y, z, t = extents = [int(n) for n in options.extents.split(".")]
    fft = {
        "FFTW-MPI": fftw("natural", *extents, COMPONENTS),
        "FFTW-MPI, transposed": fftw("transposed", *extents, COMPONENTS),
        "gaugefix": ours(our_fft, "natural", "auto", *extents),
        "gaugefix, transposed": ours(our_fft, "transposed", "auto", *extents),
        "gaugefix, without out": ours(our_fft, "allocating", "auto", *extents),
        "gaugefix, pairwise": ours(our_fft, "natural", "pairwise", *extents),
    }
    if options.mpi4py_fft:
        fft["mpi4py-fft"] = ours(their_fft, *extents, launcher=theirs, python=options.mpi4py_fft)
    tables = {f"FFT there and back, {options.extents}": fft}
    long, short = (t, z, y * x * COMPONENTS), (t * z, y * x, COMPONENTS)
    shapes = long, short, (t * z * 3, y * x * COMPONENTS // 3, 1)
    for sizes in options.shape or shapes:
        tables[f"Transpose, {sizes}"] = {
            "FFTW-MPI, in place": fftw("transpose", *sizes),
            **{f"gaugefix, {call}": ours(our_transpose, call, *sizes) for call in options.calls},
        }
    return tables


def seconds_of(command):
    words, environment = list(map(str, command)), os.environ | AS_ROOT
    return float(subprocess.check_output(words, env=environment, stdin=subprocess.DEVNULL))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--only", choices=("fft", "transpose"))
    parser.add_argument("--extents", default="24.24.24.48")
    parser.add_argument("--shape", type=int, nargs=3, action="append", help="rows, columns, vector")
    parser.add_argument("--calls", nargs="+", choices=CALLS, default=CALLS, help="of the transpose")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=8)
    parser.add_argument("--mpiexec", default=Path(sys.executable).with_name("mpiexec"))
    parser.add_argument("--mpicc", default="mpicc.openmpi")
    parser.add_argument("--fftw-mpiexec", default="mpiexec.openmpi")
    parser.add_argument("--mpi4py-fft", metavar="PYTHON", help="one that has it, on FFTW's MPI")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    for title, commands in contenders(options).items():
        if not title.lower().startswith(options.only or ""):
            continue
        rounds = [{n: seconds_of(c) for n, c in commands.items()} for _ in range(options.rounds)]
        times = {name: [one[name] for one in rounds] for name in commands}
        yardstick = min(min(times[name]) for name in times if name.startswith("FFTW"))
        print(f"{title:<40} least ms  median round  speed against FFTW")
        for name, seconds in times.items():
            best, median = min(seconds), statistics.median(seconds)
            print(f"  {name:<38} {1e3 * best:8.1f} {1e3 * median:13.1f} {yardstick / best:19.2f}")
        sys.stdout.flush()


if __name__ == "__main__":
    if sys.argv[1:2] == ["rank"]:
        as_a_rank(*sys.argv[2:])
    else:
        main()
