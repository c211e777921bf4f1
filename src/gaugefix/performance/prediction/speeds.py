"""How fast a rank's kernels run, from a report of `gaugefix bench --json`."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gaugefix.errors import InputError, SettingsError
from gaugefix.kernels.cpu import MAX_THREADS
from gaugefix.lattice.geometry import DIMENSIONS
from gaugefix.performance.prediction.split import Split

_LARGEST_REPORT = 2**20
_STEP = 1  # the step costs about as much as one direction of the gradient
_SERIAL_SHARE = 0.02  # of one thread's time, for handing out work and waiting for the last


@dataclass(frozen=True)
class Speeds:
    """The speeds of the kernels in an iteration, on one rank with `threads`.

    `compute_ns` is for a site, with all lanes in use. `fft_ns` is for a site and each factor of 2
    in the volume that is transformed. The copy's bytes are those read plus those written.
    """

    compute_ns: float
    fft_ns: float
    copy_gbytes_per_second: float
    threads: int = 1
    colours: int = 3
    dimensions: int = 4

    def why_not(self, job: Split) -> str | None:
        """The reason why these speeds say nothing about `job`, if there is one."""
        if (self.colours, self.dimensions) == (job.colours, len(job.extents)):
            return None
        return (
            f"the speeds are those of SU({self.colours}) in {self.dimensions} dimensions, "
            f"and the job is {job.group} in {len(job.extents)}"
        )

    def on(self, threads: int) -> "Speeds":
        """These speeds on another number of threads, by Amdahl's law."""
        if not 1 <= threads <= MAX_THREADS:
            raise SettingsError(f"`threads` must be from 1 to {MAX_THREADS}, not {threads}")
        gain = _speed_up(threads) / _speed_up(self.threads)
        return replace(
            self,
            compute_ns=self.compute_ns / gain,
            fft_ns=self.fft_ns / gain,
            copy_gbytes_per_second=self.copy_gbytes_per_second * gain,
            threads=threads,
        )


def _speed_up(threads: int) -> float:
    return threads / (1 + _SERIAL_SHARE * (threads - 1))


# One core of an AMD EPYC (Zen 4), for SU(3) on 16⁴.
DEFAULT_SPEEDS = {"landau": Speeds(48.0, 0.8, 23.0), "coulomb": Speeds(37.0, 0.75, 23.0)}


def built_in_speeds(job: Split) -> Speeds:
    """The default speeds, scaled by the arithmetic that this group and dimension take.

    A product of matrices takes N³ operations, and the gradient takes the same products for each
    fixed direction. A transform's work follows the components that it carries.
    """
    usual = Split((1, 1, 1, 1), (1, 1, 1, 1), job.gauge)
    products = (job.colours / 3) ** 3
    directions = (len(job.directions) + _STEP) / (len(usual.directions) + _STEP)
    speeds = DEFAULT_SPEEDS[job.gauge]
    return replace(
        speeds,
        compute_ns=speeds.compute_ns * products * directions,
        fft_ns=speeds.fft_ns * job.spectrum_bytes / usual.spectrum_bytes,
        colours=job.colours,
        dimensions=len(job.extents),
    )


def doublings(split: Split) -> float:
    """log₂ of the volume that is transformed, which the FFT's work for a site follows."""
    return sum(math.log2(split.extents[mu]) for mu in split.directions)


def read_speeds(path: str | Path, gauge: str) -> Speeds:
    """The speeds for `gauge` in a report of `gaugefix bench --json`."""
    with Path(path).open("rb") as file:
        text = file.read(_LARGEST_REPORT)
    try:
        report = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not JSON; write it with `gaugefix bench --json`") from error
    try:
        return _speeds(report, gauge)
    except ValueError as error:
        raise InputError(f"{path}: not a usable `gaugefix bench --json` report: {error}") from error


def _speeds(report: Any, gauge: str) -> Speeds:
    if (version := _entry(report, "version", int)) != 1:
        raise ValueError(f"it has version {version}, and this gaugefix reads 1")
    solutions = [s for s in _entry(report, "solutions", list) if _entry(s, "gauge", str) == gauge]
    if not solutions:
        raise ValueError(f"it has no solution for {gauge}")
    if _entry(report, "device", str) != "cpu":
        raise ValueError("it timed a GPU, and predictions are for CPUs")
    colours = _entry({"colours": 3} | report, "colours", int)  # version 0.1 knew only SU(3)
    split = Split(_along_axes(report, "extents"), _along_axes(report, "ranks"), gauge, colours)
    kernels = _entry(solutions[0], "kernels", list)

    def playing(role: str) -> list[Any]:
        if found := [kernel for kernel in kernels if _role(kernel) == role]:
            return found
        raise ValueError(f"it has no kernel with the role {role!r}")

    def share(*roles: str) -> float:
        return sum(_positive(kernel, "share") for role in roles for kernel in playing(role))

    # The gradient visits each active site once an iteration, so it turns shares into ns a site.
    # Its rate is that of all ranks together.
    visits = sum(_positive(k, "share") / _positive(k, "ns_per_site") for k in playing("gradient"))
    ns = math.prod(split.extents) / visits
    compute = ns * share("gradient", "step") / split.padded_sites
    fft = ns * share("transform") / split.sites / max(doublings(split), 1)
    copy = _positive(report, "copy_gbytes_per_second") / math.prod(split.ranks)
    if not 1 <= (threads := _entry(report, "threads", int)) <= MAX_THREADS:
        raise ValueError(f"'threads' must be from 1 to {MAX_THREADS}")
    return Speeds(compute, fft, copy, threads, colours, len(split.extents))


def _role(kernel: Any) -> Any:
    """Reports of version 0.1 give no roles, so there a kernel's first word stands for its role."""
    word = _entry(kernel, "name", str).replace(",", " ").partition(" ")[0]
    return kernel.get("role", "transform" if word == "solve" else word)


def _entry(holder: Any, key: str, *kinds: type) -> Any:
    if not isinstance(holder, dict) or key not in holder:
        raise ValueError(f"'{key}' is missing")
    if type(holder[key]) not in kinds:
        raise ValueError(f"'{key}' cannot be {json.dumps(holder[key])[:40]}")
    return holder[key]


def _positive(holder: Any, key: str) -> float:
    if not 1e-12 < (value := _entry(holder, key, int, float)) < 1e12:
        raise ValueError(f"'{key}' cannot be {str(value)[:40]}")
    return float(value)


def _along_axes(holder: Any, key: str) -> tuple[int, ...]:
    values = _entry(holder, key, list)
    if len(values) not in DIMENSIONS or not all(type(n) is int and 0 < n < 2**31 for n in values):
        raise ValueError(f"'{key}' must be two, three or four positive integers")
    return tuple(values)
