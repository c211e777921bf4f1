"""The complex Fourier transform of a field that is split over ranks."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from gaugefix.comm.collectives.alltoall import require_exchange
from gaugefix.comm.staging import gpu_of, place_of, wait_for_the_device
from gaugefix.errors import GaugefixError, InputError, SettingsError
from gaugefix.fft import arguments
from gaugefix.fft.pipeline import PHASES, Pipeline
from gaugefix.kernels.arrays import on_device, pooling_temporaries, where_it_lies
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpu_calls import clear_up_after
from gaugefix.lattice.geometry import Lattice


class _MovedError(GaugefixError):
    """A signal that a rank's arrays lie elsewhere than in the last call. The plan catches it."""


class Plan:
    """A Fourier transform of local arrays `[component, t, z, y, x]`, normalised as NumPy's is.

    A lattice of three dimensions has no z, and one of two has no y either. Arrays on a GPU, CuPy's
    or any with DLPack, are transformed there, on CuPy's current stream. The first such call makes
    the buffers.

    Making a plan and running it are collective over the lattice's ranks, and an error on one is
    raised on all. One plan must not run in two threads at once.

    Args:
        lattice: A `Lattice`, with any extents on any grid of ranks. A rank may own nothing.
        components: The number of fields that are transformed together.
        dtype: complex128 or complex64.
        axes: Names, such as "xyz", or numbers from 0 for x, with t last. These are not array axes.
            By default, all.
        exchange: Any of `comm.algorithms("alltoall")`, or "shared", in which the ranks of one node
            read each other's memory. "auto" times those that apply, or only "shared" and the
            selection table's choice if it has one. All ranks choose alike.
        transposed: Leave the spectrum where the last split axis left it, which saves an exchange
            each way. `momenta` says what lies where.
        threads: For each rank. By default, its share of the node's cores.

    Attributes:
        shape, spectrum_shape: Those of this rank's field and spectrum. They are equal unless the
            spectrum is transposed.
        exchanges, line_counts: For each split axis, the exchange in use and the lines that this
            rank transforms.
        seconds: This rank's time in the latest transform, as `seconds[axis][phase]`.
    """

    def __init__(
        self,
        lattice: Lattice,
        components: int = 1,
        dtype: DTypeLike = np.complex128,
        axes: Iterable[int | str] | int | None = None,
        exchange: str = "auto",
        *,
        transposed: bool = False,
        threads: int | None = None,
    ) -> None:
        if not isinstance(lattice, Lattice):
            raise SettingsError(f"a plan needs a gaugefix.Lattice, not {lattice!r}")
        self.lattice, comm, cores = lattice, lattice.comm, lattice.comm.own_cores
        with comm.together():
            self.components = arguments.component_count(components)
            self.dtype = arguments.complex_dtype(dtype)
            self._directions = arguments.directions(axes, lattice.axis_names)
            require_exchange(exchange)
            backend = CpuBackend(cores if threads is None else threads)
        self.axes = "".join(lattice.axis_names[mu] for mu in self._directions)
        self.transposed, self.threads = bool(transposed), backend.threads
        same = {n: getattr(self, n) for n in ("components", "dtype", "axes", "transposed")}
        comm.require_same({**same, "exchange": exchange})

        self._settings = self.components, self.dtype, self._directions, exchange, self.transposed
        host = Pipeline(backend, lattice, *self._settings)
        self._pipeline = host
        self._gpu: int | None = None
        self._pipelines: dict[tuple[int | None, ...], Pipeline]  # by every rank's GPU
        self._pipelines = {(None,) * comm.size: host}

        self.shape = self.spectrum_shape = (self.components, *lattice.local_shape)
        self._last = host.transposing
        if self._last is not None:
            length = lattice.extents[self._last.mu]
            self.spectrum_shape = (self.components, length, len(self._last.lines))
        batches = self.components // host.batch
        self.line_counts = {
            lattice.axis_names[axis.mu]: axis.count * batches for axis in host.split
        }
        self.seconds = {axis: dict.fromkeys(PHASES, 0.0) for axis in self.axes}

    def forward(self, a: ArrayLike, out: Array | None = None) -> Array:
        """Σ_x a(x) exp(−i p·x), from `shape` to `spectrum_shape`. `out` may be `a`."""
        return self._transform(a, out, inverse=False)

    def backward(self, a: ArrayLike, out: Array | None = None) -> Array:
        """The inverse of `forward`, normalisation included."""
        return self._transform(a, out, inverse=True)

    @property
    def exchanges(self) -> dict[str, str]:
        return {self.lattice.axis_names[axis.mu]: axis.exchange for axis in self._pipeline.split}

    @property
    def momenta(self) -> tuple[Array, ...]:
        """(k_x, k_y, k_z, k_t) of this rank's spectrum, as integer arrays that broadcast with it.

        Each runs from 0 to L − 1, and p = 2π k / L. Along an axis that is not transformed, it
        is the coordinate.
        """
        lattice = self.lattice
        ranges = [np.arange(part.start, part.stop) for part in lattice.local_slices][::-1]
        if self._last is None:
            return np.ix_(*ranges[::-1])[::-1]
        mu, lines = self._last.mu, np.array(self._last.lines, np.intp)
        found = {mu: np.arange(lattice.extents[mu])[:, None]}
        for nu in (nu for nu in lattice.directions if nu != mu):
            lines, position = np.divmod(lines, len(ranges[nu]))
            found[nu] = ranges[nu][position][None]
        return tuple(found[nu] for nu in lattice.directions)

    def _transform(self, a: ArrayLike, out: Array | None, inverse: bool) -> Array:
        comm, shapes = self.lattice.comm, (self.shape, self.spectrum_shape)
        before, after = shapes[::-1] if inverse else shapes
        source: Array | None
        in_place = self._last is None  # a transposed spectrum may have the field's shape by chance
        checked = partial(arguments.arrays, a, out, before, after, self.dtype, comm.rank, in_place)
        direction = "backward" if inverse else "forward"
        try:
            with comm.together(direction=direction):
                source, result, target = checked()
                if gpu_of(source) != self._gpu:
                    raise _MovedError  # errors reach all ranks anyway, so this adds no message
        except _MovedError:
            source = None
        if source is None:
            with comm.together(direction=direction):
                source, result, target = checked()
            self._move_to(source)

        self.seconds = {axis: dict.fromkeys(PHASES, 0.0) for axis in self.axes}
        with pooling_temporaries(source):
            self._pipeline(source, result, inverse, self.seconds)
        if target is not result:
            target[...] = result
        if self._gpu is not None and not (on_device(a) and (out is None or on_device(out))):
            wait_for_the_device(result)  # another library does not know of CuPy's stream
        return result if out is None else out

    def _move_to(self, source: Array) -> None:
        """Take the pipeline for the host or the GPU on which `source` lies. Collective."""
        comm = self.lattice.comm
        gpus, places = zip(*comm.gather_all((gpu_of(source), place_of(source))), strict=True)
        for rank, place in enumerate(places):
            if place != places[0]:
                raise InputError(f"the input lies {places[0]} on rank 0 and {place} on rank {rank}")
        if gpus not in self._pipelines:
            with where_it_lies(source):
                self._pipelines[gpus] = Pipeline(None, self.lattice, *self._settings)
            clear_up_after(self)
        self._pipeline, self._gpu = self._pipelines[gpus], gpus[comm.rank]
