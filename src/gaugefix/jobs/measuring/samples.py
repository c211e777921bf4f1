"""Make sure that the files of a measurement are independent samples of one ensemble."""

import math
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from gaugefix import formats
from gaugefix.conditions.covariant import SAME_BETA
from gaugefix.errors import FieldError, SettingsError, warn
from gaugefix.jobs.paths import ENDING_OF_A_LAMBDA, ENDING_OF_AN_EXTRA, place_of
from gaugefix.jobs.resuming.report import without_reports
from gaugefix.kernels.backend import Floats
from gaugefix.lattice.geometry import dotted
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.traces import plaquettes_at

_SIDE_OUTPUT = re.compile(f"(.+){ENDING_OF_AN_EXTRA}", re.DOTALL)
_ROUNDING = 1e-6  # of a mean plaquette, in 32 bits


def fields_among(paths: Sequence[Path], pooled: bool) -> list[Path]:
    """Leave out what a wildcard over an output folder matches beside the fixed fields.

    That is the report, and the snapshots and Λ of a field that is given too. If the results are to
    be `pooled`, so are its Gribov copies.
    """
    seen: dict[object, Path] = {}
    for path in paths:
        if (place := place_of(path)) in seen:
            raise SettingsError(f"{path}: is the same file as {seen[place]}; give each field once")
        seen[place] = path

    def belongs_to_another(path: Path) -> bool:
        match = _SIDE_OUTPUT.fullmatch(str(path))
        if match is None or place_of(Path(match[1])) not in seen:
            return False
        return pooled or not match[2].startswith("copy")

    extras = list(filter(belongs_to_another, paths))
    if further := [path for path in extras if not path.name.endswith(ENDING_OF_A_LAMBDA)]:
        more = f" and {len(further) - 1} more" if len(further) > 1 else ""
        warn(
            f"left out {further[0]}{more}: the Gribov copies and snapshots of a field are not "
            "further fields",
            UserWarning,
        )
    left_out = set(extras)
    return without_reports([path for path in paths if path not in left_out])


def require_same_shape(stored: formats.Description, first: formats.Description) -> None:
    if stored.colours != first.colours:
        raise FieldError(
            f"{stored.path}: is an SU({stored.colours}) field, and {first.path} is "
            f"SU({first.colours})"
        )
    if tuple(stored.extents) != tuple(first.extents):
        raise FieldError(
            f"{stored.path}: has extents {dotted(stored.extents)}, and {first.path} has "
            f"{dotted(first.extents)}"
        )


def one_ensemble(files: Sequence[formats.Description], pooled: bool) -> float | None:
    """Refuse files that do not belong together, since nothing tells which of them is wrong.

    Those to be `pooled` must share any β that they record, which is returned.
    """
    for stored in files:
        require_same_shape(stored, files[0])
    known = [(x.path, beta) for x in files if pooled and (beta := x.metadata.beta)]
    for path, beta in known:
        if not math.isclose(beta, known[0][1], rel_tol=SAME_BETA):
            raise FieldError(
                f"{path}: has β = {beta:g}, and {known[0][0]} has β = {known[0][1]:g}; "
                "measure each ensemble on its own"
            )
    return known[0][1] if known else None


def warn_of_wildcard_order(paths: Sequence[Path]) -> None:
    """A shell puts cfg.10 before cfg.2, which would scatter a Markov chain over the bins."""
    chains: dict[tuple[str, ...], list[tuple[list[int], Path]]] = {}
    for path in paths:
        parts = re.split("([0-9]+)", str(path))
        chains.setdefault(tuple(parts[::2]), []).append(([*map(int, parts[1::2])], path))
    for chain in chains.values():
        for (number, path), (following, other) in pairwise(chain):
            if number > following and str(path) < str(other):
                return warn(
                    f"{path} comes before {other}, so the bins do not follow the numbers; "
                    "give the files in order, as $(ls -v FILES) does",
                    UserWarning,
                )


def orbit_of(fixed: FixedField) -> Floats:
    """The mean plaquette in each slice and plane, by which a gauge orbit is known. Collective."""
    layout, links = fixed.layout, fixed.links
    sums = layout.slice_totals(layout.bind(plaquettes_at, links, layout.lattice.directions)())
    return sums * (len(sums) / (fixed.condition.group.colours * layout.lattice.volume))


class Orbits:
    """The gauge orbits met so far."""

    def __init__(self) -> None:
        self._met: list[tuple[Path, Floats]] = []

    def is_repeat(self, path: Path, means: Floats) -> bool:
        """Whether an earlier file holds this field in some gauge. If so, it warns."""
        # Very weak fields all have plaquettes within rounding of 1, and yet they differ.
        limit = min(_ROUNDING, 0.01 * means.std())
        for earlier, theirs in self._met:
            if np.abs(means - theirs).max() < limit:
                warn(
                    f"left out {path}: it is {earlier} again, or a Gribov copy of it, and a field "
                    "that counted twice would make the errors too small",
                    UserWarning,
                )
                return True
        self._met.append((path, means))
        return False
