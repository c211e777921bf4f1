"""Links as a kernel should see them: without a boundary's sign, or as a file would hold them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

import numpy as np

from gaugefix.groups.matrices import Matrix, completed
from gaugefix.kernels.arrays import fill
from gaugefix.kernels.elements import REALS
from gaugefix.kernels.fields import Field, Site
from gaugefix.kernels.tracer import Scalar, cast
from gaugefix.lattice.flips import Flips, times_centre
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.streaming import AnyLinks

Boundary: TypeAlias = Literal["periodic", "antiperiodic", "open"]


@dataclass(frozen=True)
class Storage:
    """How a file keeps an N × N matrix: the bits in each real, and how many of its rows."""

    precision: int = 64
    rows: int = 3
    colours: int = 3

    @property
    def drops_a_row(self) -> bool:
        return self.rows < self.colours

    @property
    def exact(self) -> bool:
        return self.precision == 64 and not self.drops_a_row

    def round(self, link: Matrix) -> Matrix:
        """What writing and reading back gives."""
        if self.precision == 32:
            link = link.map(lambda x: cast(cast(x, "single"), "double"))
        return Matrix(completed(link.rows[:-1]).rows) if self.drops_a_row else link


EXACT = Storage(64, 0, 0)  # for any group


class LinkField(Protocol):
    """Anything that gives a kernel U_mu(x) as `links[site, mu]`."""

    def __getitem__(self, where: tuple[Site, int]) -> Matrix: ...


@dataclass(frozen=True)
class Links:
    """Stored links, rounded as `storage` would, times `signs` and the centre elements `powers`."""

    field: Field[Matrix]
    signs: Field[Scalar] | None = None
    storage: Storage = EXACT
    powers: Field[Scalar] | None = None

    @staticmethod
    def of(
        layout: Layout,
        array: AnyLinks,
        boundaries: Sequence[Boundary] = (),
        storage: Storage = EXACT,
        flips: Flips = (),
    ) -> "Links":
        """View `array`, leaving out the sign of any antiperiodic one of `boundaries`."""
        signs = None
        if "antiperiodic" in boundaries:
            last = [-1 if kind == "antiperiodic" else 1 for kind in boundaries]
            signs = _on_last_planes(layout, last, elsewhere=1)
        powers = _on_last_planes(layout, flips, elsewhere=0) if flips else None
        return Links(layout.natural(array), signs, storage, powers)

    def __getitem__(self, where: tuple[Site, int]) -> Matrix:
        link = self.storage.round(self.field[where])
        if self.powers is not None:
            link = times_centre(link, self.powers[where])
        return link if self.signs is None else link * self.signs[where]


def _on_last_planes(layout: Layout, last: Sequence[int], elsewhere: int) -> Field[Scalar]:
    """A number for each link: `last[mu]` for those that close the lattice along mu."""
    field = layout.blocked(REALS, np.float32, count=len(last))
    values = np.full(field.data.shape, elsewhere, np.float32)
    for mu in (mu for mu, value in enumerate(last) if value != elsewhere):
        on_plane = layout.coordinate(mu) == layout.lattice.extents[mu] - 1
        values[: layout.blocks, mu, 0][on_plane] = last[mu]
    fill(field.data, values)
    return field


@dataclass(frozen=True)
class Rotated:
    """The links g(x) U_mu(x) g(x+mu)†, each formed when a kernel reads it."""

    links: Links
    g: Field[Matrix]

    def __getitem__(self, where: tuple[Site, int]) -> Matrix:
        site, mu = where
        return self.g[site] @ self.links[site, mu] @ self.g[site.up(mu)].H


@dataclass(frozen=True)
class AsStored:
    """Links as a file would give them back, each rounded when a kernel reads it."""

    links: LinkField
    storage: Storage

    def __getitem__(self, where: tuple[Site, int]) -> Matrix:
        return self.storage.round(self.links[where])
