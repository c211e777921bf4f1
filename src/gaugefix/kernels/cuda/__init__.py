"""The CUDA back end: the same traced kernels, as CUDA C, through CuPy."""

import inspect
import time
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike

from gaugefix.kernels.arrays import address, on_device, to_device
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
    queued,
)
from gaugefix.kernels.cache import recalled
from gaugefix.kernels.cuda.code import Code
from gaugefix.kernels.cuda.compiler import nvrtc_version
from gaugefix.kernels.cuda.launch import KernelLaunch, flattened
from gaugefix.kernels.cuda.loop import DeviceLoop
from gaugefix.kernels.cuda.memory import VECTOR_BYTES
from gaugefix.kernels.cuda.tuner import Tuner
from gaugefix.kernels.fields import Array, Field
from gaugefix.kernels.gpu_calls import free_temporaries, pooled, unpooled, use_gpu
from gaugefix.kernels.gpus import failing_as, import_cupy
from gaugefix.kernels.program import Kernel, Sites, signature_of
from gaugefix.kernels.sums import Sums

_AHEAD_OF_THE_INTERIOR = -1  # a stream's priority, so that packing halos does not wait for it

_traced: dict[object, Code] = {}


@cache
def _name_and_halo_stream(number: int) -> tuple[str, Any]:
    """One stream for all jobs, since CuPy reuses memory only on the stream that first took it."""
    cuda = import_cupy().cuda
    has_priorities = "priority" in inspect.signature(cuda.Stream).parameters  # since CuPy 14
    options = {"priority": _AHEAD_OF_THE_INTERIOR} if has_priorities else {}
    name = cuda.runtime.getDeviceProperties(number)["name"].decode()
    return name, cuda.Stream(non_blocking=True, **options)


class CudaBackend:
    """The back end for GPU `number`, which is CuPy's current one until the public call ends.

    The default is the current one. Work goes on the current stream, and halos on one of its own.
    """

    device_type = "cuda"
    spills_cheaply = False
    has_fixed_point = False
    lanes = 8
    threads = 1

    def __init__(self, number: int | None = None) -> None:
        started = time.perf_counter()
        self._cupy = import_cupy()
        cuda = self._cupy.cuda
        nvrtc_version()
        self.device = cuda.Device(number)
        with failing_as(f"CUDA cannot use GPU {self.device.id}"):  # it may be full, or taken
            use_gpu(self.device.id)
            self.name, self._halo_stream = _name_and_halo_stream(self.device.id)
        self._tables: dict[int, tuple[weakref.ref[Array], Array]] = {}
        weakref.finalize(self, self._tables.clear)  # its entries refer back to it
        self._mask: tuple[bytes, Array | None] = (b"", None)
        self.tuner = Tuner(weakref.proxy(self))  # a cycle would keep the tables on the GPU
        self.meter = Meter(compile_seconds=time.perf_counter() - started)

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> Array:
        with unpooled():
            return cast(Array, self._cupy.zeros(tuple(shape), dtype))

    empty = zeros  # clearing costs little beside allocating

    def adopt(self, array: Any) -> Array:
        if not on_device(array):
            with self.meter.transferring():
                array = self.upload(array)
                self.wait()
        elif array.device.id != self.device.id or address(array) % VECTOR_BYTES:
            # Nothing orders two GPUs' streams, so wait on both sides of the copy.
            array.device.synchronize()
            with unpooled():
                array = array.copy()  # onto the current device
            self.wait()
        return cast(Array, array)

    def upload(self, array: Array) -> Array:
        with unpooled():
            return to_device(array)

    def free_memory(self) -> int:
        """The bytes that the driver can give."""
        free_temporaries()
        return int(self.device.mem_info[0])

    def idle_in_cupys_pool(self) -> int:
        """The bytes that the caller's pool holds unused. They are not ours to free."""
        return int(self._cupy.get_default_memory_pool().free_bytes())

    def stream(self) -> Any:
        return self._cupy.cuda.get_current_stream()

    def wait(self) -> None:
        self.stream().synchronize()

    def resume(self) -> None:
        use_gpu(self.device.id)

    def rest(self, for_good: bool = False) -> None:
        self.wait()  # the next call may come on another stream
        self._mask = (b"", None)  # it lies in the pool that is emptied when this call ends

    def table(self, array: Array) -> Array:
        """A copy on the GPU of a host array that never changes, kept as long as that array is."""
        key, tables = id(array), self._tables
        if key not in tables:
            tables[key] = weakref.ref(array, lambda _: tables.pop(key, None)), self.upload(array)
        return tables[key][1]

    def mask(self, active: Mask | None) -> Array | None:
        if active is None:
            return None
        if (key := active.tobytes()) != self._mask[0]:
            with pooled():
                self._mask = key, to_device(active.astype(np.uint8))
        return self._mask[1]

    def bind(self, kernel: Kernel, sites: Sites, *arguments: object) -> BoundKernel:
        fields: list[Field[Any]] = []
        key = (kernel, sites.lanes, sites.lane_bits, signature_of(arguments, fields))
        if key not in _traced:
            with self.meter.compiling():
                _traced[key] = recalled(key, lambda: Code(kernel, sites, arguments, fields))
        return KernelLaunch(self, _traced[key], sites, fields)

    def chain(self, launches: Sequence[Launch]) -> Launch:
        return InTurn(launches)

    def in_turn(self, launches: Sequence[Launch]) -> list[Sums]:
        pending = [queued(launch, None) for launch in launches]
        return [sums() for sums in pending]

    def loop(
        self, launches: Sequence[Launch], separate: bool, totals: Array, merge: Merge | None
    ) -> Loop | None:
        if merge:  # the host waits before each message anyway
            return None
        parts = flattened(launches)
        kernels = [part for part in parts if isinstance(part, KernelLaunch)]
        return DeviceLoop(self, kernels, separate, totals) if len(kernels) == len(parts) else None

    def while_travelling(
        self, transfers: Sequence[Transfer], launch: Launch, active: Mask | None
    ) -> Pending:
        main, halos = self.stream(), self._halo_stream
        halos.wait_event(main.record())
        pending = queued(launch, active)
        with halos:
            for transfer in transfers:
                transfer.start()
            for transfer in transfers:
                transfer.finish()
        main.wait_event(halos.record())
        return pending
