"""Copy, fill and inspect arrays in one way, whether they are NumPy's or CuPy's."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from gaugefix.kernels import pinned
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpu_calls import pooled, unpooled
from gaugefix.kernels.gpus import import_cupy

_DLPACK_ON_A_GPU = (2, 13)  # kDLCUDA and kDLCUDAManaged


def on_device(array: object) -> bool:
    cupy = sys.modules.get("cupy")  # whoever made such an array has imported it
    return cupy is not None and isinstance(array, cupy.ndarray)


def as_array(values: Any) -> Array:
    """A view of any library's array, through DLPack if need be: CuPy's if it lies on a GPU."""
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return np.asarray(values)
    array: Array = values
    if not on_device(values):
        on_a_gpu = values.__dlpack_device__()[0] in _DLPACK_ON_A_GPU
        array = (import_cupy() if on_a_gpu else np).from_dlpack(values)
    return array


def module_of(array: Array) -> Any:
    return sys.modules["cupy"] if on_device(array) else np


@contextmanager
def where_it_lies(array: Any) -> Iterator[None]:
    """A context in which CuPy works on the GPU of `array`, and no pool keeps what it makes."""
    if not on_device(array):
        yield
        return
    with array.device, unpooled():
        yield


def pooling_temporaries(array: Any) -> AbstractContextManager[object]:
    """A context for array arithmetic that every iteration repeats, and that keeps no new array.

    On a GPU its temporaries then come from our pool, and not from the driver.
    """
    return pooled() if on_device(array) else nullcontext()


def on_host(array: Any) -> Array:
    """The array itself, or a copy of one on a device."""
    if not on_device(array):
        return np.asarray(array)
    with where_it_lies(array):  # a view with gaps is first copied there
        if pinned.is_worthwhile(array):
            return pinned.fetch(import_cupy().ascontiguousarray(array))
        return np.asarray(array.get())


def to_device(values: Array) -> Array:
    """A copy on the current GPU, unless `values` lie there already."""
    cupy = import_cupy()
    if on_device(values):
        return cast(Array, cupy.asarray(values))
    there: Array = cupy.empty(values.shape, values.dtype)
    fill(there, values)  # `asarray` would pin a buffer of their whole size, and keep it
    return there


def copied_beside(array: Array, values: Array) -> Array:
    """`values` on the host if `array` is, and otherwise on the current GPU. Copied if need be."""
    return to_device(values) if on_device(array) else on_host(values)


def fill(array: Any, values: ArrayLike) -> None:
    """Overwrite a contiguous array with values from the host."""
    if not on_device(array):
        array[...] = values
        return
    values = np.ascontiguousarray(np.broadcast_to(values, array.shape), array.dtype)
    if pinned.is_worthwhile(array) and array.flags.c_contiguous:
        with array.device:
            pinned.send(values, array)
    else:
        array.set(values)


def address(array: Any) -> int:
    return int(array.data.ptr if on_device(array) else array.ctypes.data)


def overlap(a: Array, b: Array) -> bool:
    """Whether two arrays may share memory. Those on a device must be contiguous."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.may_share_memory(a, b))
    return max(address(a), address(b)) < min(address(a) + a.nbytes, address(b) + b.nbytes)
