"""The distributed FFT under mpiexec, against numpy.fft on the whole field."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gaugefix
from gaugefix import InputError, Lattice, SettingsError
from gaugefix.comm.collectives.alltoall import EXCHANGES
from gaugefix.fft import Plan, pipeline
from gaugefix.fft.laplacian import InverseLaplacian
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.cpu import CpuBackend
from gaugefix.lattice.layout import Layout

import ranks
import reference

ODD = (3, 5, 3, 7)
GRIDS = {
    1: [(1, 1, 1, 1)],
    2: [(1, 1, 1, 2), (2, 1, 1, 1)],
    3: [(1, 3, 1, 1)],
    4: [(1, 1, 2, 2), (4, 1, 1, 1)],  # the second leaves a rank with nothing
    5: [(1, 1, 1, 5)],
    6: [(2, 1, 1, 3)],
    7: [(1, 7, 1, 1)],
    8: [(2, 2, 2, 1), (1, 1, 4, 2)],  # the second has a whole row with nothing
}


def noise(extents, components, dtype=np.complex128):
    shape = (components, *extents[::-1], 2)
    return np.random.default_rng(2).normal(size=shape).view(complex)[..., 0].astype(dtype)


def check(plan):
    """Forward, backward in place if the shapes allow, and the balance of lines."""
    lattice = plan.lattice
    whole = noise(lattice.extents, plan.components, plan.dtype)
    expected = np.fft.fftn(whole, axes=[-1 - lattice.axis_names.index(axis) for axis in plan.axes])
    tolerance = 1000 * np.finfo(plan.dtype).eps
    local = whole[:, *lattice.local_slices]
    a = local.copy()

    spectrum = plan.forward(a)
    assert spectrum.shape == plan.spectrum_shape
    assert_array_equal(a, local)
    assert_allclose(spectrum, expected[:, *plan.momenta[::-1]], rtol=0, atol=tolerance)
    assert sum(lattice.comm.gather_all(spectrum.size)) == whole.size
    if not plan.transposed:
        assert_allclose(spectrum, expected[:, *lattice.local_slices], rtol=0, atol=tolerance)
    back = plan.backward(spectrum, spectrum if plan.shape == plan.spectrum_shape else None)
    assert_allclose(back, local, rtol=0, atol=tolerance)

    for axis, count in plan.line_counts.items():
        mu = lattice.axis_names.index(axis)
        counts = lattice.row(mu).gather_all(count)
        assert sum(counts) == plan.components * np.prod(np.delete(lattice.local_extents, mu))
        assert max(counts) - min(counts) <= (plan.components if plan.transposed else 1)


def every_exchange(comm):
    for grid in GRIDS[comm.size]:
        lattice = Lattice(ODD, comm, grid)
        for exchange in EXCHANGES:
            check(Plan(lattice, 2, exchange=exchange))
            check(Plan(lattice, 3, exchange=exchange, transposed=True))
        plan = Plan(lattice, 12)
        check(plan)
    return plan.exchanges


@pytest.mark.parametrize("count", GRIDS)
def test_every_exchange_agrees_with_numpy(count):
    first, *others = ranks.run(count, every_exchange)
    assert all(chosen == first for chosen in others)
    assert set(first.values()) <= set(EXCHANGES)


def variations(comm):
    lattice = Lattice(ODD, comm, (1, 2, 1, 2))
    for exchange in ("ring", "bruck", "native", "auto"):
        check(Plan(lattice, 2, np.complex64, exchange=exchange))
    for exchange in ("pairwise", "shared"):
        for transposed in (False, True):
            options = {"exchange": exchange, "transposed": transposed}
            check(Plan(lattice, 2, np.complex64, **options))
            for axes in ("t", "x", "xyz", "yt", ""):
                check(Plan(lattice, 2, axes=axes, **options))
            check(Plan(Lattice((3, 1, 3, 67), comm, (1, 1, 1, 4)), 2, **options))
            check(Plan(Lattice((1, 1, 1, 3), comm, (1, 1, 1, 4)), **options))
            check(Plan(Lattice((3, 5, 7), comm, (1, 2, 2)), 2, **options))
            check(Plan(Lattice((8, 8), comm, (1, 4)), 2, **options))
            check(Plan(Lattice((8, 8), comm, (4, 1)), 2, **options))  # transposed, in one shape
    pipeline._BATCH_BYTES = 1
    for exchange in ("pairwise", "shared"):
        for components in (3, 4):
            check(Plan(lattice, components, exchange=exchange))
            check(Plan(lattice, components, exchange=exchange, transposed=True))


def test_precisions_subsets_of_axes_dimensions_long_lines_and_batches():
    ranks.run(4, variations)


def convolve(comm):
    lattice = Lattice(ODD, comm, (1, 1, 1, 3))
    plan = Plan(lattice, 2, transposed=True)
    whole = noise(ODD, 2)
    spectrum = plan.forward(whole[:, *lattice.local_slices])
    spectrum *= sum(4 * np.sin(np.pi * k / n) ** 2 for k, n in zip(plan.momenta, ODD, strict=True))
    stencil = sum(2 * whole - np.roll(whole, 1, n) - np.roll(whole, -1, n) for n in range(1, 5))
    assert_allclose(plan.backward(spectrum), stencil[:, *lattice.local_slices], atol=1e-12)
    assert plan.seconds["t"]["all-to-all"] > 0 == plan.seconds["t"]["pack"]


def test_a_transposed_spectrum_times_p_squared_is_the_laplacian():
    ranks.run(3, convolve)


def copy_at(site, source, out):
    out[site] = source[site]


def check_preconditioner(lattice, backend, components, per_slice):
    dimensions, algebras = len(lattice.extents), Algebras(components)
    whole = np.random.default_rng(0).standard_normal((*lattice.extents[::-1], components))
    layout, field = Layout(lattice, backend, dimensions - 1), whole[lattice.local_slices].copy()
    inverse, view = (
        InverseLaplacian(layout, algebras, per_slice),
        layout.natural(field[None], algebras),
    )
    layout.bind(copy_at, view, inverse.source)()
    product = layout.total(inverse())
    layout.bind(copy_at, inverse.result, view)()
    expected = reference.precondition(whole, range(dimensions - per_slice), dimensions)
    tolerance = 3e-6 * np.abs(expected).max()
    assert_allclose(field, expected[lattice.local_slices], rtol=0, atol=tolerance)
    assert_allclose(product, np.sum(whole * expected), rtol=1e-5)


def precondition(comm):
    for components, extents, grid, exchange in [
        (3, (5, 3, 4), (2, 1, 2), "shared"),
        (15, (4, 8), (2, 2), "pairwise"),
        (3, (270, 270), (2, 2), "pairwise"),  # rows and columns, and copies in parts
        (3, (67, 37), (2, 2), "shared"),  # the recursion, and Rader's method
        (3, (1, 135), (1, 4), "pairwise"),  # fewer lines than ranks
    ]:
        backend = CpuBackend(1)
        backend.meter.pinned = {f"exchange along {axis}": exchange for axis in "xyt"}
        for per_slice in (False, True):
            check_preconditioner(Lattice(extents, comm, grid), backend, components, per_slice)


def test_the_preconditioner_for_other_groups_dimensions_and_long_lines():
    ranks.run(4, precondition)


def mistakes(comm):
    lattice = Lattice(ODD, comm, (1, 1, 2, 2))
    with pytest.raises(SettingsError, match="components is 1 on rank 0 and 2 on rank 1"):
        Plan(lattice, 1 + comm.rank)
    with pytest.raises(SettingsError, match="unknown exchange 'post'"):
        Plan(lattice, exchange="post" if comm.rank == 2 else "ring")
    plan = Plan(lattice, exchange="ring")
    with pytest.raises(InputError, match="on rank 3 must have shape"):
        plan.forward(np.zeros(3 if comm.rank == 3 else plan.shape))
    check(plan)
    if lattice.comm.node.size < comm.size:
        with pytest.raises(SettingsError, match="'shared' cannot be used"):
            Plan(lattice, exchange="shared")
        check(Plan(lattice))
    pin_an_exchange_that_only_some_rows_can_use(comm)


def pin_an_exchange_that_only_some_rows_can_use(comm):
    """Ranks 0 and 1 share a node, and the other row along x does not."""
    links = gaugefix.generate((4, 4), "random", colours=2, comm=comm, ranks=(2, 2))
    expected = gaugefix.fix(links, "landau", threads=1).links.to_numpy()
    result = gaugefix.fix(links, "landau", threads=1, choices={"exchange along x": "shared"})
    assert result.choices["exchange along x"] == "shared"
    assert ("rank 2: exchange along x" in result.choices) == ranks.IS_MPICH
    assert_array_equal(result.links.to_numpy(), expected)


def test_one_rank_s_mistake_is_raised_on_all():
    # MPICH fakes three nodes, on which only some rows can share memory.
    ranks.run(4, mistakes, env={"MPIR_CVAR_NUM_CLIQUES": "3", "MPIR_CVAR_CLIQUES_BY_BLOCK": "1"})


def in_opposite_directions(comm):
    plan = Plan(Lattice((4, 4, 2, 2), comm), exchange="pairwise")
    with pytest.raises(SettingsError) as caught:
        (plan.forward if comm.rank else plan.backward)(np.ones(plan.shape))
    return str(caught.value)


def test_ranks_that_disagree_on_the_direction_are_told():
    for message in ranks.run(2, in_opposite_directions):
        assert "direction is 'backward' on rank 0 and 'forward' on rank 1" in message
