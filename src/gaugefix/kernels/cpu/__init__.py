"""The CPU back end: traced kernels as vector code, on a pool of threads."""

import math
import os
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import DTypeLike

from gaugefix.errors import SettingsError
from gaugefix.kernels.arrays import on_host
from gaugefix.kernels.backend import (
    BoundKernel,
    InTurn,
    Launch,
    Loop,
    Mask,
    Merge,
    Meter,
    Pending,
    Transfer,
    unrolled,
)
from gaugefix.kernels.cache import recalled
from gaugefix.kernels.cpu import sums
from gaugefix.kernels.cpu.compiler import Library, has_wide_vectors, host_name, machine_code
from gaugefix.kernels.cpu.emitter import Emitter
from gaugefix.kernels.cpu.forks import compiling
from gaugefix.kernels.cpu.launch import ChainLaunch, Compiled, KernelLaunch, NativeLaunch
from gaugefix.kernels.cpu.loop import NativeLoop
from gaugefix.kernels.cpu.message_loop import MessageLoop
from gaugefix.kernels.cpu.pool import shared_pool
from gaugefix.kernels.fields import Array, Field
from gaugefix.kernels.program import Kernel, Program, Sites, Summary, signature_of
from gaugefix.kernels.sums import Sums

MAX_THREADS = 1024
_CACHE_LINE = 64

_compiled: dict[object, Compiled] = {}


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class CpuBackend:
    """The back end that runs kernels on `threads` threads of this process."""

    device_type = "cpu"
    spills_cheaply = True

    def __init__(self, threads: int | None = None) -> None:
        self.threads = min(available_cores(), MAX_THREADS) if threads is None else threads
        if not isinstance(self.threads, int | np.integer) or not 1 <= self.threads <= MAX_THREADS:
            raise SettingsError(f"`threads` must be from 1 to {MAX_THREADS}, not {threads}")
        self.meter = Meter()
        with compiling, self.meter.compiling():
            self.lanes = 16 if has_wide_vectors() else 8
            self.has_fixed_point = "+avx2" in host_name()
            sums.library()
            self._pool = shared_pool(int(self.threads))
        self._pool.start()

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        return _aligned(np.zeros, shape, dtype)

    def empty(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        return _aligned(np.empty, shape, dtype)

    def adopt(self, array: Array) -> Array:
        return on_host(array)

    def wait(self) -> None:
        pass  # a launch returns when it is done

    def resume(self) -> None:
        self._pool.start()

    def rest(self, for_good: bool = False) -> None:
        (self._pool.dismiss if for_good else self._pool.rest)()

    def bind(self, kernel: Kernel, sites: Sites, *arguments: object) -> BoundKernel:
        fields: list[Field[Any]] = []
        key = (kernel, sites.lanes, sites.lane_bits, signature_of(arguments, fields))

        def build() -> tuple[Summary, bytes]:
            program = Program(kernel, arguments)
            summary, emitter = program.summary(fields), Emitter(program, sites, fields)
            return summary, machine_code(emitter.text(), emitter.keep_order)

        with compiling:
            if (compiled := _compiled.get(key)) is None:
                with self.meter.compiling():
                    summary, code = recalled((host_name(), key), build)
                    library = Library(code)
                compiled = _compiled[key] = Compiled(library, library.address("kernel"), summary)
            # The lock also keeps two threads from taking the same tables.
            return KernelLaunch(compiled, sites, fields, self._pool, self.meter)

    def chain(self, launches: Sequence[Launch]) -> Launch:
        if not _are_native(launches):
            runs = [list(run) for _, run in groupby(launches, lambda x: _are_native([x]))]
            return InTurn([self.chain(run) if _are_native(run) else InTurn(run) for run in runs])
        kernels = [kernel for launch in launches for kernel in launch.kernels]
        return ChainLaunch(kernels, self._pool, self.meter)

    def loop(
        self, launches: Sequence[Launch], separate: bool, totals: Array, merge: Merge | None
    ) -> Loop | None:
        if merge is None and _are_native(launches):
            return NativeLoop(launches, separate, totals, self._pool, self.meter)
        steps = unrolled(launches)
        kernels = [k for step in steps if isinstance(step, NativeLaunch) for k in step.kernels]
        if sum(kernel.partial_sums.shape[2] for kernel in kernels) != totals.shape[1]:
            return None  # some sums come from steps in Python, as on streamed links
        return MessageLoop(steps, merge or np.asarray, separate, totals, self._pool, self.meter)

    def in_turn(self, launches: Sequence[Launch]) -> list[Sums]:
        return [launch() for launch in launches]

    def while_travelling(
        self, transfers: Sequence[Transfer], launch: Launch, active: Mask | None
    ) -> Pending:
        for transfer in transfers:
            transfer.start()
        sums = launch(active)
        for transfer in transfers:
            transfer.finish()
        return lambda: sums


def _aligned(allocate: Callable[..., Array], shape: Sequence[int], dtype: DTypeLike) -> Array:
    raw = allocate(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % _CACHE_LINE)


def _are_native(launches: Sequence[Launch]) -> TypeGuard[Sequence[NativeLaunch]]:
    return all(isinstance(launch, NativeLaunch) for launch in launches)
