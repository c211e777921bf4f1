"""A measurement as a table for a reader, as CSV and as JSON: what all quantities share."""

import csv
import io
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from gaugefix.cli import console, wording
from gaugefix.conditions.choosing import all_options
from gaugefix.jobs.measuring.quantity import Measured, Numbers
from gaugefix.lattice.geometry import dotted

Result = TypeVar("Result", bound=Measured)


class Presentation(ABC, Generic[Result]):
    """The forms in which one kind of result is given."""

    def __init__(self, measured: Result) -> None:
        self.measured, self.study = measured, measured.study

    @property
    @abstractmethod
    def normalisation(self) -> str: ...

    def facts(self) -> dict[str, object]:
        """For JSON."""
        study, options = self.study, all_options(self.study.condition)
        return {
            "quantity": study.request.quantity,
            **{name: options[name] for name in ("gauge", "time_axis", "anisotropy", "xi")},
            "extents": study.extents,
            "colours": study.condition.group.colours,
            "normalisation": self.normalisation,
            "files": [_file_row(*one) for one in self.measured.files.items()],
        }

    @cached_property
    def as_csv(self) -> list[str]:
        """Comments are no part of CSV, so the normalisation is a column."""
        text, rows, normalisation = io.StringIO(), self._csv_rows(), self.normalisation
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow([*rows[0], "normalisation"])
        writer.writerows([*row.values(), normalisation] for row in rows)
        return text.getvalue().splitlines()

    def summary(self) -> list[str]:
        study, files = self.study, self.measured.files
        first, *rest = self.normalisation.split("; ")
        bins = f", in bins of {study.request.bin}" if study.request.bin else ""
        rows = [
            ("fields", f"{len(files)} of {dotted(study.extents)}{bins}"),
            ("group", str(study.condition.group)),
            ("gauge", str(study.condition)),
            *self._summary_rows(),
            ("normalisation", first),
            *(("", part) for part in rest),
        ]
        if eigenvalues := [x for one in files.values() for x in one.eigenvalues]:
            rows.append(("eigenvalue", f"{min(eigenvalues):.6g}, the least of all fields"))
        return wording.table(rows)

    def table(self) -> Iterable[str]:
        """The means over the fields, for a reader."""
        return []

    def draw(self, path: Path, overwrite: bool) -> None:
        """Only a mean over the fields has a figure."""
        raise NotImplementedError

    @abstractmethod
    def _csv_rows(self) -> list[dict[str, Any]]: ...

    def _summary_rows(self) -> list[wording.Row]:
        return []


class EigenvaluePresentation(Presentation[Measured]):
    """A row for each file."""

    @property
    def normalisation(self) -> str:
        return "M = -Laplacian on unit links; constant modes left out; lattice units"

    def _csv_rows(self) -> list[dict[str, Any]]:
        files = self.measured.files
        rows = [_file_row(path, one) | {"file": _as_text(str(path))} for path, one in files.items()]
        for row in rows:
            row |= {f"eigenvalue_{n}": x for n, x in enumerate(row.pop("eigenvalues")[1:], 2)}
        return rows


def file_line(path: Path, numbers: Numbers, skipped: bool) -> str:
    line = f"{path}: {'already measured, ' * skipped}θ {numbers.theta:.3e}"
    if numbers.checksum != "ok":
        line += f", checksum {wording.checksum(numbers.checksum)}"
    if values := numbers.eigenvalues:
        kind = "a maximum" if values[0] > 0 else "not a maximum"
        listed = "s" * (len(values) > 1) + " " + ", ".join(f"{value:.6g}" for value in values)
        line += f", lowest Faddeev–Popov eigenvalue{listed}: {kind}"
    return line


def without_lists(point: dict[str, Any]) -> dict[str, Any]:
    """The entries that fit a cell of CSV."""
    return {name: x for name, x in point.items() if not isinstance(x, list)}


def _file_row(path: Path, numbers: Numbers) -> dict[str, Any]:
    row = {"file": path, "checksum": numbers.checksum, "theta": numbers.theta}
    if lowest := numbers.eigenvalues:
        return row | {"eigenvalue": lowest[0], "eigenvalues": lowest}
    return row


def _as_text(name: str) -> str:
    """On one line, and never a formula. A leading ./ names the same file."""
    name = name.encode(errors="backslashreplace").decode()
    return console.csv_text(name, "./").replace("\n", "\\n")
