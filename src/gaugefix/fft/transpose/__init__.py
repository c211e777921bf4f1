"""The transpose of a matrix whose rows are spread over ranks, on the host or on GPUs."""

from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gaugefix.comm.communicator import communicator
from gaugefix.comm.staging import from_dlpack, gpu_of, place_of, wait_for_the_device
from gaugefix.errors import SettingsError
from gaugefix.fft.transpose import local
from gaugefix.fft.transpose.bands import Bands, band_height
from gaugefix.fft.transpose.rounds import BlockExchange, piece_size
from gaugefix.fft.transpose.tournament import Tournament
from gaugefix.kernels.arrays import module_of, on_device, overlap, where_it_lies
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpus import import_cupy


class Transpose:
    """A plan to transpose a `rows` × `columns` matrix of vectors that is distributed by rows.

    A rank starts with `matrix[local_rows]` and ends with `matrix[:, local_columns]`, its first two
    axes swapped. `transposed_input` and `transposed_output` swap those axes of the local array on
    that side, which saves a rearrangement. Ranks hold ⌈n/P⌉ rows, and the last ones fewer.

    Arrays on a GPU, CuPy's or any with DLPack, are transposed there, on CuPy's current stream.

    Building one and calling it are collective. A mistake on any rank raises `SettingsError` on
    all, before any data move.

    Attributes:
        local_rows, local_columns: Slices: the r rows that this rank starts with, and the c columns
            that it ends with.
        input_shape: `(r, columns, vector)`, or `(columns, r, vector)` with `transposed_input`.
        output_shape: `(c, rows, vector)`, or `(rows, c, vector)` with `transposed_output`.
        buffer_size: The elements in the larger of the two.
    """

    def __init__(
        self,
        comm: Any,
        rows: int,
        columns: int,
        *,
        vector: int = 1,
        dtype: DTypeLike = np.complex128,
        transposed_input: bool = False,
        transposed_output: bool = False,
    ) -> None:
        self._comm = comm = communicator(comm)
        with comm.together():
            self.rows, self.columns = _positive("rows", rows), _positive("columns", columns)
            self.vector, self.dtype = _positive("vector", vector), _number_type(dtype)
            self.transposed_input = _flag("transposed_input", transposed_input)
            self.transposed_output = _flag("transposed_output", transposed_output)
        settings = "rows", "columns", "vector", "dtype", "transposed_input", "transposed_output"
        comm.require_same({name: getattr(self, name) for name in settings})

        self._tournament = tournament = Tournament(self.rows, self.columns, comm.size)
        self.local_rows = tournament.rows.of(comm.rank)
        self.local_columns = tournament.columns.of(comm.rank)
        self._height = height = tournament.rows.count(comm.rank)
        self._width = width = tournament.columns.count(comm.rank)
        before = (self.columns, height) if transposed_input else (height, self.columns)
        after = (self.rows, width) if transposed_output else (width, self.rows)
        self.input_shape, self.output_shape = (*before, self.vector), (*after, self.vector)
        self.buffer_size = max(prod(self.input_shape), prod(self.output_shape))

        self._entry = entry = self.vector * self.dtype.itemsize
        self._block = max(height * tournament.columns.full, width * tournament.rows.full) * entry
        self._exchange = BlockExchange(comm, tournament, entry)
        self._bands = None
        band = band_height(self.rows, self.columns, comm.size, entry)
        if band and not (transposed_input or transposed_output):
            self._bands = Bands(comm, band, self.columns, entry)
        self._scratch: Array = np.empty(0, np.uint8)

    def empty(self, *, device: str = "cpu") -> Array:
        """A flat buffer that fits this rank's input and its output, on "cpu" or "cuda"."""
        if device not in ("cpu", "cuda"):
            raise SettingsError(f"device must be cpu or cuda, not {device!r}")
        module = import_cupy() if device == "cuda" else np
        buffer: Array = module.empty(self.buffer_size, self.dtype)
        return buffer

    def input(self, buffer: Array) -> Array:
        """The start of `buffer`, viewed with `input_shape`. Not collective."""
        buffer = self._admit("buffer", buffer)
        self._bytes("buffer", buffer, self.input_shape, written=False)
        return _front(buffer, self.input_shape)

    def in_place(self, buffer: Array) -> Array:
        """Transpose within a buffer of `buffer_size` elements, and return a view of the result."""
        with self._comm.together():
            array = self._admit("buffer", buffer)
            data = self._bytes("buffer", array, self.input_shape, whole=True)
            bands = None if on_device(data) else self._bands
            # Small matrices get more than a block, which spares them many tiny copies.
            block = max(self._block, min(data.size, local.BATCH))
            scratch = self._reserve(bands.scratch_size if bands else block, data)
        self._comm.require_same({"the transpose": f"in place, {place_of(data)}"})

        if bands:
            bands.transpose(data, scratch)
        else:
            self._by_blocks(data, scratch)
        if array is not buffer:
            wait_for_the_device(array)  # another library does not know of CuPy's stream
        return _front(array, self.output_shape)

    def __call__(
        self, source: Array, out: Array | None = None, *, overwrite_input: bool = False
    ) -> Array:
        """Transpose out of place. The result is `out`, or a view of it if that is a flat buffer.

        With `overwrite_input` the source serves as scratch, and both need `buffer_size` elements.
        """
        with self._comm.together():
            spoil = _flag("overwrite_input", overwrite_input)
            first = self._admit("source", source)
            before = self._bytes("source", first, self.input_shape, written=spoil, whole=spoil)
            if out is None:
                shape = self.buffer_size if spoil else self.output_shape
                out = module_of(first).empty(shape, self.dtype)
            second = self._admit("out", out)
            after = self._bytes("out", second, self.output_shape, whole=spoil)
            if on_device(before) != on_device(after):
                raise SettingsError(
                    f"source on rank {self._comm.rank} lies {place_of(before)}, "
                    f"and out {place_of(after)}"
                )
            if overlap(before, after):
                raise SettingsError("source and out overlap: use in_place for one buffer")
            scratch = self._reserve(self._scratch_out_of_place(spoil, before), before)
        mode = f"out of place, overwrite_input={spoil}, {place_of(before)}"
        self._comm.require_same({"the transpose": mode})

        if spoil:
            self._through_source(before, after, scratch)
        else:
            self._exchange.strided(self._input_blocks(before), self._output_blocks(after), scratch)
        if first is not source or second is not out:
            wait_for_the_device(second)
        return _front(second, self.output_shape)

    def _by_blocks(self, data: Array, scratch: Array) -> None:
        """In place, for any shares: gather each partner's block, exchange them, and rearrange."""
        rows, columns, entry = self._tournament.rows, self._tournament.columns, self._entry
        if not self.transposed_input:
            local.split(data, self._height, self.columns * entry, columns.full * entry, scratch)
        elif self.transposed_output:
            for block in self._packed(data, outgoing=True):
                width, height, _ = block.shape
                local.transpose_through(block.reshape(-1), width, height, entry, scratch)
        self._exchange.packed(data, data, scratch)
        if self.transposed_input and not self.transposed_output:
            local.join(data, self._width, self.rows * entry, rows.full * entry, scratch)
        elif not self.transposed_output:
            local.transpose(data, self.rows, self._width, entry, scratch)

    def _through_source(self, source: Array, out: Array, scratch: Array) -> None:
        """Out of place, with `source` and `out` taking turns to hold the packed blocks."""
        packed = source
        if not self.transposed_input:
            packed = out
            _copy_all(self._packed(out, outgoing=True), self._input_blocks(source))
        if self._lands_in_order:
            self._exchange.packed(packed, out, scratch)
        else:
            self._exchange.packed(packed, source, scratch)
            _copy_all(self._output_blocks(out), self._packed(source, outgoing=False))

    @property
    def _lands_in_order(self) -> bool:
        """Whether the blocks that arrive, laid end to end, are the output already."""
        return self.transposed_output and not self.transposed_input

    # Out of place, a block travels with its axes in the order that the input has them.

    def _input_blocks(self, data: Array) -> list[Array]:
        if self.transposed_input:
            return self._packed(data, outgoing=True)
        matrix = _front(data, (self._height, self.columns, self._entry))
        return [matrix[:, self._tournament.columns.of(rank)] for rank in range(self._comm.size)]

    def _output_blocks(self, data: Array) -> list[Array]:
        matrix = _front(data, (*self.output_shape[:2], self._entry))
        if not self.transposed_output:
            matrix = matrix.swapaxes(0, 1)
        blocks = [matrix[self._tournament.rows.of(rank)] for rank in range(self._comm.size)]
        return [block.swapaxes(0, 1) for block in blocks] if self.transposed_input else blocks

    def _packed(self, data: Array, *, outgoing: bool) -> list[Array]:
        tournament, rank = self._tournament, self._comm.rank
        locate = tournament.outgoing if outgoing else tournament.incoming
        blocks = []
        for partner in range(self._comm.size):
            sender, receiver = (rank, partner) if outgoing else (partner, rank)
            rows, columns = tournament.rows.count(sender), tournament.columns.count(receiver)
            shape = (columns, rows) if self.transposed_input else (rows, columns)
            blocks.append(data[locate(rank, partner, self._entry)].reshape(*shape, self._entry))
        return blocks

    def _scratch_out_of_place(self, overwrite_input: bool, data: Array) -> int:
        if self._comm.size == 1:
            return 0
        if overwrite_input:
            return min(self._block, piece_size(data))
        return self._block * ((not self.transposed_input) + (not self._lands_in_order))

    def _reserve(self, size: int, beside: Array) -> Array:
        """Kept between calls, since first touching memory costs as much as a copy."""
        if self._scratch.size < size or gpu_of(self._scratch) != gpu_of(beside):
            with where_it_lies(beside):
                self._scratch = module_of(beside).empty(size, np.uint8)
        if on_device(beside):
            self._exchange.prepare_for_device(self._block)
        return self._scratch[:size]

    def _admit(self, name: str, given: object) -> Array:
        name = f"{name} on rank {self._comm.rank}"
        array: Array = from_dlpack(given, name, SettingsError)
        if not (isinstance(array, np.ndarray) or on_device(array)) or not array.flags.c_contiguous:
            raise SettingsError(f"{name} must be a C-contiguous NumPy array, or one on a GPU")
        return array

    def _bytes(
        self,
        name: str,
        array: Array,
        shape: tuple[int, ...],
        *,
        written: bool = True,
        whole: bool = False,
    ) -> Array:
        """Check an array that is flat or has `shape`. A `whole` one must fit input and output."""
        name = f"{name} on rank {self._comm.rank}"
        if array.dtype != self.dtype:
            raise SettingsError(f"{name} holds {array.dtype}, and the plan is for {self.dtype}")
        if array.ndim != 1 and shape not in (array.shape, (*array.shape, 1)):
            raise SettingsError(f"{name} must be flat or have shape {shape}, not {array.shape}")
        if array.size < (needed := self.buffer_size if whole else prod(shape)):
            reason = "to fit both input and output (see empty())" if whole else f"for {shape}"
            raise SettingsError(f"{name} has {array.size} elements, and needs {needed} {reason}")
        if written and not on_device(array) and not array.flags.writeable:
            raise SettingsError(f"{name} is read-only")
        return _flat(array)[:needed].view(np.uint8)


def _flat(array: Array) -> Array:
    return (array if on_device(array) else np.asarray(array)).reshape(-1)


def _front(array: Array, shape: tuple[int, ...]) -> Array:
    if array.shape == shape:
        return array
    return _flat(array)[: prod(shape)].reshape(shape)


def _copy_all(targets: list[Array], sources: list[Array]) -> None:
    for target, source in zip(targets, sources, strict=True):
        local.copy(target, source)


def _positive(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise SettingsError(f"{name} must be a whole number, 1 or more, not {value!r}")
    return int(value)


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise SettingsError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def _number_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        found = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        found = np.dtype(object)
    if found.kind not in "biufc":
        raise SettingsError(f"dtype must be a NumPy type of number, not {dtype!r}")
    return found
