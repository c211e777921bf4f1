"""The sites of a system, as one part or as two that have scalars of their own: even and odd."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gaugefix.kernels.arrays import fill
from gaugefix.kernels.elements import REALS
from gaugefix.kernels.fields import Field, Parameters, Site
from gaugefix.kernels.tracer import Scalar, where_greater
from gaugefix.lattice.layout import Layout


@dataclass(frozen=True)
class Parts:
    """All sites together, or the even and the odd ones, if there is a field that marks the even."""

    even: Field[Scalar] | None = None

    @staticmethod
    def by_parity(layout: Layout, directions: Sequence[int]) -> "Parts":
        even = layout.blocked(REALS, np.float32)
        marks = np.zeros(even.data.shape, np.float32)
        marks[: layout.blocks, 0, 0] = sum(map(layout.coordinate, directions)) % 2 == 0
        fill(even.data, marks)
        return Parts(even)

    @property
    def count(self) -> int:
        return 1 if self.even is None else 2

    def choose(self, site: Site, values: Sequence[Scalar]) -> Scalar:
        """From a value for each part, this site's."""
        return values[0] if self.even is None else where_greater(self.even[site], 0.0, *values)

    def split(self, site: Site, terms: Sequence[Scalar]) -> list[Scalar]:
        """Each term once for each part's sum. It is zero except in this site's part."""
        if self.even is None:
            return list(terms)
        even = self.even[site]
        return [term * mask for term in terms for mask in (even, 1 - even)]


@dataclass(frozen=True)
class ByPart:
    """Numbers for a kernel, of which a site reads those of its part."""

    parts: Parts
    values: Parameters  # each number for every part in turn

    def __getitem__(self, where: tuple[Site, int]) -> Scalar:
        (site, index), count = where, self.parts.count
        return self.parts.choose(site, [self.values[site, count * index + n] for n in range(count)])
