"""Check what a user hands to an `fft.Plan`."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gaugefix.comm.staging import from_dlpack, place_of
from gaugefix.errors import InputError, SettingsError
from gaugefix.kernels.arrays import address, module_of, on_device, overlap
from gaugefix.kernels.fields import Array


def component_count(components: int) -> int:
    if not isinstance(components, int | np.integer) or components < 1:
        raise SettingsError(f"components must be a positive integer, not {components!r}")
    return int(components)


def complex_dtype(dtype: DTypeLike) -> np.dtype[np.generic]:
    with suppress(TypeError, ValueError):
        if np.dtype(dtype) in (np.complex64, np.complex128):
            return np.dtype(dtype)
    raise SettingsError(f"dtype must be complex64 or complex128, not {dtype!r}")


def directions(axes: Iterable[int | str] | int | None, names: str) -> tuple[int, ...]:
    """The directions that `axes` choose, on a lattice whose axes have these `names`."""
    direction_of: dict[object, int] = {key: mu for mu, n in enumerate(names) for key in (mu, n)}
    given = list(names) if axes is None else list(axes) if isinstance(axes, Iterable) else [axes]
    if not all(isinstance(a, str | int | np.integer) and a in direction_of for a in given):
        raise SettingsError(
            f"axes must be among {', '.join(names[:-1])} and {names[-1]}, "
            f"or 0 to {len(names) - 1} for those, not {axes!r}"
        )
    chosen = sorted(direction_of[axis] for axis in given)
    if len(set(chosen)) < len(chosen):
        raise SettingsError(f"axes must name each axis at most once, not {axes!r}")
    return tuple(chosen)


def arrays(
    a: ArrayLike,
    out: Array | None,
    before: tuple[int, ...],
    after: tuple[int, ...],
    dtype: DTypeLike,
    rank: int,
    may_coincide: bool,
) -> tuple[Array, Array, Array]:
    """The checked source, the array to transform it into, and the one that must get the result.

    `before` and `after` are the shapes of input and output. The first two arrays are contiguous,
    and do not overlap unless they are the same memory and `may_coincide`. The third is `out`, and
    differs from the second only if that is strided or unaligned.
    """
    source = _source(from_dlpack(a, f"the input on rank {rank}", InputError), before, dtype, rank)
    if out is None:
        result = module_of(source).empty(after, dtype)
        return source, result, result
    target = _out(from_dlpack(out, f"out on rank {rank}", InputError), after, dtype, rank)
    if on_device(source) != on_device(target):
        raise InputError(
            f"the input on rank {rank} lies {place_of(source)}, and out {place_of(target)}"
        )
    usable = target.flags.c_contiguous and (on_device(target) or target.flags.aligned)
    result = target if usable else module_of(source).empty(after, dtype)
    in_place = may_coincide and address(source) == address(result)
    if not in_place and overlap(source, result):
        source = source.copy()
    return source, result, target


def _source(a: Any, shape: tuple[int, ...], dtype: DTypeLike, rank: int) -> Array:
    """`a` in C order and in the plan's precision, which must not lose any of it."""
    try:
        array: Array = a if on_device(a) else np.asarray(a)
    except (TypeError, ValueError) as error:
        raise InputError(f"the input on rank {rank} is not an array: {error}") from error
    if array.shape != shape:
        raise InputError(f"the input on rank {rank} must have shape {shape}, not {array.shape}")
    if not np.can_cast(array.dtype, dtype):
        raise InputError(
            f"the input on rank {rank} is {array.dtype}, which does not fit the plan's {dtype}"
        )
    if on_device(array):
        converted: Array = module_of(array).ascontiguousarray(array, dtype)
        return converted
    return np.require(array, dtype, ("C", "A"))


def _out(given: Any, shape: tuple[int, ...], dtype: DTypeLike, rank: int) -> Array:
    if not isinstance(given, np.ndarray) and not on_device(given):
        raise InputError(
            f"out on rank {rank} must be a NumPy array or one on a GPU, not {type(given).__name__}"
        )
    out: Array = given if on_device(given) else np.asarray(given)
    if out.shape != shape or out.dtype != dtype:
        raise InputError(
            f"out on rank {rank} must be {dtype} of shape {shape}, "
            f"not {out.dtype} of shape {out.shape}"
        )
    if not on_device(out) and not out.flags.writeable:
        raise InputError(f"out on rank {rank} is read-only")
    return out
