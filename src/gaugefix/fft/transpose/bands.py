"""An in-place transpose in two passes over memory, for ranks that all have equal shares.

A band is a few of a rank's rows. With equal shares, what arrives for a band is as large as what
leaves it, so each band is transposed into the scratch and exchanged while it is in cache:

    [band][row][partner][column]  to  [band][partner][column][row]

A band's rows now lie together as a tile, and one pass along the cycles of the tiles leaves

    [column][partner][band][row]
"""

from gaugefix.comm.communicator import Communicator
from gaugefix.fft.transpose import host, local, rounds
from gaugefix.fft.transpose.tournament import Tournament
from gaugefix.kernels.fields import Array


def band_height(rows: int, columns: int, ranks: int, entry: int) -> int | None:
    """The rows in a band, or None if the matrix does not suit this algorithm.

    A band must make long tiles and long messages, divide a rank's rows, and fit in a block.
    """
    if rows % ranks or columns % ranks:
        return None
    height, width = rows // ranks, columns // ranks
    wanted = max(1, local.TILE // entry, rounds.PIECE // (width * entry))
    heights = range(min(wanted, height // ranks), wanted // 4, -1)
    return next((n for n in heights if height % n == 0), None)


class Bands:
    """Transposes bytes on the host, `height` rows of each rank at a time. Collective."""

    def __init__(self, comm: Communicator, height: int, columns: int, entry: int) -> None:
        self._shape, self._ranks = (height, columns, entry), comm.size
        self._exchange = rounds.BlockExchange(
            comm, Tournament(height * comm.size, columns, comm.size), entry
        )
        self.scratch_size = height * columns * entry

    def transpose(self, data: Array, scratch: Array) -> None:
        height, columns, entry = self._shape
        for band in data.reshape(-1, self.scratch_size):
            if height == 1:  # one row is its own transpose
                self._exchange.packed(band, band, scratch)
            else:
                turned = band.reshape(self._shape).swapaxes(0, 1)
                local.copy(scratch.reshape(turned.shape), turned)
                self._exchange.packed(scratch, band, scratch)
        tiles = data.reshape(-1, self._ranks, columns // self._ranks, height * entry)
        host.transpose_tiles(tiles, scratch)
