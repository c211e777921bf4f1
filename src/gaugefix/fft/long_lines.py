"""Kernels for lines of vectors that are too long for one codelet. `real_axis` arranges them."""

import math
from collections.abc import Iterable, Sequence
from itertools import accumulate

from gaugefix.fft.codelets import fourier
from gaugefix.fft.lines import Lines
from gaugefix.kernels.complex import Complex, sum_of_products
from gaugefix.kernels.fields import Site
from gaugefix.kernels.roles import role
from gaugefix.kernels.tracer import Scalar, dot, sqrt, total, where_greater

# A composite length L = A B (Cooley and Tukey, Math. Comp. 19 (1965) 297). Write x = a + A b, and
# let H_a be the Hartley transform over b. Then for K = k + B j,
#     H[K] + i H[−K] = Σ_a exp(−2πi a j / A) exp(−2πi a k / L) (H_a[k] + i H_a[−k]).
# Below, the rows k and −k are `real` and `imaginary`. They are one row if k is 0 or B / 2.


@role("transform")
def combine_rows(
    line: Site, real: Lines, imaginary: Lines, twiddles: Lines, backward: bool
) -> None:
    """The sum above, in place. With the two rows swapped, `backward` undoes it but for a factor."""
    values, roots = _read(line, real, imaginary), _roots(line, twiddles)
    if backward:
        results = ((a, sum_of_products([z], [roots[a]])) for a, z in fourier(values))
        _write(line, real, imaginary, results)
    else:
        _write(line, real, imaginary, fourier(_twiddled(values, roots)))


@role("transform")
def solve_rows(
    line: Site, real: Lines, imaginary: Lines, twiddles: Lines, momenta: Lines, constants: Lines
) -> list[Scalar]:
    """Combine the rows, divide by p̂², and undo the combination. Sums source · result.

    `momenta` holds this axis's p̂² for each j, and then ½ if the two rows are one, or else 1.
    """
    roots, (other_axes, norm) = _roots(line, twiddles), constants.read(line)
    *squares, share = momenta.read(line)
    swapped, products = {}, []
    for j, z in fourier(_twiddled(_read(line, real, imaginary), roots)):
        weight = norm / (other_axes + squares[j])
        if j == 0:
            weight = where_greater(other_axes + squares[j], 0.0, weight, 0.0)
        swapped[j] = Complex(z.im * weight, z.re * weight)
        products.append(z.norm2 * weight)
    back = fourier([swapped[j] for j in range(len(swapped))])
    _write(line, imaginary, real, ((a, sum_of_products([z], [roots[a]])) for a, z in back))
    return [total(products) * share]


def _read(line: Site, real: Lines, imaginary: Lines) -> list[Complex]:
    return list(map(Complex, real.read(line), imaginary.read(line)))


def _roots(line: Site, twiddles: Lines) -> list[Complex]:
    parts = twiddles.read(line)
    return [Complex(1.0), *map(Complex, parts[2::2], parts[3::2])]


def _twiddled(values: Sequence[Complex], roots: Sequence[Complex]) -> list[Complex]:
    return [sum_of_products([z], [root]) for z, root in zip(values, roots, strict=True)]


def _write(
    line: Site, real: Lines, imaginary: Lines, values: Iterable[tuple[int, Complex]]
) -> None:
    """The real part goes last, since it is the one that must remain if the two rows are one."""
    for n, z in values:
        imaginary.pieces[0][0][line, n] = z.im
        real.pieces[0][0][line, n] = z.re


# A prime length p (Rader, Proc. IEEE 56 (1968) 1107). Let the powers of g run through the nonzero
# points. For k = g^−m, the cosine and sine sums of H[±k] are
#     Σ_j (x[g^(j + m)] ± x[−g^(j + m)]) (cos, sin)(2π g^j / p),   0 ≤ j < (p − 1) / 2.
# The factors do not depend on m, so one short kernel slides along the folded line.


