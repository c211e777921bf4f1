"""What an ensemble costs beyond its fixing: time, and memory against the number of files.

    python benchmarks/ensemble.py --work DIR

The whole command's time is set against the sum of the report's `seconds.fix`. Fields are generated
into DIR, and kept there for the next run. A first run, not shown, compiles the kernels.
"""

import argparse
import shutil
from pathlib import Path

from command import MPIEXEC, measured

STEPS = ("fix", "read", "write", "compile")


def generate(options):
    folder = options.work / f"{options.extents}-{options.sweeps}"
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"cfg.{seed}" for seed in range(options.files)]
    for seed, path in enumerate(paths):
        if not path.exists():
            size = ["--extents", options.extents, "--sweeps", options.sweeps]
            measured("generate", path, *size, "--seed", seed)
    return paths


def fix(options, gauge, inputs, afresh=True):
    folder = options.work / "fixed"
    if afresh:
        shutil.rmtree(folder, ignore_errors=True)
    command = [gauge, *inputs, "--output-dir", folder, "--groups", options.groups]
    return measured(
        *command, "--device", options.device, ranks=options.ranks, mpiexec=options.mpiexec
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--files", type=int, default=20)
    parser.add_argument("--extents", default="16.16.16.16")
    parser.add_argument("--sweeps", type=int, default=50)
    parser.add_argument("--gauges", nargs="+", default=["landau", "coulomb"])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--groups", type=int, default=1)
    parser.add_argument("--mpiexec", default=MPIEXEC)
    options = parser.parse_args()

    inputs = generate(options)
    headings = ["gauge", "files", "command, s", *(f"{step}, s" for step in STEPS)]
    headings += ["command / fix", "peak, MB", "rerun, s"]
    print("| " + " | ".join(headings) + " |\n" + "|---" * len(headings) + "|")
    for gauge in options.gauges:
        fix(options, gauge, inputs[: options.groups])
        for count in sorted({min(2, options.files), max(options.files // 4, 1), options.files}):
            report, seconds, peak = fix(options, gauge, inputs[:count])
            _, again, _ = fix(options, gauge, inputs[:count], afresh=False)
            # Groups work side by side, so each bears its share of the sums.
            sums = [
                sum(file["seconds"][step] for file in report["files"]) / options.groups
                for step in STEPS
            ]
            figures = [f"{value:.2f}" for value in (seconds, *sums, seconds / sums[0])]
            print(f"| {gauge} | {count} | {' | '.join(figures)} | {peak / 1e6:.0f} | {again:.2f} |")


if __name__ == "__main__":
    main()
