"""`fft.Plan` and the preconditioner on device arrays, against numpy.fft on the whole field."""

from itertools import combinations, product
from types import SimpleNamespace
from unittest.mock import patch

import cupy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaugefix import InputError, Lattice, SettingsError
from gaugefix.fft import Plan, pipeline
from gaugefix.fft.laplacian import InverseLaplacian
from gaugefix.groups.forms import Algebras
from gaugefix.kernels.cuda import CudaBackend
from gaugefix.kernels.sums import rounded
from gaugefix.lattice.layout import Layout

import ranks
import reference
from stand_ins import foreign

EXTENTS = (2, 5, 4, 7)
LATTICE = Lattice(EXTENTS)
GRIDS = {
    3: [(1, 1, 1, 3), (1, 3, 1, 1), (3, 1, 1, 1)],  # the last leaves a rank with nothing
    4: [(1, 2, 1, 2)],
}


def noise(components, dtype=np.complex128):
    shape = (components, *EXTENTS[::-1], 2)
    return np.random.default_rng(2).normal(size=shape).view(complex)[..., 0].astype(dtype)


def spectrum_of(a):
    return np.fft.fftn(a, axes=(1, 2, 3, 4))


def check(plan):
    whole = noise(plan.components, plan.dtype)
    expected = np.fft.fftn(whole, axes=[4 - "xyzt".index(axis) for axis in plan.axes])
    close = {"rtol": 0, "atol": 1000 * np.finfo(plan.dtype).eps, "strict": True}
    local = whole[:, *plan.lattice.local_slices]
    a = cupy.asarray(local).copy()  # which is still in the stream when the plan starts

    spectrum = plan.forward(a)
    assert_allclose(spectrum.get(), expected[:, *plan.momenta[::-1]], **close)
    assert_array_equal(a.get(), local)
    out = spectrum if plan.shape == plan.spectrum_shape else cupy.empty(plan.shape, plan.dtype)
    assert plan.backward(spectrum, out) is out
    assert_allclose(out.get(), local, **close)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_any_subset_of_axes_agrees_with_numpy(dtype):
    for count in range(5):
        for axes in combinations(range(4), count):
            check(Plan(LATTICE, 2, dtype, axes))


def test_a_lattice_of_two_dimensions():
    values = noise(2)[:, 0, 0]
    spectrum = Plan(Lattice(EXTENTS[:2]), 2).forward(cupy.asarray(values.copy()))
    assert_allclose(spectrum.get(), np.fft.fft2(values), atol=1e-12)


def test_out_may_be_the_input_or_overlap_it_or_have_gaps():
    with patch.object(pipeline, "_DEVICE_BATCH_BYTES", 1):  # so that an overlap would do harm
        plan, values = Plan(LATTICE, 2), noise(4)
        for chosen in (np.s_[:2], np.s_[1:3], np.s_[::2]):
            room = cupy.asarray(values)
            out = room[chosen]
            assert plan.forward(room[:2], out) is out
            assert_allclose(out.get(), spectrum_of(values[:2]), atol=1e-12)


def test_real_and_strided_inputs_are_accepted():
    plan, values = Plan(LATTICE, 2), cupy.asarray(noise(4))
    for a in (values[::2], values[:2].real):
        assert_allclose(plan.forward(a).get(), spectrum_of(a.get()), atol=1e-12)


def test_dlpack_arrays_are_finished_when_the_call_returns():
    plan, values = Plan(LATTICE, 2), noise(2)
    assert_allclose(plan.forward(foreign(cupy.asarray(values))).get(), spectrum_of(values))
    memory = cupy.zeros(plan.shape, plan.dtype)
    out = foreign(memory)
    assert plan.forward(cupy.asarray(values), out) is out
    with cupy.cuda.Stream(non_blocking=True):
        assert_allclose(memory.get(), spectrum_of(values))


def test_one_process_never_waits_for_the_gpu(emulated):
    plan, a = Plan(LATTICE, 2), cupy.asarray(noise(2))
    waits = cupy.cuda.counts["waits"]
    back = plan.backward(plan.forward(a))
    assert cupy.cuda.counts["waits"] == waits
    assert_allclose(back.get(), noise(2))


def test_an_array_on_another_gpu_is_refused(emulated):
    a = cupy.asarray(noise(1))
    a.device = cupy.cuda.Device(1)
    with pytest.raises(InputError, match="lies on GPU 1, and CuPy's current GPU is 0"):
        Plan(LATTICE).forward(a)


def copy_at(site, source, out):
    out[site] = source[site]


