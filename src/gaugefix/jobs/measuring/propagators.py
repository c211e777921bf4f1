"""The gluon and ghost propagators of an ensemble, and the running coupling that they give.

A field's `rows` hold the momenta, counts and values of each propagator that is measured.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gaugefix.api.coupling import Coupling, require_landau, running_coupling
from gaugefix.api.measuring import inverse_for, room_for_solves
from gaugefix.api.propagator import Propagator, average, propagator_of
from gaugefix.comm.communicator import Communicator
from gaugefix.groups.su import SU
from gaugefix.jobs.measuring.eigenvalues import OfTheOperator
from gaugefix.jobs.measuring.quantity import Measured, Numbers, Quantity
from gaugefix.jobs.measuring.study import Study
from gaugefix.kernels.backend import Mask
from gaugefix.observables import ghost, gluon, spectra
from gaugefix.observables.fixed_field import FixedField
from gaugefix.observables.momenta import Integers, Momenta
from gaugefix.observables.scale import HBAR_C, interpolation_weights


@dataclass(frozen=True)
class MeasuredCurve(Measured):
    """The `curve` that was asked for, and under their names the propagators that come `beside` it.

    The coupling comes with both propagators, and the gluon of covariant gauge with its
    longitudinal part.
    """

    curve: Propagator | Coupling
    beside: Mapping[str, Propagator]


class _OfMomenta(Quantity):
    """A quantity that is a function of the momentum."""

    def identity(self, study: Study) -> dict[str, Any]:
        identity, k = super().identity(study), self._momenta_measured(study)
        if self.request.renormalise and study.spacing:  # it must lie among the momenta
            p = np.sqrt(self._momenta(study).squared(k)) * HBAR_C / study.spacing
            interpolation_weights(p, self.request.renormalise, " GeV")
        return identity

    @abstractmethod
    def _momenta_measured(self, study: Study) -> Integers: ...

    def _momenta(self, study: Study) -> Momenta:
        time_apart = self.request.polarisation in gluon.THAT_SINGLE_OUT_TIME
        return Momenta(study.extents, study.condition, time_apart)

    def _means(
        self, study: Study, files: Mapping[Path, Numbers], kinds: Sequence[tuple[str, str]]
    ) -> list[Propagator]:
        """Over the fields, in the units asked for. `kinds` has each quantity and polarisation."""

        def of_a_field(numbers: Numbers, n: int) -> Propagator:
            (quantity, polarisation), (k, counts, values) = kinds[n], numbers.rows[n]
            k = np.array(k, np.int64).reshape(-1, len(study.extents))
            where, rows = (study.extents, study.condition), (k, np.array(counts), np.array(values))
            return propagator_of(quantity, *where, numbers.theta, *rows, polarisation)

        request = self.request
        means = [average(of_a_field(x, n) for x in files.values()) for n in range(len(kinds))]
        if request.bin:
            means = [mean.binned(request.bin) for mean in means]
        if study.spacing:
            means = [mean.in_gev(study.spacing) for mean in means]
        if request.renormalise:
            means = [mean.renormalised(request.renormalise, by=means[0]) for mean in means]
        return means


class GluonPropagator(_OfMomenta):
    """One polarisation, or by default all that the gauge leaves."""

    name = "gluon"

    def identity(self, study: Study) -> dict[str, Any]:
        for polarisation in self._polarisations(study):
            gluon.require_polarisation(polarisation, study.condition)
        return super().identity(study)

    def room(self, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
        return spectra.bytes_per_site

    def pool(self, study: Study, files: Mapping[Path, Numbers]) -> MeasuredCurve:
        first, *rest = self._means(study, files, [("gluon", x) for x in self._polarisations(study)])
        return MeasuredCurve(study, files, first, {part.polarisation: part for part in rest})

    def _polarisations(self, study: Study) -> list[str]:
        if self.request.polarisation:
            return [self.request.polarisation]
        return [gluon.TRANSVERSE] + [gluon.LONGITUDINAL] * (not study.condition.is_maximum)

    def _momenta_measured(self, study: Study) -> Integers:
        k = self._momenta(study).representatives()
        return k[self._kept(study, k)]

    def _kept(self, study: Study, k: Integers) -> Mask | slice:
        radius = self.request.cylinder
        return slice(None) if radius is None else self._momenta(study).in_cylinder(k, radius)

    def _rows(self, fixed: FixedField, study: Study) -> list[list[Any]]:
        parts = gluon.gluon(fixed, self._polarisations(study))
        return [_as_lists(part, self._kept(study, part[0])) for part in parts]


class GhostPropagator(_OfMomenta, OfTheOperator):
    """It comes with the lowest eigenvalue, since it exists only where that is positive."""

    name = "ghost"

    def identity(self, study: Study) -> dict[str, Any]:
        identity = super().identity(study)
        return identity | {"momenta": [members.tolist() for members in self._sources(study)]}

    def room(self, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
        return room_for_solves(self.request.preconditioner, extents, comm)

    def pool(self, study: Study, files: Mapping[Path, Numbers]) -> MeasuredCurve:
        (mean,) = self._means(study, files, [("ghost", gluon.TRANSVERSE)])
        return MeasuredCurve(study, files, mean, {})

    def _sources(self, study: Study) -> list[Integers]:
        request = self.request
        choice = request.momenta, request.all_equivalent, request.cylinder
        return ghost.source_momenta(self._momenta(study), *choice)

    def _momenta_measured(self, study: Study) -> Integers:
        return np.array([members[0] for members in self._sources(study)])

    def _eigenvalues(self, fixed: FixedField) -> list[float]:
        inverse = inverse_for(self.request.preconditioner, fixed)
        return [ghost.positive_eigenvalue(fixed, inverse, self.request.max_iterations)]

    def _rows(self, fixed: FixedField, study: Study) -> list[list[Any]]:
        request = self.request
        inverse = inverse_for(request.preconditioner, fixed)
        choice = request.momenta, request.all_equivalent, request.cylinder
        return [_as_lists(ghost.ghost(fixed, inverse, request.max_iterations, *choice))]


class RunningCoupling(GhostPropagator):
    """The ghost propagator, and the gluon's at the same momenta."""

    name = "coupling"

    def identity(self, study: Study) -> dict[str, Any]:
        require_landau(study.condition)
        return super().identity(study)

    def room(self, extents: Sequence[int], comm: Communicator) -> Callable[[SU], int]:
        solving = super().room(extents, comm)
        return lambda group: max(spectra.bytes_per_site(group), solving(group))

    def pool(self, study: Study, files: Mapping[Path, Numbers]) -> MeasuredCurve:
        kinds = [(quantity, gluon.TRANSVERSE) for quantity in ("gluon", "ghost")]
        alpha = running_coupling(*self._means(study, files, kinds))
        return MeasuredCurve(study, files, alpha, {"gluon": alpha.gluon, "ghost": alpha.ghost})

    def _rows(self, fixed: FixedField, study: Study) -> list[list[Any]]:
        (of_gluon,), (of_ghost,) = gluon.gluon(fixed), super()._rows(fixed, study)
        shared = np.array([k in of_ghost[0] for k in of_gluon[0].tolist()])
        return [_as_lists(of_gluon, shared), of_ghost]


def _as_lists(columns: Sequence[Any], rows: Mask | slice = slice(None)) -> list[Any]:
    return [column[rows].tolist() for column in columns]
