"""A pass does one thing to many lines: by a traced kernel, or else by NumPy or CuPy."""

from dataclasses import dataclass

import numpy as np

from gaugefix.fft import lines
from gaugefix.fft.codelets import prime_factors
from gaugefix.fft.lines import Lines
from gaugefix.kernels.arrays import copied_beside, module_of, on_host, pooling_temporaries
from gaugefix.kernels.backend import Backend, InTurn, Launch, Mask
from gaugefix.kernels.elements import Lists
from gaugefix.kernels.fields import Array, LineField, SiteField
from gaugefix.kernels.program import Kernel, Sites
from gaugefix.kernels.sums import WORDS, Sums, summed

# Past this many multiply-adds, a line takes longer to compile than its code would ever save.
_MOST_OPERATIONS_IN_A_LINE = 4000
_LONGEST_COPY, _COPIED_AT_ONCE = 128, 32
_COMPLEX_LANES = 4


def is_unrolled(kernel: Kernel, length: int) -> bool:
    """Whether lines of this length get a traced kernel, and not the library's FFT."""
    factors = prime_factors(length)
    for_a_point = sum(p + 2 if kernel is lines.fourier_line else p - 1 for p in factors)
    return kernel is lines.copy_line or length * for_a_point <= _MOST_OPERATIONS_IN_A_LINE


@dataclass(frozen=True)
class Pass:
    """One of the kernels in `lines`, with the argument that it takes after its lines, if any."""

    kernel: Kernel
    inverse: bool = False  # for `fourier_line`
    constants: Array | None = None  # for `solve_line`, as `[line, 2, lane]`

    def bind(
        self, backend: Backend | None, source: Lines, result: Lines, groups: Array | None = None
    ) -> Launch:
        """Group g is the lines `groups[g] : groups[g + 1]`, and counts as a slice of the launch.

        With no back end, the arrays' own library does the work.
        """
        groups = np.array([0, source.count]) if groups is None else groups
        if backend is None or not source.count or not is_unrolled(self.kernel, source.length):
            return _LibraryPass(self, source, result, groups)
        if self.kernel is lines.copy_line and source.length > _LONGEST_COPY:
            step, last = _COPIED_AT_ONCE, source.length - _COPIED_AT_ONCE
            firsts = [*range(0, last, step), last]  # the last two parts may overlap
            source, result = source.parts(firsts, step), result.parts(firsts, step)
        arguments = [source, result]
        if self.constants is not None:
            arguments.append(table_lines(backend, self.constants, np.arange(source.count)))
        settings = [self.inverse] if self.kernel is lines.fourier_line else []
        return bind_parts(backend, self.kernel, groups, arguments, *settings)


def bind_parts(
    backend: Backend, kernel: Kernel, groups: Array, arguments: list[Lines], *settings: object
) -> Launch:
    """Bind a kernel to the lines that `groups` count, or to an equal number of parts of each."""
    groups = groups * (arguments[0].count // groups[-1])
    # Parts of lines are taken in the order of memory, in whichever of two fields is more scattered.
    first = max((lines.pieces[0][0] for lines in arguments[:2]), key=lambda field: field.stride)
    if np.any(first.starts[1:] < first.starts[:-1]):
        group_of = np.repeat(np.arange(len(groups) - 1), np.diff(groups))
        order = np.lexsort((first.starts, group_of))
        arguments = [lines[order] for lines in arguments]
    if first.data.dtype.kind == "c":
        arguments = [_in_lanes(lines) for lines in arguments]
        groups, lanes = -(-groups // _COMPLEX_LANES), _COMPLEX_LANES
    else:
        lanes = arguments[0].lanes
    sites = Sites(np.arange(groups[-1], dtype=np.int32), groups, lanes)
    return backend.bind(kernel, sites, *arguments, *settings)


def in_one_launch(backend: Backend, launches: list[Launch], groups: Array) -> Launch:
    """Only equal groups can be chained, which keeps each in cache from one pass to the next."""
    return InTurn(launches) if np.ptp(np.diff(groups)) else backend.chain(launches)


def table_lines(backend: Backend, table: Array, rows: Array) -> Lines:
    """Lines of constants, of which line i is the vectors `table[rows[i]]`."""
    data = backend.adopt(np.ascontiguousarray(table, np.float32).reshape(-1, table.shape[2]))
    return Lines.within(data, rows * table.shape[1], 1, table.shape[1])


def _in_lanes(complex_lines: Lines) -> Lines:
    """Several lines to a block. Spare lanes repeat the last line, and store the same values."""
    pieces = []
    for field, length in complex_lines.pieces:
        reals = field.data[: length * field.stride].view(field.data.real.dtype)
        spare = -len(field.starts) % _COMPLEX_LANES
        starts = np.pad(field.starts, (0, spare), "edge") if spare else field.starts
        data, numbers = reals.reshape(length, field.stride, 2), starts.reshape(-1, _COMPLEX_LANES)
        pieces.append((SiteField(data, Lists(2), numbers), length))
    return Lines(tuple(pieces))


class _LibraryPass:
    """A pass by NumPy's FFT, or on a GPU by cuFFT, with all the active lines in one batch."""

    def __init__(self, work: Pass, source: Lines, result: Lines, groups: Array) -> None:
        self._work, self._source, self._result = work, source, result
        self._data = source.pieces[0][0].data
        self._groups = np.repeat(np.arange(len(groups) - 1), np.diff(groups))
        self._sums = np.zeros((len(groups) - 1, int(work.constants is not None), WORDS), np.int64)
        if work.constants is not None:
            p2 = work.constants[:, :1] + lines.momentum_squared(source.length)[:, None]
            weights = work.constants[:, 1:] / np.where(p2 > 0, p2, np.inf)
            self._weights = copied_beside(self._data, weights.astype(np.float32))

    def __call__(self, active: Mask | None = None) -> Sums:
        active = np.ones(len(self._sums), bool) if active is None else active
        chosen = np.flatnonzero(active[self._groups])
        if not len(chosen) * self._source.length:
            return self._sums.copy()
        with pooling_temporaries(self._data):
            parts = [f.data[_positions(f, n)] for f, n in self._source[chosen].pieces]
            values = self._transformed(module_of(self._data).concatenate(parts, axis=1))
            if self._sums.size:
                solution = values * self._weights[copied_beside(values, chosen)]
                products = on_host((values * solution).sum(axis=1, dtype=np.float64))
                for group in np.flatnonzero(active):
                    self._sums[group] = summed(products[self._groups[chosen] == group].ravel())
                values = self._transformed(solution)
            for field, n in self._result[chosen].pieces:
                field.data[_positions(field, n)], values = values[:, :n], values[:, n:]
        return self._sums.copy()

    def _transformed(self, values: Array) -> Array:
        if self._work.kernel is lines.copy_line:
            return values
        fft = module_of(values).fft
        spectrum: Array = (fft.ifft if self._work.inverse else fft.fft)(values, axis=1)
        return spectrum if values.dtype.kind == "c" else spectrum.real - spectrum.imag


def _positions(field: LineField, length: int) -> Array:
    """Where each point lies, as `[line, n]`. The sum is formed on the GPU if the data are there."""
    starts, steps = field.starts[:, None], np.arange(length) * field.stride
    positions: Array = copied_beside(field.data, starts) + copied_beside(field.data, steps)
    return positions
