"""Ranks against threads: the time to fix one field, and each rank's peak memory.

python benchmarks/ranks.py FIELD --work DIR
"""

import argparse
import statistics
from pathlib import Path

from command import MPIEXEC, measured


def fix(options, gauge, ranks, threads):
    """The seconds of the fixing, its iterations, and the largest rank's peak in MB."""
    command = [gauge, options.field, "-o", options.work / "fixed-on-ranks", "--overwrite"]
    report, _, peak = measured(*command, "--threads", threads, ranks=ranks, mpiexec=options.mpiexec)
    return report["seconds"]["fix"], report["iterations"], peak / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("field", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--mpiexec", default=MPIEXEC)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    print("gauge    ranks  threads  fix s  iterations  ms each  ratio  peak MB")
    for gauge in ("landau", "coulomb"):
        runs = {(1, 2): [], (2, 1): []}
        for _ in range(options.runs + 1):  # in turn, since the machine's speed drifts
            for shape, results in runs.items():
                results.append(fix(options, gauge, *shape))
        base = None
        for (ranks, threads), results in runs.items():
            seconds, iterations, peak = map(statistics.median, zip(*results[1:], strict=True))
            base = base or seconds
            print(
                f"{gauge:<8} {ranks:5} {threads:8} {seconds:6.2f} {iterations:11.0f} "
                f"{1e3 * seconds / iterations:8.2f} {seconds / base:6.2f} {peak:8.0f}",
                flush=True,
            )
    for ranks in (4, 8):
        fix(options, "landau", ranks, 1)
        print(f"landau on {ranks} ranks: peak {fix(options, 'landau', ranks, 1)[2]:.0f} MB a rank")


if __name__ == "__main__":
    main()