def check_preconditioner(lattice, components):
    whole = np.random.default_rng(0).standard_normal((*lattice.extents[::-1], components))
    field, algebras = cupy.asarray(whole[lattice.local_slices].copy()), Algebras(components)
    layout = Layout(lattice, CudaBackend(), slice_axis=1)
    inverse, view = InverseLaplacian(layout, algebras, False), layout.natural(field[None], algebras)
    layout.bind(copy_at, view, inverse.source)()
    product = rounded(lattice.comm.sum(inverse()))
    layout.bind(copy_at, inverse.result, view)()
    expected = reference.precondition(whole, range(2), 2)
    tolerance = 3e-6 * np.abs(expected).max()
    assert_allclose(field.get(), expected[lattice.local_slices], rtol=0, atol=tolerance)
    assert_allclose(product, np.sum(whole * expected), rtol=1e-5)


@pytest.mark.parametrize(
    ("components", "extents"),
    [(15, (4, 8)), (3, (135, 135)), (3, (37, 37)), (3, (83, 83))],
    ids=str,
)
def test_the_preconditioner_for_other_groups_long_lines_and_primes(components, extents):
    check_preconditioner(Lattice(extents), components)


def every_mode(comm):
    for grid in GRIDS[comm.size]:
        lattice = Lattice(EXTENTS, comm, grid)
        for exchange, transposed in product(["ring", "pairwise", "bruck", "native"], [False, True]):
            plan = Plan(lattice, 2, exchange=exchange, transposed=transposed)
            check(plan)
            assert set(plan.exchanges.values()) == {exchange}
        check(Plan(lattice, 1, np.complex64, "yt", "ring", transposed=True))
        with (
            patch.object(pipeline, "_DEVICE_BATCH_BYTES", 1),
            patch.object(
                pipeline.Pipeline, "_fastest_exchange", return_value="shared"
            ),  # on the host
        ):
            for transposed in (False, True):
                plan = Plan(lattice, 6, np.complex64, transposed=transposed)
                check(plan)
                assert set(plan.exchanges.values()) == {"linear"}


def make_mistakes(comm):
    lattice, odd_one = Lattice(EXTENTS, comm, GRIDS[3][0]), comm.rank == 1
    plan = Plan(lattice, axes="t", exchange="pairwise")
    host = noise(1)[:, *lattice.local_slices]
    device = cupy.asarray(host)

    def refuse(**_):
        raise BufferError("it needs a gradient")

    unwilling = SimpleNamespace(__dlpack__=refuse, __dlpack_device__=device.__dlpack_device__)
    for _ in range(2):  # after a call on the host, and after one on the GPU
        for others, odd, message in [
            ([device], [host], "on the GPU on rank 0 and on the host on rank 1"),
            ([host], [device], "on the host on rank 0 and on the GPU on rank 1"),
            ([device], [device, host], "on rank 1 lies on the GPU, and out on the host"),
            ([host], [host, device], "on rank 1 lies on the host, and out on the GPU"),
            ([device], [device[0]], "on rank 1 must have shape"),
            ([device], [[device]], "on rank 1 is not an array"),
            ([device], [unwilling], "on rank 1 cannot be shared through DLPack"),
        ]:
            with pytest.raises(InputError, match=message):
                plan.forward(*(odd if odd_one else others))
        check(plan)
    expected = np.fft.fft(noise(1), axis=1)[:, *lattice.local_slices]
    assert_allclose(plan.forward(host), expected, atol=1e-12)
    with pytest.raises(SettingsError, match=r"'shared' cannot be used.*on a GPU"):
        Plan(lattice, exchange="shared").forward(device)


def pins_memory(comm):
    plan = Plan(Lattice(EXTENTS, comm, GRIDS[comm.size][0]), exchange="pairwise")
    allocate = cupy.cuda.PinnedMemory
    with patch.object(cupy.cuda, "PinnedMemory", wraps=allocate) as pinning:
        check(plan)
    return pinning.called


def on_ranks(comm):
    every_mode(comm)
    if comm.size == 3:
        make_mistakes(comm)
    else:
        check_preconditioner(Lattice((2, 135), comm, (2, 2)), 3)
    return pins_memory(comm)


@pytest.mark.parametrize("count", GRIDS)
def test_ranks_agree_with_numpy_through_pinned_memory(count):
    assert all(ranks.run(count, on_ranks, env={"GAUGEFIX_CUDA_AWARE_MPI": "0"}))


def test_ranks_agree_with_numpy_over_cuda_aware_mpi(emulated):
    assert not any(ranks.run(3, on_ranks, env={"GAUGEFIX_CUDA_AWARE_MPI": "1"}))
