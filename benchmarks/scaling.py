"""How the whole `gaugefix landau` command grows with the lattice: time and peak memory.

    python benchmarks/scaling.py --work DIR 16.16.16.16 24.24.24.24 32.32.32.32

Fields are generated at β = 6.0, and kept in DIR for the next run.
"""

import argparse
import math
from pathlib import Path

from command import measured


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("extents", nargs="+")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--gauge", default="landau")
    parser.add_argument("--low-memory", action="store_true", help="pass that flag to the command")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    flags = ["--overwrite", *["--low-memory"] * options.low_memory]

    print(
        "lattice       iterations  fix s  whole s  ns/site/iteration  peak MB  bytes/site  info s"
    )
    for extents in options.extents:
        field, fixed = options.work / f"{extents}.nersc", options.work / "fixed.nersc"
        if not field.exists():
            measured("generate", field, "--extents", extents)
        sites = math.prod(map(int, extents.split(".")))
        for _ in range(2):  # the first run compiles
            report, whole, peak = measured(options.gauge, field, "-o", fixed, *flags)
            _, info, _ = measured("info", field)
        seconds, iterations = report["seconds"]["fix"], report["iterations"]
        print(
            f"{extents:<13} {iterations:10} {seconds:6.2f} {whole:8.2f} "
            f"{1e9 * seconds / iterations / sites:18.1f} {peak / 1e6:8.0f} {peak / sites:11.0f} "
            f"{info:7.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
