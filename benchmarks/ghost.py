"""The time of the ghost propagator at each default momentum, and of the lowest modes, on one field.

python benchmarks/ghost.py FIELD --gauge coulomb --threads 2 --against OTHER/src

The field is fixed first. Each time is the median of several calls, by the wall clock and without
compiling. With --against, the version of gaugefix in that folder takes turns with this one, and the
table adds its time, the ratio, and the relative difference of the results.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gaugefix as gf


def serve() -> None:
    """Make each call that standard input asks for, and answer with its time and its result."""
    for line in sys.stdin:
        path, cpu, name, options = json.loads(line)
        links, clock = np.load(path), time.process_time if cpu else time.perf_counter
        started = clock()
        result = getattr(gf, name)(links, **options)
        seconds = clock() - started
        print(json.dumps([seconds, np.ravel(getattr(result, "values", result))[0]]), flush=True)


class Version:
    """A process that imports gaugefix from `source`, or else as this one does."""

    def __init__(self, source: str | None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, __file__, "--serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | ({"PYTHONPATH": source} if source else {}),
        )

    def __call__(self, *request: object) -> list[float]:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def end(self) -> None:
        self._process.communicate()


def compare(label: str, versions: list[Version], repeats: int, *request: object) -> np.ndarray:
    """Print a row, and return the times."""
    answers = [[version(*request) for version in versions] for _ in range(repeats)]
    times = [statistics.median(x[0] for x in own) for own in zip(*answers, strict=True)]
    (_, ours), (_, theirs) = answers[0][0], answers[0][-1]
    print_row(label, times, f"{ours / theirs - 1:12.0e}" if len(versions) > 1 else "")
    return np.array(times)


def print_row(label: str, times: list[float], remark: str = "") -> None:
    other = f"{times[1]:9.2f} s{times[1] / times[0]:8.1f}" if len(times) > 1 else ""
    print(f"{label:28}{times[0]:8.2f} s{other}{remark}", flush=True)


def default_momenta(links: gf.GaugeField, gauge: str) -> list[list[int]]:
    """As a call on unit links reports them, where the solves take no time."""
    unit = np.zeros_like(links.to_numpy()) + np.eye(links.colours)
    return gf.ghost_propagator(unit, gauge, threads=1).momenta.tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("field")
    parser.add_argument("--gauge", default="landau", choices=["landau", "coulomb"])
    parser.add_argument("--preconditioner")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--momenta", type=int, help="take only so many, from the lowest")
    parser.add_argument("--count", type=int, default=4, help="of modes, or 0 for none")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--against", help="the src folder of another version")
    given = parser.parse_args()

    options = {"gauge": given.gauge, "threads": given.threads}
    links = gf.fix(gf.load(given.field), **options).links
    options |= {"preconditioner": given.preconditioner} if given.preconditioner else {}
    momenta = default_momenta(links, given.gauge)[: given.momenta]
    versions = [Version(None), *([Version(given.against)] if given.against else [])]
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := str(Path(folder, "links.npy")), links.to_numpy())

        def row(label: str, timed: list[Version], name: str, **more: object) -> np.ndarray:
            return compare(label, timed, given.repeats, path, given.cpu_time, name, options | more)

        for version in versions:  # these compile. The highest momentum may have its own kernels
            ends = {"momenta": [momenta[0], momenta[-1]]}
            version(path, False, "ghost_propagator", options | ends)
        times = [row(f"ghost at {k}", versions, "ghost_propagator", momenta=[k]) for k in momenta]
        print_row("their sum", sum(times).tolist())
        if given.count:
            versions[0](path, False, "faddeev_popov_eigenvalue", options)
            row("lowest eigenvalue", versions[:1], "faddeev_popov_eigenvalue")
            row(f"{given.count} modes", versions[:1], "faddeev_popov_modes", count=given.count)
    for version in versions:
        version.end()


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["--serve"] else main()
