"""A propagator or the running coupling as a table, CSV, JSON and a figure."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from gaugefix.api import propagator_file
from gaugefix.api.coupling import Coupling
from gaugefix.api.curve import points_of
from gaugefix.cli import plots
from gaugefix.cli.commands.measure_report import Presentation, without_lists
from gaugefix.jobs.measuring.propagators import MeasuredCurve
from gaugefix.lattice.geometry import dotted


class CurvePresentation(Presentation[MeasuredCurve]):
    """A row for each class of momenta."""

    @property
    def normalisation(self) -> str:
        return self.measured.curve.normalisation

    def facts(self) -> dict[str, object]:
        """Those of a propagator are the ones that `Propagator.load` reads."""
        if isinstance(curve := self.measured.curve, Coupling):
            own: dict[str, Any] = {"bin": curve.ghost.bin, "spacing": curve.ghost.spacing}
        else:
            own = propagator_file.attributes_of(curve)
        return super().facts() | own | {"points": self._points}

    def table(self) -> Iterator[str]:
        quantity, beside = self.study.request.quantity, self.measured.beside
        title = {"coupling": "alpha", "gluon": "transverse" if beside else "gluon"}.get(quantity)
        columns = {title or quantity: ("value", "error")} | {x: (x, f"{x}_error") for x in beside}
        p, heading = ("p", "p [GeV]") if self.study.spacing else ("p_squared", "p^2")
        titles = "".join(f"{x:>15}{'error':>11}" for x in columns)
        yield f"{'k':<14}{'count':>6}{heading:>12}{titles}"
        for point in self._points:
            line = f"{dotted(point['k']):<14}{point['count']:6}{point[p]:12.6f}"
            for value, error in columns.values():
                line += " " * 15 if point[value] is None else f"{point[value]:15.6e}"
                line += " " * 11 if point[error] is None else f"{point[error]:11.2e}"
            yield line.rstrip()

    def draw(self, path: Path, overwrite: bool) -> None:
        if isinstance(curve := self.measured.curve, Coupling):
            plots.coupling(path, curve, overwrite)
        else:
            plots.propagator(path, [curve, *self.measured.beside.values()], overwrite)

    def _csv_rows(self) -> list[dict[str, Any]]:
        names = [f"k_{axis}" for axis in self.study.condition.axes]
        return [dict(zip(names, x["k"], strict=True)) | without_lists(x) for x in self._points]

    @cached_property
    def _points(self) -> list[dict[str, Any]]:
        points = list(points_of(self.measured.curve))
        if self.study.spacing:
            points = [point | {"p": point["p_squared"] ** 0.5} for point in points]
        for name, other in self.measured.beside.items():
            theirs = {tuple(point["k"]): point for point in points_of(other)}
            for point in points:
                same = theirs.get(tuple(point["k"]), {"samples": []})  # nothing is along p = 0
                point |= {name: same.get("value"), f"{name}_error": same.get("error")}
                point[f"{name}_samples"] = same["samples"]
        return points
