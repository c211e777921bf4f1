"""Find CuPy and a GPU, or say what is missing."""

import importlib
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gaugefix.errors import ResourceError
from gaugefix.kernels.fields import Array


def import_cupy() -> Any:
    if "cupy" not in sys.modules and not _can_write_to_cupys_cache():
        # CuPy would fail on import, or at its first kernel. It wants a folder even so.
        os.environ.update(CUPY_CACHE_IN_MEMORY="1", CUPY_CACHE_DIR=os.sep)
    try:
        return importlib.import_module("cupy")
    except ImportError as error:
        if error.name == "cupy":
            raise ResourceError(
                "CUDA needs CuPy, which is not installed; install the `cuda` extra, with "
                '`pip install ".[cuda]"` in the source folder'
            ) from error
        raise ResourceError(f"CUDA needs CuPy, which cannot start: {gist(error)}") from error


def _can_write_to_cupys_cache() -> bool:
    folder = os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache"))
    while not os.path.lexists(folder := os.path.abspath(folder)):
        folder = os.path.dirname(folder)
    return os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK)


def count_devices() -> int:
    """The number of GPUs. Having none is an error."""
    runtime = import_cupy().cuda.runtime
    try:
        if not runtime.driverGetVersion():
            raise ResourceError("CUDA needs an NVIDIA GPU and its driver, and there is no driver")
        count: int = runtime.getDeviceCount()
    except RuntimeError as error:
        if "cudaErrorNoDevice" not in str(error):
            raise ResourceError(f"the CUDA driver cannot be used: {gist(error)}") from error
        count = 0
    if not count:
        raise ResourceError("CUDA finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES")
    return count


def pinned_zeros(shape: Sequence[int], dtype: DTypeLike) -> Array:
    """Host memory that a GPU copies to and from at full speed, while the host goes on.

    It bypasses CuPy's pool, which would round it up to a power of two and keep it pinned for good.
    """
    if not (count := math.prod(shape)):
        return np.zeros(shape, dtype)
    size = count * np.dtype(dtype).itemsize
    cuda = import_cupy().cuda
    with failing_as(f"CUDA cannot pin {size:,} bytes of host memory"):
        memory = cuda.PinnedMemory(size, cuda.runtime.hostAllocPortable)
    array = np.frombuffer(cuda.PinnedMemoryPointer(memory, 0), dtype, count).reshape(shape)
    array[...] = 0
    return array


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    """Turn CuPy's errors into a ResourceError. They share no narrower base than RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        raise ResourceError(f"{message}: {gist(error)}") from error


def gist(message: Exception | str) -> str:
    """The start of a library's message on one line, without the rules that CuPy draws around it."""
    return " ".join(re.sub("={3,}", "", str(message)).split())[:300]
