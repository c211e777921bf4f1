"""The preconditioner's passes along one axis, by whichever kernels suit its length."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gaugefix.fft import long_lines
from gaugefix.fft.codelets import prime_factors
from gaugefix.fft.lines import Lines, copy_line, momentum_squared, solve_line, transform_line
from gaugefix.fft.passes import Pass, bind_parts, in_one_launch, table_lines
from gaugefix.kernels.backend import Backend, Launch
from gaugefix.kernels.fields import Array

# These bound the length of a kernel, so that it compiles in a second or two.
_LONGEST_COMBINATION = 64
_LONGEST_FOR_LARGE_PRIMES = 512
# A codelet's work for a point grows with its prime factors. Above these, the recursion beats two
# codelets, and Rader's method beats one.
_LARGEST_PRIME_SOLVED_BY_CODELETS = 13
_LARGEST_PRIME_IN_A_CODELET = 31
_SUMS_AT_ONCE = 12  # they stay in registers

_Binder = Callable[[Lines, Lines, Array], list[Launch]]


@dataclass(frozen=True)
class _Limits:
    """The longest line that one kernel takes on a type of device."""

    smooth_codelet: int  # if its prime factors are 2 and 3
    codelet: int
    recursion: int
    rows_to_a_column: int  # the shape that suits two passes best

    def is_short(self, length: int) -> bool:
        largest = max(prime_factors(length), default=1)
        longest = self.smooth_codelet if largest <= 3 else self.codelet
        return length <= longest and largest <= _LARGEST_PRIME_IN_A_CODELET

    def rows_for(self, length: int) -> int:
        """How many rows to cut a long line into. If it cannot be cut, each point is a row.

        Rows should be many and short, since the pass down the columns is the cheaper one.
        """
        counts = [n for n in range(2, min(length, _LONGEST_COMBINATION + 1)) if length % n == 0]
        able = [length // n for n in counts if self.is_short(length // n) or _by_rader(length // n)]
        shape = self.rows_to_a_column
        return min(able, key=lambda rows: max(rows, shape * length // rows), default=length)


# A GPU's thread holds its line in 255 registers. The rounding follows from these, so they may
# depend on nothing but the type of device.
_LIMITS = {"cpu": _Limits(128, 128, 512, 16), "cuda": _Limits(128, 80, 80, 4)}


class RealAxis:
    """Hartley transforms of lines of vectors, of one `length`.

    A short line is one codelet. A longer one is cut into `rows` of consecutive points: codelets
    run down the columns, and a second pass combines each row. A large prime goes by Rader's
    method, and what is too long for all of these by the library. `momenta[n]` is the momentum
    whose coefficient then lies at point n.

    Where the length has a large prime factor, `solve` uses a recursion and no transform.
    `difficulty` is then that factor, and otherwise 0. Only one axis is solved along, so the caller
    picks the most difficult.
    """

    def __init__(self, backend: Backend, length: int) -> None:
        self._backend, self._length = backend, length
        prime = max(prime_factors(length), default=1)
        self._limits = limits = _LIMITS[backend.device_type]
        longest = min(limits.recursion, _LONGEST_FOR_LARGE_PRIMES)
        recursive = _LARGEST_PRIME_SOLVED_BY_CODELETS < prime <= length <= longest
        self.difficulty = prime if recursive else 0
        self.is_one_codelet = limits.is_short(length)
        self._rows = rows = length if self.is_one_codelet else limits.rows_for(length)
        self._scratch: dict[str, Array] = {}
        k, j = np.divmod(np.arange(length), length // rows)
        self.momenta = (np.minimum(k, rows - k) + rows * j) * np.where(2 * k > rows, -1, 1) % length

    def forward(self, source: Lines, result: Lines, groups: Array) -> Launch:
        return self._bind(self._forward, source, result, groups)

    def backward(self, source: Lines, result: Lines, groups: Array) -> Launch:
        """Undo `forward`, but for a factor of the length."""
        return self._bind(self._backward, source, result, groups)

    def solve(self, constants: Array, source: Lines, result: Lines, groups: Array) -> Launch:
        """As `solve_line`, with `constants[line, 2, lane]`."""
        if source.count and self.difficulty:
            table = table_lines(self._backend, constants, np.arange(source.count))
            kernel = long_lines.solve_by_recursion
            return bind_parts(self._backend, kernel, groups, [source, result, table])
        in_one_piece = self._rows == self._length and not _by_rader(self._length)
        if self.is_one_codelet or in_one_piece or not source.count:
            return Pass(solve_line, constants=constants).bind(self._backend, source, result, groups)
        return self._bind(partial(self._solve, constants), source, result, groups)

    def _bind(self, work: _Binder, source: Lines, result: Lines, groups: Array) -> Launch:
        if self.is_one_codelet or not source.count:
            return Pass(transform_line).bind(self._backend, source, result, groups)
        if len(source.pieces) == 1:
            return in_one_launch(self._backend, work(source, result, groups), groups)
        # Rows and columns need one stride, so the pieces from other ranks are first joined.
        whole, copy = self._buffer("whole", source, self._length), Pass(copy_line).bind
        places = np.cumsum([0, *(length for _, length in source.pieces)])
        parts = [
            whole.parts([first], n) for first, (_, n) in zip(places, source.pieces, strict=False)
        ]
        launches = work(whole, whole, groups)
        for part, before, after in zip(parts, source.pieces, result.pieces, strict=True):
            launches.insert(0, copy(self._backend, Lines((before,)), part, groups))
            launches.append(copy(self._backend, part, Lines((after,)), groups))
        return in_one_launch(self._backend, launches, groups)

    def _forward(self, source: Lines, result: Lines, groups: Array) -> list[Launch]:
        return [*self._columns(source, result, groups), *self._combine(result, groups, False)]

    def _backward(self, source: Lines, result: Lines, groups: Array) -> list[Launch]:
        """This spoils the source, which in the preconditioner is the result anyway."""
        return [*self._combine(source, groups, True), *self._columns(source, result, groups)]

    def _solve(self, constants: Array, source: Lines, result: Lines, groups: Array) -> list[Launch]:
        k = np.arange(self._rows // 2 + 1)
        squares = momentum_squared(self._length)[self.momenta].reshape(self._rows, -1)[k]
        weights = np.where(2 * k % self._rows, 1.0, 0.5)  # a row paired with itself counts twice
        arguments = [
            *self._paired_rows(result),
            self._by_row(np.column_stack([squares, weights]), result),
            table_lines(self._backend, constants, np.arange(source.count).repeat(len(k))),
        ]
        return [
            *self._columns(source, result, groups),
            bind_parts(self._backend, long_lines.solve_rows, groups, arguments),
            *self._columns(result, result, groups),
        ]

    def _columns(self, source: Lines, result: Lines, groups: Array) -> list[Launch]:
        backend, rows, count = self._backend, self._rows, self._length // self._rows
        if (field := source.pieces[0][0]).stride == 1:
            # Neighbouring columns lie side by side, so narrow vectors can fill a register together.
            most = max(1, backend.lanes // source.lanes)
            together = int(np.gcd.reduce([most, count, np.gcd.reduce(field.starts)]))
            source, result = (lines.widened(together) for lines in (source, result))
            count //= together
        source, result = (lines.parts(range(count), rows, count) for lines in (source, result))
        if self._limits.is_short(rows):
            return [bind_parts(backend, transform_line, groups, [source, result])]
        if _by_rader(rows):
            return self._rader(source, result, groups)
        return [Pass(transform_line).bind(backend, source, result, groups * count)]

    def _combine(self, lines: Lines, groups: Array, backward: bool) -> list[Launch]:
        if self._rows == self._length:
            return []
        real, imaginary, twiddles = self._paired_rows(lines)
        arguments = [imaginary, real, twiddles] if backward else [real, imaginary, twiddles]
        return [bind_parts(self._backend, long_lines.combine_rows, groups, arguments, backward)]

    def _paired_rows(self, lines: Lines) -> tuple[Lines, Lines, Lines]:
        """The rows k and −k of each line, and their twiddle factors."""
        k, count = np.arange(self._rows // 2 + 1), self._length // self._rows
        roots = np.exp(-2j * np.pi * np.outer(k, np.arange(count)) / self._length)
        real, imaginary = (lines.parts(row * count, count) for row in (k, -k % self._rows))
        return real, imaginary, self._by_row(roots.view(float), lines)

    def _by_row(self, table: Array, lines: Lines) -> Lines:
        vectors = np.repeat(table[..., None], lines.lanes, axis=2)
        return table_lines(self._backend, vectors, np.tile(np.arange(len(table)), lines.count))

    def _rader(self, source: Lines, result: Lines, groups: Array) -> list[Launch]:
        bind, prime, half = partial(bind_parts, self._backend), source.length, source.length // 2
        firsts = range(0, half, _SUMS_AT_ONCE)
        length = len(firsts) * _SUMS_AT_ONCE
        folded = [self._buffer(name, source, length + half - 1) for name in ("even", "odd")]
        sums = [self._buffer(name, source, length) for name in ("cosines", "sines")]
        launches = [bind(long_lines.fold_line, groups, [source, *folded, result])]
        for sine in (False, True):
            window = folded[sine].parts(firsts, _SUMS_AT_ONCE + half - 1)
            arguments = [window, sums[sine].parts(firsts, _SUMS_AT_ONCE)]
            launches.append(bind(long_lines.slide_along, groups, arguments, prime, sine))
        arguments = [*(lines.parts([0], half) for lines in sums), result]
        return [*launches, bind(long_lines.unfold_line, groups, arguments)]

    def _buffer(self, name: str, like: Lines, length: int) -> Lines:
        """Room for as many lines, which the passes along this axis share."""
        if name not in self._scratch:
            self._scratch[name] = self._backend.zeros((like.count * length, like.lanes), np.float32)
        return Lines.within(self._scratch[name], np.arange(like.count) * length, 1, length)


def _by_rader(length: int) -> bool:
    return length <= _LONGEST_FOR_LARGE_PRIMES and len(prime_factors(length)) == 1
