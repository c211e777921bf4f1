"""Arrays as kernels see them: `field[site]` and `field[site, index]` record loads and stores.

A back end runs a kernel on a block of sites at once, one site in each lane. The classes here
differ only in where the reals of a block lie.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gaugefix.kernels.elements import REALS, Element
from gaugefix.kernels.tracer import Precision, Real, Scalar, Trace, cast

T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
Path: TypeAlias = tuple[tuple[int, int], ...]  # hops of (direction, ±1)

BFLOAT16 = np.dtype(np.uint16)  # NumPy has no such type, so its bits travel as integers


@dataclass(frozen=True)
class Site:
    """The site that a kernel works on, or one reached from it along `path`."""

    trace: Trace
    stores: list[Real]
    path: Path = ()

    def up(self, mu: int) -> Site:
        return Site(self.trace, self.stores, (*self.path, (mu, 1)))

    def down(self, mu: int) -> Site:
        return Site(self.trace, self.stores, (*self.path, (mu, -1)))


@dataclass(frozen=True)
class Access:
    """The element of a field that a load or a store touches.

    `stores_before` counts the kernel's earlier stores to that field, so that the tracer does not
    take a load after a store for a repeat of one before it.
    """

    field: Field[Any]
    path: Path
    index: int | Real
    stores_before: int


@dataclass(eq=False, repr=False)
class Field(Generic[T]):
    """An array that holds one or more elements, such as links, at each site."""

    data: Array
    element: Element[T]

    @property
    def precision(self) -> Precision:
        return "double" if self.data.dtype == np.float64 else "single"

    @property
    def signature(self) -> tuple[object, ...]:
        """Everything about the field that compiled code depends on."""
        return (type(self), self.data.dtype, self.element)

    def __getitem__(self, where: Site | tuple[Site, Scalar]) -> T:
        site, access, index = self._locate(where)
        return self.element.decode(
            [
                site.trace.record("load", self.precision, *index, detail=(access, component))
                for component in range(self.element.reals)
            ]
        )

    def __setitem__(self, where: Site | tuple[Site, Scalar], value: T) -> None:
        site, access, index = self._locate(where)
        if site.path:
            raise ValueError("a kernel may store only at its own site")
        reals = [cast(x, self.precision) for x in self.element.encode(value)]
        site.stores.append(
            site.trace.record("store", self.precision, *index, *reals, detail=access)
        )

    def _locate(self, where: Site | tuple[Site, Scalar]) -> tuple[Site, Access, list[Real]]:
        site, index = where if isinstance(where, tuple) else (where, 0)
        stores = sum(access_of(store).field is self for store in site.stores)
        if isinstance(index, Real):
            return site, Access(self, site.path, index, stores), [index]
        return site, Access(self, site.path, int(index), stores), []


def access_of(operation: Real) -> Access:
    """That of a recorded load or store."""
    access: Access = operation.detail[0] if operation.code == "load" else operation.detail
    return access


class BlockedField(Field[T]):
    """A field in the fast layout of working copies, `data[block, index, real, lane]`."""

    @property
    def signature(self) -> tuple[object, ...]:
        return (*super().signature, self.data.shape[1])


@dataclass(eq=False, repr=False)
class SiteField(Field[T]):
    """A field in a user's layout, `data[index, site, real]`. `numbers[block, lane]` is the site.

    Numbers past the end of `data` go on in `halo`, which holds other ranks' sites.
    """

    numbers: NDArray[np.int32]
    halo: Array | None = None

    @property
    def signature(self) -> tuple[object, ...]:
        return (*super().signature, self.halo is None)


@dataclass(eq=False, repr=False)
class PickedField(Field[T]):
    """Chosen sites or blocks of any field: `data.flat[offsets[block] + real * step + lane]`."""

    offsets: NDArray[np.int64]
    step: int

    @property
    def signature(self) -> tuple[object, ...]:
        return (*super().signature, self.step)


class LineField(Field[Scalar]):
    """Lines of vectors, one line to a block: `data[starts[block] + index * stride, lane]`."""

    def __init__(self, data: Array, starts: NDArray[np.int32], stride: int) -> None:
        super().__init__(data, REALS)
        self.starts = starts
        self.stride = stride

    @property
    def signature(self) -> tuple[object, ...]:
        # The stride is compiled in, since a variable one would take a register for each vector.
        return (*super().signature, self.stride)


class Parameters(Field[Scalar]):
    """Numbers that all lanes share: `data[slice, index]`, or `[block, index]` if `per_block`."""

    def __init__(self, data: Array, per_block: bool = False) -> None:
        super().__init__(data, REALS)
        self.per_block = per_block

    @property
    def signature(self) -> tuple[object, ...]:
        return (*super().signature, self.data.shape[1], self.per_block)
