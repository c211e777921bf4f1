"""Compile CUDA C with NVRTC.

CuPy's RawKernel would do, but it needs CUDA's headers, and a GPU even to compile.
"""

from functools import cache
from typing import Any

from gaugefix.errors import ResourceError
from gaugefix.kernels.gpus import failing_as, gist, import_cupy
from gaugefix.tuning.store import cached_code

UNFUSED = "--fmad=false"  # the source says what is fused: see `fusing`


def nvrtc_version() -> tuple[int, ...]:
    try:
        return tuple(import_cupy().cuda.nvrtc.getVersion())
    except (RuntimeError, OSError) as error:
        raise ResourceError(
            "CUDA needs its compiler library, NVRTC, which the `cuda` extra brings; for CuPy 13, "
            f"load a CUDA toolkit or add NVRTC's folder to LD_LIBRARY_PATH: {gist(error)}"
        ) from error


def compile_cubin(source: str, architecture: str, *options: str) -> tuple[bytes, str]:
    """Machine code for a compute capability such as "90", and the compiler's log."""
    nvrtc = import_cupy().cuda.nvrtc
    program = nvrtc.createProgram(source, "kernel.cu", (), ())
    try:
        nvrtc.compileProgram(program, (f"--gpu-architecture=sm_{architecture}", UNFUSED, *options))
        return nvrtc.getCUBIN(program), nvrtc.getProgramLog(program)
    except nvrtc.NVRTCError as error:
        version = ".".join(map(str, nvrtc_version()))
        log = gist(nvrtc.getProgramLog(program) or error)
        raise ResourceError(
            f"CUDA's compiler, NVRTC {version}, failed for sm_{architecture}: {log}"
        ) from error
    finally:
        nvrtc.destroyProgram(program)


@cache
def load_kernel(source: str, device: int) -> Any:
    """The function `kernel`, on that device, which must be the current one."""
    cuda = import_cupy().cuda
    architecture = cuda.Device(device).compute_capability
    identity = f"NVRTC {nvrtc_version()} sm_{architecture} {UNFUSED} {source}"
    cubin = cached_code(identity, lambda: compile_cubin(source, architecture)[0])
    with failing_as("the CUDA driver cannot load what NVRTC compiled"):
        module = cuda.Module()
        module.load(cubin)
        return module.get_function("kernel")
