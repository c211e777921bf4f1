"""mpi4py's ways to name a buffer: `array`, `[array, count, type]`, `[array, counts, ...]`."""

import operator
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal, TypeAlias

import numpy as np

from gaugefix.comm.mpi import mpi_module
from gaugefix.errors import SettingsError
from gaugefix.kernels.arrays import as_array, on_device
from gaugefix.kernels.fields import Array

# One block; an equal block for each rank; or a count and a displacement for each rank.
Shape: TypeAlias = Literal["one", "each", "counted"]


@dataclass(frozen=True)
class Buffer:
    """The blocks of a send or receive buffer, in elements of `itemsize` bytes of data.

    `dtype` is None for a derived type, and for any other with gaps.
    """

    counts: list[int]
    displacements: list[int]
    itemsize: int
    dtype: np.dtype[Any] | None
    on_device: bool

    def own_bytes(self, rank: int) -> int:
        """The bytes of that rank's block, or of the only block."""
        return self.counts[rank % len(self.counts)] * self.itemsize


def is_in_place(spec: Any) -> bool:
    return spec is None or holder_of(spec) is mpi_module().IN_PLACE


def holder_of(spec: Any) -> Any:
    """The object that holds the memory, without any counts or type."""
    return spec[0] if isinstance(spec, list | tuple) and spec else spec


def signature(spec: Any) -> Hashable:
    """A key that is equal for arguments that `parse` treats alike. Every call computes it."""
    if spec.__class__ is np.ndarray:
        return spec.dtype, spec.size, spec.flags.num
    if isinstance(spec, list | tuple):
        return (*map(signature, spec[:1]), *map(_frozen, spec[1:]))
    if spec is None or spec is mpi_module().IN_PLACE or spec is mpi_module().BOTTOM:
        return spec
    array = _array(spec, "a buffer")
    return array.dtype, array.size, on_device(array), _is_contiguous(array), _is_writable(array)


def bytes_of(spec: Any) -> Array:
    holder = holder_of(spec)
    return np.frombuffer(b"" if holder is None else mpi_module().buffer(holder), np.uint8)


def datatype_of(spec: Any) -> Any:
    mpi = mpi_module()
    holder, _, _, given = _items(spec, "", "one")
    if isinstance(given, mpi.Datatype):
        return given
    if given is None and not (dtype := _array(holder, "").dtype).isnative:
        raise ValueError(f"{dtype} is not in this machine's byte order")
    return mpi.Datatype.fromcode(dtype.char if given is None else given)


def parse(spec: Any, name: str, shape: Shape, ranks: int, written: bool) -> Buffer:
    """Check the buffer argument `name`, and find its blocks. `written` is for one that receives."""
    holder, counts, displacements, _ = _items(spec, name, shape)
    array = _array(holder, name)
    if not _is_contiguous(array):
        raise SettingsError(f"{name} must be contiguous")
    by_address = holder is mpi_module().BOTTOM  # then the type says where the data lie
    if written and holder is not None and not by_address and not _is_writable(array):
        raise SettingsError(f"{name} is read-only")
    try:
        datatype = datatype_of(spec)
        extent, reach = datatype.extent, datatype.true_ub
    except (ValueError, TypeError, KeyError, mpi_module().Exception) as error:
        raise SettingsError(f"{name} has no MPI type: {error}") from error
    try:
        if shape == "counted":
            blocks = _counted(counts, displacements, array.nbytes, extent, ranks)
        else:
            number = ranks if shape == "each" else 1
            blocks = _equal(counts, displacements, array.nbytes, extent, number)
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{name}: {error}") from error
    filled = sorted((first, first + n) for n, first in zip(*blocks, strict=True) if n)
    if min(blocks[0]) < 0 or min(blocks[1]) < 0:
        raise SettingsError(f"{name}: counts and displacements cannot be negative")
    needed = max(((end - 1) * extent + reach for _, end in filled), default=0)
    if needed > array.nbytes and not (by_address and not datatype.is_predefined):
        raise SettingsError(f"{name} has {array.nbytes} bytes, and its counts need {needed}")
    if written and any(a[1] > b[0] for a, b in pairwise(filled)):
        raise SettingsError(f"{name} has blocks that overlap")
    plain = datatype.is_predefined and datatype.size == extent
    return Buffer(*blocks, datatype.size, _dtype(datatype) if plain else None, on_device(array))