def generator(prime: int) -> int:
    """The least g whose powers are all the nonzero remainders."""
    powers = range(prime - 1)
    return next(g for g in range(2, prime) if len({pow(g, j, prime) for j in powers}) == prime - 1)


@role("transform")
def fold_line(line: Site, source: Lines, sums: Lines, differences: Lines, result: Lines) -> None:
    """Write x[g^j] ± x[−g^j] to `sums` and `differences`, repeated to their length, and H[0].

    The cosines add up to −½, so taking 2 x[0] from each sum supplies the term x[0] of H[k].
    """
    (x, prime), g = source.pieces[0], generator(source.length)
    whole = x[line, 0]
    first, half = 2.0 * whole, prime // 2
    for j in range(half):  # a pair at a time, so that the line need not fit in registers
        plus, minus = x[line, pow(g, j, prime)], x[line, prime - pow(g, j, prime)]
        whole = whole + (plus + minus)
        for turn, place in enumerate(range(j, sums.length, half)):  # g^half = −1
            sums.pieces[0][0][line, place] = plus + minus - first
            differences.pieces[0][0][line, place] = minus - plus if turn % 2 else plus - minus
    result.pieces[0][0][line, 0] = whole


@role("transform")
def slide_along(line: Site, folded: Lines, result: Lines, prime: int, sine: bool) -> None:
    """The cosine or sine sums for a few values of m."""
    g, wave = generator(prime), math.sin if sine else math.cos
    factors = [wave(2 * math.pi * pow(g, j, prime) / prime) for j in range(prime // 2)]
    sums: list[Scalar] = [0.0] * result.length
    for n, x in enumerate(folded.read(line)):  # in this order, each point is loaded once
        for m in range(max(0, n + 1 - len(factors)), min(n + 1, len(sums))):
            sums[m] = sums[m] + x * factors[n - m]
    result.write(line, sums)


@role("transform")
def unfold_line(line: Site, cosines: Lines, sines: Lines, result: Lines) -> None:
    """H[±k] = cosine sum ± sine sum, for k = g^−m."""
    (field, prime), g = result.pieces[0], generator(result.length)
    for m in range(cosines.length):
        even, odd, k = cosines.pieces[0][0][line, m], sines.pieces[0][0][line, m], pow(g, -m, prime)
        field[line, k], field[line, prime - k] = even + odd, even - odd


# The last axis needs no transform at all, whatever its length.


@role("transform")
def solve_by_recursion(line: Site, source: Lines, result: Lines, constants: Lines) -> list[Scalar]:
    """As `solve_line`, in a few operations a point.

    With m² the other axes' p̂², S the shift along this one, and r + 1/r = 2 + m², the operator
    m² + 2 − S − S† is (1 − r S)(1 − r S†) / r, and a recursion inverts each factor. The mean is
    divided by m² separately, so that a small or zero m² does no harm.
    """
    (mass2, norm), x, length = constants.read(line), source.read(line), source.length
    r = 2.0 / (2.0 + mass2 + sqrt(mass2 * (mass2 + 4.0)))
    powers = _recursion([1.0] * length, r, 0.0)[-1] * r  # r + r² + ... + r^L

    def inverted(values: Sequence[Scalar]) -> list[Scalar]:
        """The periodic solution is the one that adds up to zero, as the values do."""
        return _recursion(values, r, -total(_recursion(values, r, 0.0)) / powers)

    mean = total(x) * (1 / length)
    halfway = inverted([value - mean for value in x])
    scale, constant = (
        r * norm * length,
        where_greater(mass2, 0.0, norm * length / mass2, 0.0) * mean,
    )
    result.write(line, [y * scale + constant for y in inverted(halfway[::-1])[::-1]])
    return [dot(halfway, halfway) * scale + constant * mean * length]


def _recursion(values: Sequence[Scalar], r: Scalar, start: Scalar) -> list[Scalar]:
    """y[n] = values[n] + r y[n − 1], from y[−1] = start."""
    return list(accumulate(values, lambda y, value: y * r + value, initial=start))[1:]
