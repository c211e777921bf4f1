"""Leave the caller's GPU as it was: the current one, CuPy's allocator, and the free memory.

A program that calls us may next call QUDA, which asks the driver for memory and cannot use what
CuPy's pool holds. So fields come straight from the driver, and return to it when they are dropped.
The temporaries that come and go in every iteration are taken from a pool of ours, which is emptied
when the call ends.
"""

import sys
import traceback
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from contextvars import ContextVar
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

from gaugefix.kernels.gpus import gist, import_cupy

P = ParamSpec("P")
R = TypeVar("R")


def leaves_the_gpu_as_it_was(function: Callable[P, R]) -> Callable[P, R]:
    """The decorator of every public function that may make a CUDA back end.

    Its callbacks run with the caller's GPU and allocator.
    """

    @wraps(function)
    def public(*arguments: P.args, **options: P.kwargs) -> R:
        with _Call() as call:
            call.callback(_current_call.reset, _current_call.set(call))
            if sys.modules.get("cupy"):  # the arguments may be copied before a GPU is chosen
                call.bypass_the_callers_allocator()
            for name in ("progress", "each_copy"):
                if callable(callback := options.get(name)):
                    options[name] = partial(call.call_back, callback)
            try:
                return function(*arguments, **options)
            except BaseException as error:
                if call.callers_gpu is not None:  # the traceback would keep every working field
                    traceback.clear_frames(error.__traceback__)
                raise

    return public


def use_gpu(number: int) -> None:
    """Make a GPU current until the public call ends. Outside one, as in the command, it stays."""
    if (call := _current_call.get()) is None:
        import_cupy().cuda.Device(number).use()
    else:
        call.use_gpu(number)


def unpooled() -> Any:
    """A context whose arrays return their memory to the driver when they are dropped."""
    return import_cupy().cuda.using_allocator(_from_the_driver)


def pooled() -> Any:
    """A context for an iteration's temporaries: freeing one to the driver would stall the GPU."""
    return import_cupy().cuda.using_allocator(_our_pool().malloc)


def free_temporaries() -> None:
    """Empty our pool on the current GPU."""
    _our_pool().free_all_blocks()


def clear_up_after(owner: object) -> None:
    """When `owner` is dropped, free what its work on the current GPU has left in our pool."""
    number = import_cupy().cuda.Device().id
    weakref.finalize(owner, _clear_up, number, _cufft_plans()).atexit = False


class _Call(ExitStack):
    """One public call, with all that must be undone when it ends."""

    def __init__(self) -> None:
        super().__init__()
        self.callers_gpu: int | None = None
        self._callers_allocator: Any = None

    def bypass_the_callers_allocator(self) -> None:
        if self._callers_allocator is None:
            self._callers_allocator = import_cupy().cuda.get_allocator()
            self.enter_context(unpooled())

    def use_gpu(self, number: int) -> None:
        cupy = import_cupy()
        self.bypass_the_callers_allocator()
        current = cupy.cuda.Device().id
        if self.callers_gpu is None:
            self.callers_gpu = current
        if number != current:  # otherwise, whoever made it current also undoes that
            self.enter_context(cupy.cuda.Device(number))
        self.callback(_clear_up, number, _cufft_plans())

    def call_back(self, function: Callable[..., R], *arguments: object) -> R:
        with ExitStack() as as_the_caller:
            if self._callers_allocator is not None:
                cuda = import_cupy().cuda
                as_the_caller.enter_context(cuda.using_allocator(self._callers_allocator))
                if self.callers_gpu is not None:
                    as_the_caller.enter_context(cuda.Device(self.callers_gpu))
            return function(*arguments)


_current_call: ContextVar[_Call | None] = ContextVar("call", default=None)


@cache
def _our_pool() -> Any:
    """One for the process, since a pool must outlive every array that it gave out."""
    return import_cupy().cuda.MemoryPool()


def _from_the_driver(size: int) -> Any:
    cuda = import_cupy().cuda
    free_temporaries()  # their room may be needed
    try:
        return cuda.MemoryPointer(cuda.Memory(size), 0)
    except RuntimeError as error:
        if "cudaErrorMemoryAllocation" not in str(error):
            raise
        raise MemoryError(f"the GPU cannot give {size:,} bytes: {gist(error)}") from error


def _cufft_plans() -> set[object]:
    return {key for key, _ in import_cupy().fft.config.get_plan_cache()}


def _clear_up(number: int, callers_plans: set[object]) -> None:
    cupy = import_cupy()
    with cupy.cuda.Device(number):
        for key in _cufft_plans() - callers_plans:  # each holds a work area
            del cupy.fft.config.get_plan_cache()[key]
        free_temporaries()
