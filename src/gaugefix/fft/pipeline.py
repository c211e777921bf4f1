"""The stages of an `fft.Plan` in turn, with their buffers, on the host or on a GPU."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product, zip_longest
from time import perf_counter
from types import SimpleNamespace
from typing import TypeAlias

import numpy as np

from gaugefix.comm.collectives.alltoall import worth_timing
from gaugefix.comm.communicator import warm_up
from gaugefix.errors import SettingsError
from gaugefix.fft.axes import KernelAxis, LibraryAxes, SplitAxis
from gaugefix.fft.lines import fourier_line
from gaugefix.fft.passes import is_unrolled
from gaugefix.fft.redistribution import Steps
from gaugefix.kernels.arrays import address
from gaugefix.kernels.backend import Backend
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpus import import_cupy
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.memory import require_memory
from gaugefix.tuning.timing import best_time, fastest

PHASES = ("pack", "all-to-all", "reorder", "kernels", "unpack")
Seconds: TypeAlias = dict[str, dict[str, float]]  # [axis][phase]

# A batch this small stays in the last-level cache from its first axis to its last.
_BATCH_BYTES = 2**22
# A GPU wants few, long launches. The limit only bounds the buffers, and cuFFT's copies.
_DEVICE_BATCH_BYTES = 2**28
_MOST_IN_A_BATCH = 2**31 - 1  # tables of lines hold 31 bits
_BOUND_BATCHES_KEPT = 256


class Pipeline:
    """A plan's stages, which take `batch` components through the local axes, then the split ones.

    Without a back end, it works on CuPy's current GPU. Collective.
    """

    def __init__(
        self,
        backend: Backend | None,
        lattice: Lattice,
        components: int,
        dtype: np.dtype[np.generic],
        directions: Sequence[int],
        exchange: str,
        transposed: bool,
    ) -> None:
        self._backend, self._lattice, comm = backend, lattice, lattice.comm
        split = [mu for mu in directions if lattice.ranks[mu] > 1]
        local = [mu for mu in directions if mu not in split]
        most = (_BATCH_BYTES if backend else _DEVICE_BATCH_BYTES) // dtype.itemsize
        self.batch = batch = _batch_size(lattice, components, most, split)
        shape = (batch if split and (backend or transposed) else 0, *lattice.local_shape)
        if backend:  # two buffers for each split axis, and the scratch
            size = (2 * len(split) + 1) * math.prod(shape) * dtype.itemsize
            require_memory(size, "the FFT's plan", comm)
        with comm.together():  # on the host, its pages cost nothing unless they are used
            self._scratch = (backend or import_cupy()).zeros(shape, dtype)
        self.split: list[SplitAxis] = []
        for mu in split:
            axis = partial(SplitAxis, backend, lattice, mu, batch, dtype)
            name = self._fastest_exchange(mu, axis) if backend and exchange == "auto" else exchange
            with comm.together():
                self.split.append(axis(name, transposed and mu == split[-1]))
        self.transposing = self.split[-1] if transposed and split else None
        self._stages = [*self._local_stages(local), *self.split]
        self._bound: dict[object, list[tuple[int, Steps]]] = {}

    def __call__(self, source: Array, result: Array, inverse: bool, seconds: Seconds) -> None:
        """Transform `source` into `result`, and add the time of each phase to `seconds`."""
        if not self._stages:
            result[...] = source
        lap = perf_counter()
        for first in range(0, len(source), self.batch):
            batch = slice(first, first + self.batch)
            for mu, steps in self._steps(source[batch], result[batch], inverse):
                for phase, step in steps:
                    step(None)
                    started, lap = lap, perf_counter()
                    seconds[self._lattice.axis_names[mu]][phase] += lap - started

    def _local_stages(self, directions: list[int]) -> list[KernelAxis | LibraryAxes]:
        if self._backend is None:
            # CuPy copies a lone axis to be the fastest, and a cuFFT plan takes up to three.
            return [LibraryAxes(group) for group in (directions[:3], directions[3:]) if group]
        # Taking a time slice through x, y and z together would save only a tenth of these passes.
        return [
            KernelAxis(self._backend, self._lattice, mu, self.batch)
            if is_unrolled(fourier_line, self._lattice.extents[mu])
            else LibraryAxes([mu])
            for mu in directions
        ]

    def _steps(self, source: Array, result: Array, inverse: bool) -> list[tuple[int, Steps]]:
        """Binding kernels takes time, so those for arrays that were met before are kept."""
        if self._backend is None:
            return self._bind(source, result, inverse)
        if (key := (address(source), address(result), inverse)) not in self._bound:
            if len(self._bound) >= _BOUND_BATCHES_KEPT:
                del self._bound[next(iter(self._bound))]
            self._bound[key] = self._bind(_borrowed(source), _borrowed(result), inverse)
        return self._bound[key]

    def _bind(self, source: Array, result: Array, inverse: bool) -> list[tuple[int, Steps]]:
        stages, steps = self._stages[:: -1 if inverse else 1], []
        between = self._scratch if self.transposing and not inverse else result
        for stage, following in zip_longest(stages, stages[1:]):
            # Local kernels write into and read from shared memory, which saves a copy each way.
            split = following if isinstance(following, SplitAxis) else stage
            shared = split.shared_batch if isinstance(split, SplitAxis) else None
            target = result if following is None else between if shared is None else shared
            steps.append((stage.mu, stage.bind(source, target, inverse)))
            source = target
        return steps

    def _fastest_exchange(self, mu: int, axis_with: partial[SplitAxis]) -> str:
        """Time the whole axis, since "shared" saves copies that a bare all-to-all does not show."""
        comm, row, field, times = self._lattice.comm, self._lattice.row(mu), self._scratch, {}
        warm_up(comm)
        for name in comm.broadcast(worth_timing(row, field.nbytes // row.size)):
            try:
                with comm.together():  # a whole row refuses alike, so no rank is left waiting
                    axis = axis_with(name)
            except SettingsError:
                continue
            values = field if axis.shared_batch is None else axis.shared_batch
            values[...] = np.nan  # unlike numbers, these cannot overflow in repeated transforms
            times[name] = best_time(partial(_run, axis.bind(values, values, False)))
            del axis, values  # which frees their buffers before the next are made
        return fastest(comm.gather_all(times), times) if times else "pairwise"


def _run(steps: Steps) -> None:
    for _, step in steps:
        step(None)


def _borrowed(array: Array) -> Array:
    """A view that does not keep the caller's array alive."""
    return np.asarray(SimpleNamespace(__array_interface__=array.__array_interface__))


def _batch_size(lattice: Lattice, components: int, most: int, split: Sequence[int]) -> int:
    """How many components go together, in `most` numbers if possible. The same on every rank."""
    sites = math.prod(planes[0] for planes in lattice.planes)
    divisors = [n for n in range(1, math.isqrt(components) + 1) if components % n == 0]
    sizes = sorted({*divisors, *(components // n for n in divisors)})
    sizes = [n for n in sizes if n * sites <= _MOST_IN_A_BATCH]
    # Lines left over would go to the same ranks in every batch, and add up.
    even = [n for n in sizes if all(_divides_evenly(lattice, mu, n) for mu in split)] or sizes[-1:]
    return max((n for n in even if n * sites <= most), default=even[0])


def _divides_evenly(lattice: Lattice, mu: int, components: int) -> bool:
    """Whether a batch's lines along mu divide evenly among the ranks of every row."""
    across = product(*({*lattice.planes[nu]} for nu in lattice.directions if nu != mu))
    return all(components * math.prod(sizes) % lattice.ranks[mu] == 0 for sizes in across)
