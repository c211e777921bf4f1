"""`fft.Transpose` on device arrays, against NumPy on the whole matrix."""

from itertools import product
from unittest.mock import patch

import cupy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaugefix import ResourceError, SettingsError
from gaugefix.fft import Transpose
from gaugefix.fft.transpose import local, rounds

import ranks
from stand_ins import foreign

LAYOUTS = [
    {"transposed_input": before, "transposed_output": after}
    for before, after in product([False, True], repeat=2)
]
MODES = {
    "in place": lambda plan, buffer, out: plan.in_place(buffer),
    "preserve": lambda plan, buffer, out: plan(buffer, out),
    "overwrite": lambda plan, buffer, out: plan(buffer, out, overwrite_input=True),
    "preserve, no out": lambda plan, buffer, out: plan(buffer),
    "overwrite, no out": lambda plan, buffer, out: plan(buffer, overwrite_input=True),
}


def check_every_mode(comm, rows, columns, vector, dtype):
    matrix = np.random.default_rng(1).integers(1, 250, (rows, columns, vector)).astype(dtype)
    for layout in LAYOUTS:
        plan = Transpose(comm, rows, columns, vector=vector, dtype=dtype, **layout)
        mine, expected = matrix[plan.local_rows], matrix[:, plan.local_columns]
        mine = mine.swapaxes(0, 1) if plan.transposed_input else mine
        expected = expected if plan.transposed_output else expected.swapaxes(0, 1)
        for mode, run in MODES.items():
            case = f"{rows}×{columns}×{vector}, {mode}, {layout}"
            room = cupy.zeros((2, plan.buffer_size + 2), dtype)
            buffer, out = room[0, 1:], room[1, 1:]  # aligned to an element, and no further
            plan.input(buffer)[...] = cupy.asarray(mine)
            assert_array_equal(run(plan, buffer, out).get(), expected, case, strict=True)
            assert not room.get()[:, [0, -1]].any(), case
            if mode.startswith("preserve"):
                assert_array_equal(plan.input(buffer).get(), mine, case)


def compare_with_numpy(comm):
    # Equal blocks, short last blocks in either direction, then empty ranks.
    check_every_mode(comm, 6, 9, 2, np.complex128)
    check_every_mode(comm, 7, 12, 1, np.complex64)
    check_every_mode(comm, 12, 8, 70, np.float32)
    check_every_mode(comm, 2, 4, 3, np.int16)
    with (  # a scratch of one block, and blocks in several pieces
        patch.object(local, "BATCH", 1),
        patch.object(rounds, "DEVICE_PIECE", 50),
    ):
        check_every_mode(comm, 14, 23, 1, np.float64)
        check_every_mode(comm, 23, 14, 3, np.uint8)
        check_every_mode(comm, 5, 7, 1, np.uint8)


def test_one_process_agrees_with_numpy():
    compare_with_numpy(None)


@pytest.mark.parametrize("mode", ["in place", "preserve", "overwrite"])
def test_dlpack_arrays_are_finished_when_the_call_returns(mode):
    plan, matrix = Transpose(None, 3, 5, dtype=float), np.arange(15.0).reshape(3, 5, 1)
    buffer, out = plan.empty(device="cuda"), plan.empty(device="cuda")
    plan.input(foreign(buffer))[...] = cupy.asarray(matrix)
    result = MODES[mode](plan, foreign(buffer), foreign(out))
    assert result.data.ptr == (buffer if mode == "in place" else out).data.ptr
    with cupy.cuda.Stream(non_blocking=True):
        assert_array_equal(result.get(), matrix.swapaxes(0, 1))


def test_one_plan_serves_the_host_and_the_gpu_in_turn():
    plan, matrix = Transpose(None, 3, 5, dtype=float), np.arange(15.0).reshape(3, 5)
    for module in (np, cupy, np):
        result = plan.in_place(module.asarray(matrix.flatten()))
        assert_array_equal(result if module is np else result.get(), matrix.T[..., None])
    with pytest.raises(SettingsError, match="device must be cpu or cuda"):
        plan.empty(device="tpu")


def test_rearranging_in_place_takes_few_launches(emulated):
    matrix = np.arange(601.0 * 200).reshape(601, 200)
    data = cupy.asarray(matrix).reshape(-1).view(np.uint8)
    stream = cupy.cuda.get_current_stream()
    with patch.object(stream, "queue", wraps=stream.queue) as launches:
        local.transpose(data, 601, 200, 8, cupy.empty(data.size // 3, np.uint8))
    assert launches.call_count < 40  # following the cycles would take 600
    assert_array_equal(data.view(float).get(), matrix.T.ravel())


def test_tiles_that_outnumber_the_bytes_of_the_scratch_still_find_their_places():
    matrix = np.arange(7 * 5 * 2, dtype=np.uint8).reshape(7, 5, 2)
    data = cupy.asarray(matrix.flatten())
    local.transpose(data, 7, 5, 2, cupy.empty(4, np.uint8))
    assert_array_equal(data.get(), matrix.swapaxes(0, 1).ravel())


def make_mistakes(comm):
    plan, odd_one = Transpose(comm, 4, 5, dtype=float), comm.rank == 1
    host, device = plan.empty(), plan.empty(device="cuda")
    with pytest.raises(SettingsError, match=r"on the GPU' on rank 0 and .*on the host' on rank 1"):
        plan.in_place(host if odd_one else device)
    with pytest.raises(SettingsError, match=r"on the host' on rank 0 and .*on the GPU' on rank 1"):
        plan(device if odd_one else host)
    with pytest.raises(SettingsError, match="on rank 1 lies on the GPU, and out on the host"):
        plan(device, host if odd_one else None)
    with pytest.raises(SettingsError, match="overlap"):
        plan(device, device if odd_one else None)
    with pytest.raises(SettingsError, match="on rank 1 must be a C-contiguous"):
        plan(device[::2] if odd_one else device)


def on_ranks(comm):
    make_mistakes(comm)
    allocate = cupy.cuda.PinnedMemory
    with patch.object(cupy.cuda, "PinnedMemory", wraps=allocate) as pinning:
        compare_with_numpy(comm)
        if pinning.called:
            plan = Transpose(comm, 4, 5)
            pinning.side_effect = RuntimeError("out of memory") if comm.rank == 1 else None
            with pytest.raises(ResourceError, match="cannot pin"):
                plan.in_place(plan.empty(device="cuda"))
    return pinning.called


def test_ranks_agree_with_numpy_through_pinned_memory():
    assert all(ranks.run(3, on_ranks, env={"GAUGEFIX_CUDA_AWARE_MPI": "0"}))


def test_ranks_agree_with_numpy_over_cuda_aware_mpi(emulated):
    assert not any(ranks.run(3, on_ranks, env={"GAUGEFIX_CUDA_AWARE_MPI": "1"}))