def _equal(
    count: Any, displacement: Any, nbytes: int, extent: int, blocks: int
) -> tuple[list[int], list[int]]:
    first = operator.index(displacement or 0)
    if count is None:
        count = _whole(_whole(nbytes, extent, "bytes") - first, blocks, "elements")
    count = operator.index(count)
    return [count] * blocks, [first + k * count for k in range(blocks)]


def _counted(
    counts: Any, displacements: Any, nbytes: int, extent: int, ranks: int
) -> tuple[list[int], list[int]]:
    if counts is None:
        each, rest = divmod(_whole(nbytes, extent, "bytes"), ranks)
        counts = [each + (rank < rest) for rank in range(ranks)]
    counts = for_each_rank(counts if np.ndim(counts) else [counts] * ranks, ranks, "counts")
    if displacements is None:
        displacements = [0, *accumulate(counts[:-1])]
    elif not np.ndim(displacements):
        displacements = [rank * displacements for rank in range(ranks)]
    return counts, for_each_rank(displacements, ranks, "displacements")


def for_each_rank(numbers: Any, ranks: int, what: str) -> list[int]:
    if len(numbers) != ranks:
        raise ValueError(f"there are {len(numbers)} {what} for {ranks} ranks")
    return list(map(operator.index, numbers))


def _whole(total: int, divisor: int, units: str) -> int:
    if divisor <= 0 or total % divisor:
        raise ValueError(f"its {total} {units} are not a multiple of {divisor}")
    return total // divisor


def _items(spec: Any, name: str, shape: Shape) -> tuple[Any, Any, Any, Any]:
    """The buffer, counts, displacements and type, each None if it is left out."""
    if not isinstance(spec, list | tuple):
        return spec, None, None, None
    if not 2 <= len(spec) <= 4:
        raise SettingsError(f"{name} must be a buffer, or a list of 2 to 4 items")
    holder, *rest = spec
    typed = len(rest) > 1 or isinstance(rest[0], str | mpi_module().Datatype)
    datatype = rest.pop() if typed else None
    if len(rest) == 1 and isinstance(rest[0], tuple if shape == "counted" else (tuple, list)):
        if name and len(rest[0]) != 2:
            raise SettingsError(f"{name}: a pair must hold a count and a displacement")
        rest = list(rest[0])
    counts, displacements = [*rest, None, None][:2]
    return holder, counts, displacements, datatype


def _array(holder: Any, name: str) -> Array:
    if isinstance(holder, np.ndarray):
        return holder
    if hasattr(holder, "__dlpack_device__"):
        return as_array(holder)
    try:
        return np.asarray(memoryview(b"" if holder is None else holder))
    except TypeError as error:
        raise SettingsError(f"{name} must be an array, not {type(holder).__name__}") from error


def _is_contiguous(array: Array) -> bool:
    return bool(array.flags.c_contiguous or array.flags.f_contiguous)


def _is_writable(array: Array) -> bool:
    return on_device(array) or bool(array.flags.writeable)


def _dtype(datatype: Any) -> np.dtype[Any]:
    return np.dtype(datatype.typestr or f"V{datatype.size}")


def _frozen(item: Any) -> Hashable:
    """Counts, displacements or a type, as part of a key. Lists and tuples mean different things."""
    if item.__class__ is list:
        return (list, *item) if not item or item[0].__class__ is int else (list, repr(item))
    if isinstance(item, tuple):
        return tuple(map(_frozen, item))
    if isinstance(item, np.ndarray):
        return item.dtype, item.shape, item.tobytes()
    if isinstance(item, mpi_module().Datatype):  # a freed type's handle is used again
        return (item.handle, item.size, item.extent, item.true_ub) if item else ()
    return item if isinstance(item, Hashable) else (list, *item)
