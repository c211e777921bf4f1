"""Stand-ins for the objects of PyQUDA, GPT and other libraries, with only what a caller uses.

`pyquda_on` gives PyQUDA's own classes instead where `pyquda_comm` can be imported. That starts MPI,
so it is only for tests that run on ranks.
"""

import importlib
import importlib.util
import math
import sys
from types import SimpleNamespace

import numpy as np


def foreign(array):
    """Another library's array, which offers only DLPack."""
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def _place(rank, grid, grid_map):
    order = "F" if grid_map == "x_fastest" else "C"
    return [int(x) for x in np.unravel_index(rank, grid, order=order)]


class LatticeInfo:
    comm, grid, grid_map = None, (1, 1, 1, 1), "default"

    def __init__(self, latt_size, t_boundary=1, anisotropy=1.0, Ns=4, Nc=3):
        self.Nd, self.Ns, self.Nc = len(latt_size), Ns, Nc
        self.t_boundary, self.anisotropy = t_boundary, anisotropy
        self.mpi_comm, self.mpi_size = self.comm, math.prod(self.grid)
        self.mpi_rank = self.comm.rank if self.comm else 0
        self.global_size, self.grid_size = list(latt_size), list(self.grid)
        self.grid_coord = _place(self.mpi_rank, self.grid, self.grid_map)
        self.size = [n // ranks for n, ranks in zip(latt_size, self.grid, strict=False)]
        parities = np.indices(self.size[::-1]).sum(axis=0).ravel() % 2
        self._sites = np.argsort(parities, kind="stable")

    def evenodd(self, data, multi):
        """From `[(L5,) t, z, y, x, ...]`."""
        before, after = data.shape[:multi], data.shape[multi + self.Nd :]
        listed = data.reshape(*before, -1, *after).take(self._sites, axis=int(multi))
        return listed.reshape(*before, 2, *self.size[:0:-1], self.size[0] // 2, *after)

    def lexico(self, data, multi):
        before, after = data.shape[:multi], data.shape[multi + self.Nd + 1 :]
        listed = data.reshape(*before, -1, *after).take(np.argsort(self._sites), axis=int(multi))
        return listed.reshape(*before, *self.size[::-1], *after)


class FullField:
    L5, indices = 0, ""  # s for spin, and c for colour

    def __init__(self, latt_info, value=None):
        self.latt_info, size = latt_info, latt_info.size
        inner = [latt_info.Ns if index == "s" else latt_info.Nc for index in self.indices]
        shape = (*[self.L5] * (self.L5 > 0), 2, *size[:0:-1], size[0] // 2, *inner)
        self._data = np.zeros(shape, complex) if value is None else value.reshape(shape)

    @property
    def data(self):
        return self._data

    def getHost(self):
        return self.data.copy() if isinstance(self.data, np.ndarray) else self.data.get()

    def lexico(self):
        return self.latt_info.lexico(self.getHost(), self.L5 > 0)

    def copy(self):
        return type(self)(self.latt_info, *[self.L5] * (self.L5 > 0), self.data.copy())


class MultiField(FullField):
    def __init__(self, latt_info, L5, value=None):
        self.L5 = L5
        super().__init__(latt_info, value)


class LatticeLink(FullField):
    indices = "cc"


class LatticeRotation(MultiField, LatticeLink):
    def __init__(self, latt_info, value=None):
        super().__init__(latt_info, 1, value)


class LatticeGauge(MultiField, LatticeLink):
    def setAntiPeriodicT(self):
        if self.latt_info.grid_coord[3] + 1 == self.latt_info.grid_size[3]:
            self.data[3, :, -1] = -self.data[3, :, -1]

    def setAnisotropy(self, anisotropy):
        self.data[:3] = self.data[:3] / anisotropy


class LatticeFermion(FullField):
    indices = "sc"


class MultiLatticeFermion(MultiField, LatticeFermion):
    pass


class LatticePropagator(FullField):
    indices = "sscc"


class LatticeStaggeredFermion(FullField):
    indices = "c"


class MultiLatticeStaggeredFermion(MultiField, LatticeStaggeredFermion):
    pass


class LatticeStaggeredPropagator(FullField):
    indices = "cc"


def pyquda_on(comm, grid, grid_map="default"):
    """The classes of `pyquda_comm.field`, on this grid of all ranks."""
    if importlib.util.find_spec("pyquda_comm") is None:
        LatticeInfo.comm, LatticeInfo.grid, LatticeInfo.grid_map = comm, grid, grid_map
        return sys.modules[__name__]
    real = importlib.import_module("pyquda_comm")
    real._GRID_SIZE = None  # PyQUDA sets its grid only once, and keeps tables for it
    fields = importlib.import_module("pyquda_comm.field")
    fields._latt_even_odd.clear()
    fields._latt_coord.clear()
    real.initGrid(grid_map, list(grid))
    return fields


def part_of(whole, info, multi=False):
    """This rank's even-odd part of `[(L5,) t, z, y, x, ...]`."""
    box = [slice(n * k, n * (k + 1)) for n, k in zip(info.size, info.grid_coord, strict=True)]
    return info.evenodd(whole[(*[slice(None)] * multi, *box[::-1])], multi)


def gauge_of(links, classes=None, **options):
    """This rank's `LatticeGauge` of whole links. The options are `LatticeInfo`'s."""
    classes = classes or sys.modules[__name__]
    info = classes.LatticeInfo(list(links.shape[4:0:-1]), Nc=links.shape[-1], **options)
    return classes.LatticeGauge(info, 4, part_of(links, info, True))


class GptGrid:
    def __init__(self, fdimensions, dtype=np.complex128, mpi=None, processor=0):
        self.fdimensions, self.nd = list(fdimensions), len(fdimensions)
        self.precision, self.cb = SimpleNamespace(complex_dtype=dtype), SimpleNamespace(n=1)
        self.mpi = list(mpi or [1] * self.nd)
        self.processor, self.Nprocessors = processor, math.prod(self.mpi)
        self.processor_coor = _place(processor, self.mpi, "default")
        self.ldimensions = [n // ranks for n, ranks in zip(fdimensions, self.mpi, strict=True)]


class GptLattice:
    """Its numbers can only be copied out or in: those of this rank's sites, with x fastest."""

    def __init__(self, grid, otype):
        self.grid, self.otype = grid, otype
        shape = (math.prod(grid.ldimensions), *otype.shape)
        self._values = np.full(shape, np.nan, grid.precision.complex_dtype)

    def __getitem__(self, key):
        assert key == slice(None)
        return self._values.copy()

    def __setitem__(self, key, value):
        assert key == slice(None)
        assert (value.dtype, value.shape) == (self._values.dtype, self._values.shape)
        assert value.flags.c_contiguous  # GPT takes the bytes as they lie
        self._values[:] = value


def gpt_links_of(links, grid=None):
    """This rank's list of lattices, from whole links."""
    grid = grid or GptGrid(links.shape[-3:0:-1], links.dtype.type)
    along = zip(grid.ldimensions, grid.processor_coor, strict=True)
    box = tuple(slice(n * k, n * (k + 1)) for n, k in along)[::-1]
    lattices = [GptLattice(grid, SimpleNamespace(shape=links.shape[-2:])) for _ in links]
    for lattice, u in zip(lattices, links, strict=True):
        lattice[:] = np.ascontiguousarray(u[box]).reshape(-1, *links.shape[-2:])
    return lattices
