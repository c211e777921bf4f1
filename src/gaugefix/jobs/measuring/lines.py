"""An ensemble's Wilson lines at each stage of its fixing, with their errors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gaugefix.conditions.choosing import all_options
from gaugefix.errors import FieldError, warn
from gaugefix.jobs.measuring.quantity import Measured
from gaugefix.jobs.measuring.snapshots import StageFile
from gaugefix.jobs.measuring.stages import MeasuredStage
from gaugefix.kernels.backend import Floats
from gaugefix.observables.jackknife import jackknife_errors, require_two_bins

_DEFINITION = "W(n) = mean of Re tr U(x) U(x+1) ... U(x+n-1) / N along the axis"
_DEVIATION = "deviation = W / (W at the last stage) - 1"


@dataclass(frozen=True)
class MeasuredLines(Measured):
    """The lines along one `direction`, at each of the fields' `stages`. The last is the tightest.

    Errors are from a jackknife over bins of `bin` fields, and are NaN for one field.
    """

    stages: Mapping[Path, Sequence[StageFile]]
    direction: int

    def __post_init__(self) -> None:
        first = next(iter(self.files))
        for path, field in zip(self.files, self.fields, strict=True):
            if len(field[0].lines) != len(self.fields[0][0].lines):
                raise FieldError(f"{path}: its boundary in {self.axis} is not that of {first}")
        require_two_bins(len(self.files), self.bin)
        self._warn_if_not_fixed()

    @cached_property
    def fields(self) -> list[list[MeasuredStage]]:
        return [[MeasuredStage(*row) for row in one.rows] for one in self.files.values()]

    @property
    def names(self) -> list[str]:
        """Of the stages, which are the same for every field."""
        return [stage.name for stage in next(iter(self.stages.values()))]

    @property
    def axis(self) -> str:
        return self.study.condition.axes[self.direction]

    @property
    def bin(self) -> int:
        return self.study.request.bin or 1

    @property
    def step(self) -> float | None:
        """The length in fm of one link along the lines, if the spatial spacing is known."""
        study = self.study
        return study.spacing and study.spacing / math.sqrt(study.condition.weights[self.direction])

    @property
    def normalisation(self) -> str:
        units = [f"distance in fm, for a = {self.study.spacing:.6g} fm"] if self.step else []
        return "; ".join([_DEFINITION, *[_DEVIATION] * (len(self.names) > 1), *units])

    @property
    def thetas(self) -> Floats:
        """For each stage, the largest among the fields."""
        return np.asarray(np.max([[one.theta for one in field] for field in self.fields], axis=0))

    @property
    def functionals(self) -> Floats:
        """As `[field, stage]`."""
        return np.array([[one.functional for one in field] for field in self.fields])

    @property
    def samples(self) -> Floats:
        """As `[field, stage, length]`."""
        return np.array([[one.lines for one in field] for field in self.fields])

    def mean_of(self, samples: Floats) -> tuple[Floats, Floats]:
        """Over the fields, with its error."""
        return self._estimate(samples, lambda means: means)

    def deviation_of(self, samples: Floats) -> tuple[Floats, Floats]:
        """Of each stage's mean from the last one's, relative to that, with its error.

        The stages share their fields, so this is known far better than either mean.
        """
        return self._estimate(samples, lambda means: (means - means[:, -1:]) / means[:, -1:])

    def _estimate(self, samples: Floats, of: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
        shape = samples.shape[1:]

        def flat(means: Floats) -> Floats:
            return of(means.reshape(-1, *shape)).reshape(means.shape)

        rows = samples.reshape(len(samples), -1)
        with np.errstate(divide="ignore", invalid="ignore"):
            values, errors = flat(rows.mean(axis=0)), jackknife_errors(flat, self.bin, rows)
        return values.reshape(shape), errors.reshape(shape)

    def _warn_if_not_fixed(self) -> None:
        """A snapshot is taken before the residual gauge is fixed."""
        condition = self.study.condition
        fixed_throughout = len(self.names) == 1 and all_options(condition)["residual"]
        if self.direction == condition.free_axis and not fixed_throughout:
            warn(
                f"open lines along {self.axis} depend on the g(t) that {condition.title} leaves "
                "free; `residual` fixes that in the final field, but not in its snapshots",
                UserWarning,
            )


def rms_deviation_of(samples: Floats) -> Floats:
    """As `deviation_of`, but the root mean square, in which the fields' signs do not cancel."""
    with np.errstate(divide="ignore", invalid="ignore"):
        squares = np.mean((samples - samples[:, -1:]) ** 2, axis=0)
        return np.asarray(np.sqrt(squares) / np.abs(samples[:, -1].mean(axis=0)))
