"""Wilson lines as a table, CSV and JSON."""

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gaugefix.cli import wording
from gaugefix.cli.commands import measure_lines_figure
from gaugefix.cli.commands.measure_report import Presentation, without_lists
from gaugefix.jobs.measuring.lines import MeasuredLines, rms_deviation_of


class LinePresentation(Presentation[MeasuredLines]):
    """A row for each stage and length."""

    @property
    def normalisation(self) -> str:
        return self.measured.normalisation

    def facts(self) -> dict[str, object]:
        measured = self.measured
        columns = (
            measured.thetas,
            measured.mean_of(measured.functionals)[0],
            measured.deviation_of(measured.functionals)[0],
        )
        keys = ("stage", "theta", "functional", "functional_deviation")
        stages = zip(measured.names, *(column.tolist() for column in columns), strict=True)
        return super().facts() | {
            "bin": measured.bin,
            "spacing": self.study.spacing,
            "axis": measured.axis,
            "files": [
                {"file": stage.file, "stage": stage.name, "original": stage.original}
                | {"checksum": one.checksum, "theta": one.theta, "functional": one.functional}
                for path, field in zip(measured.files, measured.fields, strict=True)
                for stage, one in zip(measured.stages[path], field, strict=True)
            ],
            "stages": [dict(zip(keys, row, strict=True)) for row in stages],
            "points": self._points,
        }

    def table(self) -> Iterator[str]:
        return _table(self.measured)

    def draw(self, path: Path, overwrite: bool) -> None:
        measure_lines_figure.write(path, self.measured, overwrite)

    def _csv_rows(self) -> list[dict[str, Any]]:
        return [without_lists(point) | {"axis": self.measured.axis} for point in self._points]

    def _summary_rows(self) -> list[wording.Row]:
        return [("axis", self.measured.axis)]

    @cached_property
    def _points(self) -> list[dict[str, Any]]:
        return list(_points_of(self.measured))


def _points_of(measured: MeasuredLines) -> Iterator[dict[str, Any]]:
    keys = ("value", "error", "deviation", "deviation_error", "rms_deviation")
    samples, thetas = measured.samples, measured.thetas.tolist()
    numbers = np.stack(
        [*measured.mean_of(samples), *measured.deviation_of(samples), rms_deviation_of(samples)], -1
    )
    for stage, length in np.ndindex(numbers.shape[:2]):
        point = {"stage": measured.names[stage], "theta": thetas[stage], "length": length}
        if measured.step:
            point["distance"] = length * measured.step
        known = (x if math.isfinite(x) else None for x in numbers[stage, length].tolist())
        point |= dict(zip(keys, known, strict=True))
        yield point | {"samples": samples[:, stage, length].tolist()}


def _table(measured: MeasuredLines) -> Iterator[str]:
    """The last stage's lines and its F, each beside the deviations of the other stages."""
    several, thetas, step = len(measured.fields) > 1, measured.thetas[:-1], measured.step
    opening = (
        f"{'length':<7}" + f"{'fm':>8}" * bool(step) + f"{'W':>14}" + f"{'error':>10}" * several
    )
    if len(thetas):
        yield f"{'':{len(opening)}}    {'rms ' * several}deviation at θ"
    yield opening + "".join(f"{theta:11.1e}" for theta in thetas)
    samples = np.concatenate([measured.samples, measured.functionals[..., None]], axis=-1)
    values, errors = measured.mean_of(samples)
    deviations = rms_deviation_of(samples) if several else measured.deviation_of(samples)[0]
    for row, label in enumerate([*range(samples.shape[-1] - 1), "F"]):
        line = f"{label:<7}"
        if step:
            line += " " * 8 if label == "F" else f"{row * step:8.4f}"
        line += f"{values[-1, row]:14.6e}" + f"{errors[-1, row]:10.1e}" * several
        yield line + "".join(f"{x:11.1e}" for x in deviations[:-1, row])
