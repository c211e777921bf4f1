"""The vector space of su(N) fields in double precision, as a rule without their constant modes.

A system is a slice in Coulomb gauge, and the whole lattice in Landau gauge. Every scalar is an
array over all the systems, and is the same on every rank. All calls are collective.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gaugefix.groups.algebra import Algebra
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.arrays import fill, on_host
from gaugefix.kernels.backend import Floats, Launch, Mask
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.program import Kernel
from gaugefix.kernels.sums import WORDS
from gaugefix.kernels.tracer import Scalar, cast
from gaugefix.lattice.halo import copy_at
from gaugefix.lattice.systems import Systems
from gaugefix.linalg.inverses import Inverse, InverseMaker

Vector: TypeAlias = Field[Algebra]
Call: TypeAlias = tuple[Any, ...]  # a kernel and its arguments


def dots_at(site: Site, pairs: tuple[tuple[Vector, Vector], ...]) -> list[Scalar]:
    return [a[site].dot(b[site]) for a, b in pairs]


def combine_at(site: Site, out: Vector, terms: tuple[Vector, ...], factors: Parameters) -> None:
    first, *rest = (term[site] * factors[site, n] for n, term in enumerate(terms))
    out[site] = sum(rest, first)


def components_at(site: Site, v: Vector) -> list[Scalar]:
    return [cast(x, "double") for x in v[site].components]


def centre_at(site: Site, v: Vector, means: Parameters, outs: tuple[Vector, ...]) -> None:
    centred = Algebra(x - means[site, a] for a, x in enumerate(v[site].components))
    for out in outs:
        out[site] = centred


class VectorSpace:
    """The operations on such fields, with an `inverse` of the Laplacian as the preconditioner.

    Only the `active` systems are worked on. The scalars of the others mean nothing. The constant
    modes belong to the space only if they have a `constant_weight`, which stands for their 1/p̂².
    """

    def __init__(
        self,
        systems: Systems,
        algebras: Algebras,
        weights: Sequence[float],
        inverse: InverseMaker,
        constant_weight: float = 0.0,
    ) -> None:
        self._constant_weight = constant_weight
        self.layout = layout = systems.layout
        self.systems, self.algebras = systems, algebras
        self.active: Mask = np.ones(systems.count, bool)
        self.inverse: Inverse | None = None
        if layout.lattice.local_volume:
            self.inverse = inverse(layout, algebras, systems.per_slice, weights, True)
        drops = self.inverse is None or self.inverse.drops_constants
        self.inverse_drops_constants = all(layout.lattice.comm.gather_all(drops))
        self._parameters = layout.parameters(algebras.reals, np.float64)
        self._launches: dict[tuple[object, ...], Launch] = {}

    def new(self, dtype: DTypeLike = np.float64) -> Vector:
        return self.layout.blocked(self.algebras, dtype)

    def new_singles(self, number: int) -> tuple[Vector, ...]:
        """Vectors in single precision that a kernel reads side by side."""
        return self.layout.staggered(self.algebras, np.float32, number)

    def white_noise(self, out: Vector, seed: int = 0) -> None:
        """Fill `out` with a vector that overlaps every mode, and is the same on any grid."""
        layout, lattice, reals = self.layout, self.layout.lattice, self.algebras.reals
        times, *space = lattice.local_slices
        noise = np.empty((1, *lattice.local_shape, reals))
        for t, own in enumerate(noise[0], times.start):
            whole = np.random.default_rng((t, seed)).normal(size=(*lattice.extents[-2::-1], reals))
            own[...] = whole[*space]
        layout.bind(copy_at, layout.natural(layout.backend.adopt(noise), self.algebras), out)()
        layout.backend.wait()

    def to_numpy(self, v: Vector) -> Floats:
        """This rank's part, as `[t, z, y, x, component]`."""
        layout = self.layout
        shape = (1, *layout.lattice.local_shape, self.algebras.reals)
        array = layout.backend.zeros(shape, np.float64)
        layout.bind(copy_at, v, layout.natural(array, self.algebras))()
        layout.backend.wait()
        return np.asarray(on_host(array)[0])

    def run(self, kernel: Kernel, *arguments: object) -> Floats:
        """Bind a kernel once, run it, and return its sums as `[sum, system]`."""
        sums = self.launch(kernel, *arguments)(self.own_active)
        if not sums.shape[1]:
            return np.zeros((0, self.systems.count))
        return self.systems.all_totals(sums).T

    def run_each(self, kernel: Kernel, *calls: tuple[object, ...]) -> list[Floats]:
        """As `run` on each of these arguments, but ranks add up all the sums at once."""
        sums = [self.launch(kernel, *arguments)(self.own_active) for arguments in calls]
        return np.split(self.systems.all_totals(np.concatenate(sums, axis=1)).T, len(calls))

    def launch(self, kernel: Kernel, *arguments: object) -> Launch:
        """Each is bound only once."""
        if (key := (kernel, *arguments)) not in self._launches:
            self._launches[key] = self.layout.bind(kernel, *arguments)
        return self._launches[key]

    def parameters(self, *values: ArrayLike) -> Parameters:
        """Up to N² − 1 scalars for the next kernel."""
        table = np.zeros((self.systems.count, self.algebras.reals))
        for n, value in enumerate(values):
            table[:, n] = value
        fill(self._parameters.data, self.systems.own(table))
        return self._parameters

    def dots(self, *pairs: tuple[Vector, Vector]) -> Floats:
        return self.run(dots_at, pairs)

    def combine(self, out: Vector, *terms: tuple[ArrayLike, Vector]) -> None:
        """out = Σ factor × vector. `out` may be one of those vectors."""
        factors, vectors = zip(*terms, strict=True)
        self.run(combine_at, out, vectors, self.parameters(*factors))

    def centre(self, v: Vector, *outs: Vector) -> None:
        """Write v less its constant mode to each of `outs`."""
        self.run(centre_at, v, self.parameters(*self._means(v)), outs)

    def orthogonalise(self, v: Vector, others: Sequence[Vector]) -> None:
        """Remove from v its part along each of these orthonormal vectors."""
        for other in others:
            self.combine(v, (1, v), (-self.dots((v, other))[0], other))

    def ratio(self, a: Floats, b: Floats) -> Floats:
        return np.asarray(np.divide(a, b, out=np.zeros(len(a)), where=self.active & (b != 0)))

    def precondition(self, r: Vector, z: Vector) -> None:
        """z ≈ r / p̂², in single precision. Both are brought into the space, to double precision."""
        inverse, means = self.inverse, self._means(r)
        # A rank with no sites has no inverse, but still joins the sums.
        source, result = (inverse.source, inverse.result) if inverse else (r, r)
        outs = (source,) if self._constant_weight or not inverse else (r, source)
        self.run(centre_at, r, self.parameters(*means), outs)
        if inverse:
            inverse(self.own_active)
        offsets = self._means(result) - self._constant_weight * means
        self.run(centre_at, result, self.parameters(*offsets), (z,))

    def squared_norms(self, vectors: Sequence[Vector], totals: Sequence[Floats]) -> Floats:
        """Centre each r, given its components' `totals`, and return r·r / p̂² as `[r, system]`."""
        inverse, sums = self.inverse, np.zeros((self.layout.slices, len(vectors), WORDS), np.int64)
        for n, (r, total) in enumerate(zip(vectors, totals, strict=True)):
            means = self.parameters(*total / self.systems.sites)
            self.run(centre_at, r, means, (r, inverse.source) if inverse else (r,))
            if inverse:
                found = inverse(self.own_active)  # for each slice, or for all in one row
                sums[: len(found), n] = found[:, 0]
        return self.systems.all_totals(sums).T

    def _means(self, v: Vector) -> Floats:
        return self.run(components_at, v) / self.systems.sites

    @property
    def own_active(self) -> Mask | None:
        return self.systems.slices(self.systems.own(self.active))


# (Mv)(x) within a kernel.
Stencil: TypeAlias = Callable[[Site, Vector], Algebra]


class Operator(Protocol):
    """A symmetric operator on a `space`. Calling it writes Mv to `out`."""

    space: VectorSpace

    @property
    def in_single(self) -> Stencil:
        """M in single precision, which is faster."""

    def __call__(self, v: Vector, out: Vector) -> None: ...
