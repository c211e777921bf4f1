"""SU(N): all that the rest of gaugefix needs to know about the number of colours."""

from dataclasses import dataclass
from itertools import combinations
from numbers import Integral

from gaugefix.errors import SettingsError
from gaugefix.groups.compression import EightReals
from gaugefix.groups.forms import Algebras, Matrices
from gaugefix.groups.matrices import Matrix, identity
from gaugefix.kernels.elements import Element


@dataclass(frozen=True)
class SU:
    """The special unitary group with this many colours."""

    colours: int

    def __str__(self) -> str:
        return f"SU({self.colours})"

    @property
    def generators(self) -> int:
        return self.colours**2 - 1

    @property
    def one(self) -> Matrix:
        return identity(self.colours)

    @property
    def zero(self) -> Matrix:
        return self.one * 0.0

    @property
    def subgroups(self) -> list[tuple[int, int]]:
        """The pairs of colours on which an SU(2) subgroup acts, with neighbours first."""
        return sorted(combinations(range(self.colours), 2), key=lambda pair: pair[1] - pair[0])

    @property
    def matrix_bytes(self) -> int:
        """The size of a matrix in double precision, as users' arrays hold it."""
        return 16 * self.colours**2

    @property
    def algebras(self) -> Algebras:
        return Algebras(self.generators)

    @property
    def matrices(self) -> Matrices:
        """Any N×N matrices, as users' arrays hold them."""
        return Matrices(self.colours, self.colours)

    @property
    def all_rows(self) -> Matrices:
        return Matrices(self.colours, self.colours, unitary=True)

    @property
    def without_last_row(self) -> Matrices:
        return Matrices(self.colours, self.colours - 1, unitary=True)

    @property
    def compact(self) -> Matrices:
        """The form that is fastest to work with.

        From SU(4) on, a row costs more to rebuild than to read.
        """
        return self.without_last_row if self.colours <= 3 else self.all_rows

    def working_form(self, reals: int) -> Element[Matrix]:
        """The form in which a working link takes this many reals."""
        forms: list[Element[Matrix]] = [self.all_rows, self.compact]
        forms += [EightReals()] if self.colours == 3 else []
        by_size = {form.reals: form for form in forms}
        if reals not in by_size:
            listed = ", ".join(map(str, by_size))
            raise SettingsError(f"{self} has no `compression={reals}`; choose from {listed}")
        return by_size[reals]


SU3 = SU(3)
COLOURS = range(2, 9)  # beyond, kernels would take minutes to compile


def group_of(colours: int) -> SU:
    """SU(N), for an N that gaugefix supports."""
    if not isinstance(colours, Integral) or colours not in COLOURS:
        raise SettingsError(
            f"SU({colours!r}) is not supported: N must be from {COLOURS[0]} to {COLOURS[-1]}"
        )
    return SU(int(colours))
