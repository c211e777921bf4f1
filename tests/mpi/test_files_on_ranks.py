"""Every grid of ranks reads and writes the very bytes that one process does."""

import errno
import math
import os
import tracemalloc
from itertools import product
from unittest import mock

import pytest
from formats.plain_formats import bridge_file, random_su, random_su3, save
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix as gf
from gaugefix import FormatError, Lattice, formats
from gaugefix.formats import sites
from gaugefix.formats.kinds import bridge

import ranks

EXTENTS = (5, 3, 4, 7)
GRIDS = {
    4: [(4, 1, 1, 1), (1, 4, 1, 1), (1, 1, 4, 1), (1, 1, 1, 4), (2, 2, 1, 1), (2, 1, 2, 1)],
    3: [(3, 1, 1, 1), (1, 1, 3, 1), (1, 1, 1, 3)],
}
FORMS = [("nersc", 64, 3), ("nersc", 32, 2), ("ildg", 64, 3), ("scidac", 32, 3), ("milc", 32, 3)]
OTHERS = [(2, (3, 5), ("nersc", 64, 1)), (4, (5, 3, 2), ("scidac", 64, 4))]


def part(links, lattice):
    return links[:, *lattice.local_slices]


def round_trips(comm, folder):
    links = random_su3(EXTENTS)
    reversed_ranks = comm.Split(0, -comm.rank)
    cases = product(GRIDS[comm.size], FORMS, [(comm, 4 << 20), (reversed_ranks, 6000)])
    for grid, form, (members, chunk) in cases:
        lattice, serial = Lattice(EXTENTS, members, grid), folder / str(form)
        with mock.patch.object(sites, "PARALLEL_CHUNK_BYTES", chunk):
            save(folder / "out", part(links, lattice), *form, lattice=lattice, overwrite=True)
            mine, checksum = formats.read(formats.describe(serial, None, lattice.comm), lattice)
        assert (folder / "out").read_bytes() == serial.read_bytes(), (grid, form)
        assert checksum == "ok"
        assert_array_equal(mine, part(formats.read(formats.describe(serial))[0], lattice))
    other_groups_and_dimensions(comm, folder / "others")


def other_groups_and_dimensions(comm, folder):
    sites.PARALLEL_CHUNK_BYTES, bridge._BLOCK_BYTES = 1500, 1000
    for number, (n, extents, form) in enumerate(OTHERS):
        links = random_su(n, extents)
        grids = product(range(1, comm.size + 1), repeat=len(extents))
        for grid in (grid for grid in grids if math.prod(grid) == comm.size):
            lattice, serial = Lattice(extents, comm, grid), folder / str(number)
            save(folder / "out", part(links, lattice), *form, lattice=lattice, overwrite=True)
            assert (folder / "out").read_bytes() == serial.read_bytes(), (grid, form)
            for path in (serial, folder / f"{number}.txt"):
                mine, _ = formats.read(formats.describe(path, extents, lattice.comm), lattice)
                assert_allclose(mine, part(links, lattice), rtol=0, atol=1e-14)


@pytest.mark.parametrize("count", GRIDS)
def test_files_do_not_depend_on_the_grid_or_the_order_of_ranks(tmp_path, count):
    for form in FORMS:
        save(tmp_path / str(form), random_su3(EXTENTS), *form)
    (others := tmp_path / "others").mkdir()
    for number, (n, extents, form) in enumerate(OTHERS):
        save(others / str(number), random_su(n, extents), *form)
        (others / f"{number}.txt").write_bytes(bridge_file(random_su(n, extents)))
    ranks.run(count, round_trips, tmp_path)
    assert len(os.listdir(tmp_path)) == len(FORMS) + 2


def traffic(comm, folder):
    """For each grid: this rank's writes, reads, and peak bytes while reading."""
    found = []
    for grid in [(1, 1, 1, 4), (2, 2, 1, 1)]:
        lattice = Lattice((16, 16, 16, 32), comm, grid)
        path, links = folder / str(grid), random_su3((1, 1, 1, 1))
        for axis, extent in enumerate(lattice.local_shape, 1):
            links = links.repeat(extent, axis)
        with mock.patch("os.pwrite", wraps=os.pwrite) as pwrite:
            save(path, links, "ildg", 64, lattice=lattice)
        description = formats.describe(path, None, lattice.comm)
        tracemalloc.start()
        with mock.patch("os.preadv", wraps=os.preadv) as pread:
            formats.read(description, lattice)
        found.append((pwrite.call_count, pread.call_count, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    return found


def test_each_rank_moves_its_share_in_few_large_calls(tmp_path):
    share = 576 * 16**3 * 32 / 4  # 19 MB
    for found in ranks.run(4, traffic, tmp_path):
        for writes, reads, peak in found:
            assert 4 <= reads <= 5
            assert reads <= writes <= reads + 2  # the header and the trailer
            assert peak < share + 6 * sites.PARALLEL_CHUNK_BYTES


def faults(comm, folder):
    lattice = Lattice(EXTENTS, comm, (3, 1, 1, 1))
    links, path = part(random_su3(EXTENTS), lattice), folder / "field"

    def on_one_rank(call, rank, **effect):
        return mock.patch.object(
            os, call, **(effect if comm.rank == rank else {"wraps": getattr(os, call)})
        )

    sites.PARALLEL_CHUNK_BYTES = 6000  # the fault comes with rounds still to go
    older = path.read_bytes()
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    for call, rank in [("pwrite", 0), ("pwrite", 2), ("fsync", 1), ("replace", 0)]:
        with (
            on_one_rank(call, rank, side_effect=full),
            pytest.raises(OSError, match="No space") as e,
        ):
            save(path, links, "ildg", lattice=lattice, overwrite=True)
        assert e.value.filename == str(path)
        assert os.listdir(folder) == ["field"]
        assert path.read_bytes() == older
    with pytest.raises(FileExistsError):
        save(path, links, "ildg", 64, lattice=lattice)
    with pytest.raises(FileNotFoundError):
        formats.describe(folder / "missing", None, lattice.comm)
    with pytest.raises(gf.SettingsError, match="`extents` must be integers"):
        formats.describe(path, 4 if comm.rank == 1 else EXTENTS, lattice.comm)
    with pytest.raises(gf.SettingsError, match="`metadata` must be"):
        gf.GaugeField(links, lattice=lattice, metadata={"A": "b"} if comm.rank == 0 else None)
    description = formats.describe(path, None, lattice.comm)
    with on_one_rank("preadv", 1, return_value=0), pytest.raises(FormatError, match="truncated"):
        formats.read(description, lattice)

    os.chdir(folder if comm.rank == 0 else folder.parent)  # as with a disk on each node
    with pytest.raises(OSError, match="Rank 1 does not share this folder"):
        save("new", links, "ildg", lattice=lattice)
    if comm.rank == 0:
        path.write_bytes(older[:-1] + bytes([older[-1] ^ 1]))
    comm.Barrier()
    assert formats.read(description, lattice)[1] == "mismatch"


def test_a_fault_on_one_rank_is_raised_on_all(tmp_path):
    save(tmp_path / "field", random_su3(EXTENTS), "nersc")
    ranks.run(3, faults, tmp_path)
    assert os.listdir(tmp_path) == ["field"]
