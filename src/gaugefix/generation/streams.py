"""Random numbers that belong to a site, whatever the layout, the threads or the ranks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice

Distribution: TypeAlias = Callable[[np.random.Generator, tuple[int, ...]], Array]

# Streams 0 to 3 are for the links of each direction. Annealing takes one for each copy.
START, RELAXATION, ANNEALING = 4, 5, 6


@dataclass(frozen=True)
class Streams:
    """One generator for each sweep, stream and global time slice. Sweep 0 is the start."""

    lattice: Lattice
    seed: int

    def draw(
        self, distribution: Distribution, count: int, sweep: int, stream: int
    ) -> Iterator[Array]:
        """`count` numbers for each local site, as `[count, z, y, x]`, one time slice at a time."""
        times, *space = self.lattice.local_slices
        for time in range(times.start, times.stop):
            key = np.random.SeedSequence(self.seed, spawn_key=(sweep, stream, time))
            generator = np.random.Generator(np.random.PCG64(key))
            yield distribution(generator, (count, *self.lattice.extents[-2::-1]))[:, *space]

    def uniforms(self, count: int, sweep: int, stream: int) -> Iterator[Array]:
        """As `draw`, for uniform numbers in [0, 1) in single precision."""
        return self.draw(
            lambda source, shape: source.random(shape, np.float32), count, sweep, stream
        )
