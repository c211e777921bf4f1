"""A propagator as JSON. `gaugefix measure` writes the same keys, and adds those of its files."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gaugefix import formats
from gaugefix.api.curve import points_of
from gaugefix.errors import FormatError, SettingsError
from gaugefix.kernels.backend import Floats
from gaugefix.observables.gluon import POLARISATIONS
from gaugefix.observables.momenta import Integers
from gaugefix.options import POSITIVE, require_number

if TYPE_CHECKING:
    from gaugefix.api.propagator import Propagator

VERSION = 1
_IN_THE_POINTS = {"momenta": "k", "counts": "count", "samples": "samples"}
_WHOLE, _REAL = ("extents", "colours", "bin"), ("anisotropy", "theta", "thetas", "dressings")


def attributes_of(measured: "Propagator") -> dict[str, Any]:
    """All that is stored beside the points."""
    names = [field.name for field in fields(measured) if field.name not in _IN_THE_POINTS]
    return {
        **{name: getattr(measured, name) for name in names},
        "normalisation": measured.normalisation,
    }


def write(measured: "Propagator", path: str | os.PathLike[str], overwrite: bool) -> None:
    points = list(points_of(measured))
    text = json.dumps({"version": VERSION, **attributes_of(measured), "points": points})
    with formats.staged(path, overwrite) as staged:
        staged.write_text(f"{text}\n", encoding="utf-8")


def read(kind: type["Propagator"], path: str | os.PathLike[str]) -> "Propagator":
    try:
        stored = json.loads(Path(path).read_bytes())
        if refusal := _why_not(stored):
            raise FormatError(f"{path}: {refusal}")
        return _parsed(kind, stored)
    except FormatError:
        raise
    except (ValueError, LookupError, TypeError, SettingsError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise FormatError(f"{path}: this is not a propagator in JSON: {cause}") from error


def _why_not(stored: dict[str, Any]) -> str | None:
    if stored["version"] > VERSION:
        return f"it has version {stored['version']}, and this gaugefix reads {VERSION}; upgrade"
    if stored["quantity"] not in ("gluon", "ghost"):
        return f"it holds the {stored['quantity']}, and not a propagator"
    if any("samples" not in point for point in stored["points"]):
        return "gaugefix 0.1 wrote only its means and errors; measure again for each field's values"
    return None


def _parsed(kind: type["Propagator"], stored: dict[str, Any]) -> "Propagator":
    names = [field.name for field in fields(kind) if field.name not in _IN_THE_POINTS]
    facts: dict[str, Any] = {name: stored[name] for name in names}
    facts |= {name: _integers(stored[name], name).tolist() for name in _WHOLE}
    facts |= {name: _reals(stored[name], name).tolist() for name in _REAL}
    facts |= {name: tuple(value) for name, value in facts.items() if isinstance(value, list)}
    k, counts, samples = ([x[key] for x in stored["points"]] for key in _IN_THE_POINTS.values())
    for name in ("spacing", "scale"):
        if facts[name] is not None:
            require_number(name, facts[name], float, POSITIVE)
    if facts["polarisation"] not in POLARISATIONS:
        raise ValueError(f"{facts['polarisation']!r} is no polarisation")
    measured = kind(
        **facts,
        momenta=_integers(k, "k").reshape(len(k), len(facts["extents"])),
        counts=_integers(counts, "count"),
        samples=_reals(samples, "samples").reshape(len(k), -1).T.copy(),
    )
    _ = measured.p_squared, measured.errors, measured.normalisation  # fail now if at all
    return measured


def _reals(stored: object, name: str) -> Floats:
    """NumPy alone would take null for NaN, and a word for the number that it spells."""
    values = np.array(stored)
    if values.dtype.kind not in "if" or not np.isfinite(values).all():
        raise ValueError(f"'{name}' must hold only finite numbers")
    return values.astype(np.float64)


def _integers(stored: object, name: str) -> Integers:
    """Other programs write 4 as 4.0."""
    values = _reals(stored, name)
    if (values % 1).any():
        raise ValueError(f"'{name}' must hold only whole numbers")
    return values.astype(np.int64)
