"""What the busiest rank of a grid holds, and what it sends in an iteration of L-BFGS."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

from gaugefix.conditions.choosing import condition_named
from gaugefix.conditions.condition import Condition
from gaugefix.errors import SettingsError
from gaugefix.fft.laplacian import padded_width
from gaugefix.fft.real_axis import RealAxis
from gaugefix.groups.su import SU, group_of
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.kernels.sums import WORDS
from gaugefix.lattice.blocks import lane_pieces
from gaugefix.lattice.geometry import axis_names, dotted
from gaugefix.lattice.grid import Traffic
from gaugefix.solver.methods.lbfgs.control import TOTALS
from gaugefix.solver.preconditioners import laplacian_preconditioner
from gaugefix.solver.stages import g_bytes_at_first

_SUM_BYTES = 8 * WORDS * TOTALS  # for each system
_LANES = 8


@dataclass(frozen=True)
class Split:
    """An SU(`colours`) lattice on a grid of ranks, with time last. Sizes are the largest part's.

    With no `preconditioner`, it takes the one that a fixing would.
    """

    extents: tuple[int, ...]
    ranks: tuple[int, ...]
    gauge: str = "landau"
    colours: int = 3
    preconditioner: str | None = None

    def __post_init__(self) -> None:
        if len(self.ranks) != len(self.extents):
            raise SettingsError(
                f"`ranks` {dotted(self.ranks)} has {len(self.ranks)} axes, "
                f"and the lattice {dotted(self.extents)} has {len(self.extents)}"
            )
        kind = laplacian_preconditioner(self.preconditioner, self.condition, self.extents)
        object.__setattr__(self, "preconditioner", kind.name)

    @property
    def group(self) -> SU:
        return group_of(self.colours)

    @cached_property
    def condition(self) -> Condition:
        return condition_named(self.gauge, self.group, axis_names(len(self.extents)))

    @cached_property
    def traffic(self) -> Traffic:
        kind = laplacian_preconditioner(self.preconditioner, self.condition, self.extents)
        return kind.traffic(self.condition, self.extents)

    @cached_property
    def g_bytes(self) -> int:
        """Of g on one site, as halos carry it in the first stage, which has most iterations."""
        return g_bytes_at_first(self.group, math.prod(self.extents))

    @cached_property
    def spectrum_bytes(self) -> int:
        """Of one site of the field that is Fourier transformed."""
        return 4 * padded_width(self.group.generators)

    @property
    def streamed_bytes(self) -> int:
        """What the gradient and the step read and write for a site: links, g, r, z and history."""
        # The history is two fields of 2-byte reals, and is passed over three times.
        history = 3 * 2 * 2 * self.group.generators
        return (len(self.directions) + 3) * self.g_bytes + 2 * self.spectrum_bytes + history

    @cached_property
    def local(self) -> tuple[int, ...]:
        return tuple(-(-n // ranks) for n, ranks in zip(self.extents, self.ranks, strict=True))

    @cached_property
    def owners(self) -> tuple[int, ...]:
        """The ranks along each axis that have planes."""
        return tuple(map(min, self.extents, self.ranks))

    @cached_property
    def sites(self) -> int:
        return math.prod(self.local)

    @property
    def directions(self) -> tuple[int, ...]:
        return self.condition.directions

    @cached_property
    def shared(self) -> list[int]:
        """The axes along which an iteration sends messages."""
        return [mu for mu in self.directions if self.owners[mu] > 1]

    @property
    def padded_sites(self) -> int:
        """Sites and idle lanes of the slowest rank. Odd extents in space can idle lanes."""
        along_space = zip(self.extents[:-1], self.ranks[:-1], strict=True)
        spaces = product(*({extent // ranks, -(-extent // ranks)} for extent, ranks in along_space))
        parts = [(*space, self.local[-1]) for space in spaces]
        return _LANES * max(math.prod(x) // math.prod(self._pieces(x).values()) for x in parts)

    def face(self, mu: int) -> int:
        return self.sites // self.local[mu]

    def halo_sites(self, mu: int) -> int:
        """Each piece of an axis that is cut into lanes has a halo at both of its ends."""
        return 2 * self.face(mu) * self._pieces(self.local)[mu]

    def block_bytes(self, mu: int) -> int:
        """What one rank sends to one other, to redistribute the lines along mu."""
        return -(-self.face(mu) // self.owners[mu]) * self.local[mu] * self.spectrum_bytes

    def alltoalls(self, mu: int) -> int:
        """The all-to-alls along mu in an iteration.

        Each of the two transforms takes two, except on the axis that does both in one trip.
        """
        last = max(reversed(self.directions), key=lambda nu: _difficulty(self.extents[nu]))
        return 2 if mu == last else 4

    @property
    def team(self) -> int:
        """The ranks that add up their sums."""
        return math.prod(self.owners[mu] for mu in self.directions)

    @property
    def fft_bytes(self) -> int:
        """For a transform of this whole lattice."""
        return sum(
            self.alltoalls(mu) * (self.owners[mu] - 1) * self.block_bytes(mu) for mu in self.shared
        )

    @property
    def sum_bytes(self) -> int:
        systems = self.local[-1] if self.condition.per_slice else 1
        return _SUM_BYTES * systems if self.team > 1 else 0

    def _pieces(self, part: tuple[int, ...]) -> dict[int, int]:
        split = [mu for mu, owners in enumerate(self.owners) if owners > 1]
        return lane_pieces(part, range(len(part))[::-1], split, _LANES)


@cache
def _difficulty(length: int) -> int:
    return RealAxis(CpuBackend(1), length).difficulty
