"""The Faddeev–Popov operator M, which is the curvature of the functional along the gauge orbit.

For its lowest eigenvalues, see Sternbeck, Ilgenfritz and Müller-Preussker, Phys. Rev. D 73 (2006)
014502.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gaugefix.conditions.condition import Condition, HasHessian
from gaugefix.errors import ConvergenceError, FieldError, SettingsError
from gaugefix.groups.algebra import Algebra, gell_mann_order
from gaugefix.groups.matrices import Matrix
from gaugefix.groups.su import SU
from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Field, Site
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import LinkField, Links
from gaugefix.lattice.systems import Systems
from gaugefix.linalg import eigenmodes
from gaugefix.linalg.inverses import InverseMaker
from gaugefix.linalg.vectors import Stencil, Vector, VectorSpace
from gaugefix.observables.momenta import Momenta
from gaugefix.options import FROM_ONE, require_number

_RESIDUAL = 1e-6  # |Mx − λx| for a unit x, against the lowest p̂². It bounds λ's error
SUMS_PER_SLICE = 64  # what a solver's launches keep for each slice, counted in sums


def bytes_per_site(group: SU) -> int:
    """In double precision: seven vectors, the preconditioner's field in single, and tables."""
    return 7 * 8 * group.generators + _bytes_of_the_space(group)


def bytes_in_mixed_precision(group: SU, dimensions: int) -> int:
    """What the operator takes, with its copy of the links, but without a solver's vectors."""
    return 4 * dimensions * group.compact.reals + _bytes_of_the_space(group)


def _bytes_of_the_space(group: SU) -> int:
    return 2 * 4 * group.generators + 128


@dataclass(frozen=True)
class _Curvature:
    """M as a kernel applies it."""

    links: LinkField
    condition: Condition

    def __call__(self, site: Site, v: Vector) -> Algebra:
        assert isinstance(self.condition, HasHessian)
        return self.condition.curvature(site, self.links, v)


@dataclass(frozen=True)
class _FixedLinks:
    """A copy of the links along the fixed `directions` only."""

    field: Field[Matrix]
    directions: tuple[int, ...]

    def __getitem__(self, where: tuple[Site, int]) -> Matrix:
        return self.field[where[0], self.directions.index(where[1])]


def copy_links_at(site: Site, links: Links, copy: _FixedLinks) -> None:
    for index, mu in enumerate(copy.directions):
        copy.field[site, index] = links[site, mu]


def faddeev_popov_at(site: Site, m: Stencil, v: Vector, out: Vector) -> None:
    out[site] = m(site, v)


class FaddeevPopov:
    """M over the fixed directions, with the `space` that it acts on. Its calls are collective."""

    def __init__(
        self,
        layout: Layout,
        links: Links,
        condition: Condition,
        inverse: InverseMaker,
    ) -> None:
        self._condition, self._links = condition, links
        systems = Systems(layout, condition.per_slice)
        if systems.sites == 1:
            raise FieldError("on one site, the Faddeev–Popov operator has only constant modes")
        momenta = Momenta(layout.lattice.extents, condition)
        self.lowest_p_squared = float(momenta.squared(momenta.ladder())[0])
        constants = 0.0 if condition.has_global_symmetry else 1 / self.lowest_p_squared
        algebras = condition.group.algebras
        self.space = VectorSpace(systems, algebras, condition.weights, inverse, constants)
        self._exact = _Curvature(links, condition)

    @cached_property
    def links_in_single(self) -> LinkField:
        """A compact copy in single precision."""
        layout, condition = self.space.layout, self._condition
        field = layout.blocked(condition.group.compact, np.float32, len(condition.directions))
        copy = _FixedLinks(field, tuple(condition.directions))
        layout.bind(copy_links_at, self._links, copy)()
        return copy

    @property
    def in_single(self) -> Stencil:
        return _Curvature(self.links_in_single, self._condition)

    def __call__(self, v: Vector, out: Vector) -> None:
        self.space.run(faddeev_popov_at, self._exact, v, out)

    def lowest_eigenvalue(self, max_iterations: int) -> float:
        """The least over all systems, apart from those of the constant modes."""
        return float(self.lowest_eigenvalues(1, max_iterations)[0])

    def lowest_eigenvalues(self, count: int, max_iterations: int) -> Floats:
        """The `count` least over all systems, rising, each as often as it occurs."""
        values, _ = self._modes_of_each_system(count, max_iterations)
        return np.sort(values, axis=None)[:count]

    def lowest_modes(self, count: int, max_iterations: int) -> tuple[Floats, Floats]:
        """Those eigenvalues, and this rank's part of their vectors as `[k, t, z, y, x, a]`.

        Each vector has unit norm, and vanishes outside its system.
        """
        values, modes = self._modes_of_each_system(count, max_iterations)
        lowest = np.argsort(values, axis=None, kind="stable")[:count]
        layout, group = self.space.layout, self._condition.group
        vectors = np.zeros((count, *layout.lattice.local_shape, group.generators))
        for vector, level, system in zip(vectors, *np.divmod(lowest, values.shape[1]), strict=True):
            vector[...] = self.space.to_numpy(modes[level])[..., gell_mann_order(group.colours)]
            if self._condition.per_slice:
                elsewhere = np.arange(values.shape[1])[layout.own_slices] != system
                np.moveaxis(vector, -2 - layout.slice_axis, 0)[elsewhere] = 0
        return values.ravel()[lowest], vectors

    def _modes_of_each_system(self, count: int, max_iterations: int) -> tuple[Floats, list[Vector]]:
        """Eigenvalues as `[level, system]`, and a vector for each level.

        Each level is the lowest mode that is orthogonal to those before. A system drops out, with
        infinite values, once its next mode cannot be among the `count` lowest of all.
        """
        systems = self.space.systems
        dimension = (systems.sites - 1) * self._condition.group.generators
        with systems.layout.lattice.comm.together(count=count, max_iterations=max_iterations):
            require_number("max_iterations", max_iterations, int, FROM_ONE)
            require_number("count", count, int, FROM_ONE)
            if count > (most := dimension * systems.count):
                raise SettingsError(f"`count` is {count}, but this lattice has only {most} modes")
        values = np.full((min(count, dimension), systems.count), np.inf)
        search = eigenmodes.Eigenmodes(self)
        among, goal = np.ones(systems.count, bool), _RESIDUAL * self.lowest_p_squared
        for level in values:
            found, residuals = search.find_next(max_iterations, goal, among)
            if not (residuals <= goal)[among].all():
                number = len(search.found)
                which = "the lowest Faddeev–Popov eigenvalue"
                which = f"Faddeev–Popov eigenvalue {number}" if number > 1 else which
                raise ConvergenceError(
                    f"{which} did not converge in {max_iterations} iterations: it is at most "
                    f"{found.min():.6g}, with a residual of {residuals[among].max():.3g}; "
                    "raise `max_iterations`",
                    iterations=max_iterations,
                )
            level[:] = found
            among = level < np.sort(values, axis=None)[count - 1]
            if not among.any():
                break
        return values, search.found
