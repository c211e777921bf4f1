"""Apply a gauge transformation and any centre flips to links, and check that they were."""

from dataclasses import replace

import numpy as np

from gaugefix.groups.matrices import Matrix
from gaugefix.kernels.elements import REALS
from gaugefix.kernels.fields import Array, Field, Site
from gaugefix.kernels.tracer import Scalar, maximum, sqrt
from gaugefix.lattice.extremes import Extreme, largest
from gaugefix.lattice.flips import Flips
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import EXACT, Links, Rotated, Storage
from gaugefix.lattice.streaming import AnyLinks, StreamedLinks


def rotate_at(
    site: Site, rotated: Rotated, count: int, storage: Storage, out: Field[Matrix]
) -> None:
    for mu in range(count):
        out[site, mu] = storage.round(rotated[site, mu])


def mismatch_at(
    site: Site, rotated: Rotated, count: int, other: Field[Matrix], out: Field[Scalar]
) -> None:
    for mu in range(count):
        difference = rotated[site, mu] - other[site, mu]
        out[site, mu] = sqrt(maximum(*(z.norm2 for row in difference.rows for z in row)))


def rotate(
    layout: Layout,
    links: Array,
    g: Array,
    storage: Storage = EXACT,
    out: Array | None = None,
    flips: Flips = (),
) -> Array:
    """g(x) U_mu(x) g(x+mu)†, rounded as `storage` would. `out` may be `links`. Collective."""
    out = layout.backend.empty(links.shape, links.dtype) if out is None else out
    rotated = _rotated(layout, links, g, flips)
    target = rotated.links.field if out is links else layout.natural(out)
    layout.bind(rotate_at, rotated, len(links), storage, target)()
    return out


def compile_rotation(
    layout: Layout, links: Array, g: Array, storage: Storage, flips: Flips
) -> None:
    """Make ready the kernel that rotates into another array, without the memory for that."""
    rotated, like = _rotated(layout, links, g, flips), layout.natural(links)
    one_site = layout.backend.zeros((len(links), 1, like.element.reals), like.data.dtype)
    layout.bind(rotate_at, rotated, len(links), storage, replace(like, data=one_site))


class RotatedSlabs(StreamedLinks):
    """The links that `rotate` would give, made a slab at a time."""

    def __init__(
        self, layout: Layout, links: AnyLinks, g: Array, storage: Storage, flips: Flips = ()
    ) -> None:
        """Collective."""
        super().__init__(layout.lattice, links.shape[-1], layout.backend)
        rotated = _rotated(layout, links, g, flips)
        self._rotate = layout.bind(rotate_at, rotated, len(links), storage, layout.window_of(self))
        self._rotate(np.zeros(layout.slices, bool))  # ranks fill g's halo now, while all are here

    def make(self, slab: int) -> None:
        self._rotate(self.slab_of == slab)


def mismatch(layout: Layout, links: Array, g: Array, other: Array, flips: Flips = ()) -> Extreme:
    """The largest entry of g U g† − `other`. Collective."""
    out = layout.backend.zeros((len(links), *layout.lattice.local_shape), np.float64)
    rotated, sizes = _rotated(layout, links, g, flips), layout.natural(out, REALS)
    layout.bind(mismatch_at, rotated, len(links), layout.natural(other), sizes)()
    return largest(layout.lattice, out)


def _rotated(layout: Layout, links: AnyLinks, g: Array, flips: Flips) -> Rotated:
    return Rotated(Links.of(layout, links, flips=flips), layout.natural(g))
