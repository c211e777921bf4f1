"""Turn a traced program into CUDA C, with a thread for each site, or several.

Neighbouring threads take the lanes of a block of sites, so they read whole 32-byte sectors.
A thread block takes one row of `chunks`: a slice, and a range of positions in `blocks`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gaugefix.kernels.cuda.fusing import fused, operands_when_fused
from gaugefix.kernels.cuda.memory import TYPES, Memory, parameters_of
from gaugefix.kernels.cuda.sums import ADD_OVER_WARP, WARP
from gaugefix.kernels.cuda.variants import Variant, parts_of
from gaugefix.kernels.fields import Field, access_of
from gaugefix.kernels.program import Program, Sites
from gaugefix.kernels.tracer import Precision, Real, Scalar, needed_for

MOST_THREADS = 256  # in a block, so that each may have all 255 registers
_MANY_STORES = 256  # with more, NVRTC would spill their addresses to fit in a second block

_FORMS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} / {}",
    "neg": "-{}",
    "sqrt": "sqrt({})",
    "where_greater": "{} > {} ? {} : {}",
    "to_bfloat16": "from_bfloat16(to_bfloat16({}))",
    "cast": "{}",
    "part": "{}",
}

_PRELUDE = """
__device__ inline unsigned short to_bfloat16(float x) {
  return (__float_as_uint(x) + 0x8000u) >> 16;
}
__device__ inline float from_bfloat16(unsigned short x) {
  return __uint_as_float((unsigned)x << 16);
}
extern __shared__ double shared[];
"""


def shared_bytes(program: Program, variant: Variant) -> int:
    """The shared memory in which a site's threads hand their parts to the first of them."""
    parts = sum(map(len, parts_of(program))) if variant.threads_a_site > 1 else 0
    return 8 * variant.sites * parts


def emit(program: Program, sites: Sites, fields: Sequence[Field[Any]], threads_a_site: int) -> str:
    written = [access_of(op).field for op in program.stores]
    parameters = [
        "const int* __restrict__ chunks",
        "const unsigned char* __restrict__ active",
        "int4* __restrict__ partial",
        "const int* __restrict__ blocks",
        "const int* __restrict__ neighbours",
        *(p for number, f in enumerate(fields) for p in parameters_of(f, number, written)),
    ]
    sums = len(program.sums)
    bounds = f"{MOST_THREADS}, 1" if len(program.stores) > _MANY_STORES else MOST_THREADS
    lines = [
        _PRELUDE + (ADD_OVER_WARP if sums else ""),
        f'extern "C" __global__ void __launch_bounds__({bounds}) kernel(',
        ",\n".join(f"    {parameter}" for parameter in parameters) + ") {",
        "  const int slice = chunks[3 * blockIdx.x];",
        "  if (active && !active[slice]) return;",
        f"  const int position = chunks[3 * blockIdx.x + 1] + threadIdx.x / {sites.lanes};",
        f"  const int lane = threadIdx.x % {sites.lanes};",
        "  const bool within = position < chunks[3 * blockIdx.x + 2];",
    ]
    handed: dict[Real, str] = {}
    if threads_a_site > 1:
        parts = parts_of(program)
        places = enumerate(x for part in parts for x in part)
        handed = {
            x: f"(({TYPES[x.precision]}*)(shared + {k} * blockDim.x))[threadIdx.x]"
            for k, x in places
        }
        for thread in range(threads_a_site):
            each = -(-len(parts) // threads_a_site)
            own = [x for part in parts[thread * each : (thread + 1) * each] for x in part]
            body = _Body(program, sites, fields, {}, own)
            body.lines += [f"{handed[x]} = {body.names[x]};" for x in own]
            lines += body.guarded(f"within && threadIdx.y == {thread}")
        lines.append("  __syncthreads();")
    body = _Body(program, sites, fields, handed, [*program.stores, *program.sums])
    for k, term in enumerate(program.sums):
        lines.append(f"  double term{k} = 0;")
        body.lines.append(f"term{k} = {body.name(term, 'double')};")
    lines += body.guarded("within && threadIdx.y == 0")
    if sums:
        lines += [
            "  if (threadIdx.y) return;",
            f"  const long long warps = gridDim.x * (blockDim.x / {WARP});",
            f"  partial += blockIdx.x * (blockDim.x / {WARP}) + threadIdx.x / {WARP};",
            *(f"  add_over_warp(term{k}, partial + {k} * warps);" for k in range(sums)),
        ]
    return "\n".join([*lines, "}\n"])


class _Body:
    """The statements that compute `results`. `given` has expressions for values made elsewhere."""

    def __init__(
        self,
        program: Program,
        sites: Sites,
        fields: Sequence[Field[Any]],
        given: dict[Real, str],
        results: Sequence[Scalar],
    ) -> None:
        self.lines: list[str] = []
        self.names: dict[Real, str] = {}
        memory = Memory(self.lines, sites, fields)
        for operation in needed_for(results, program.operations, given, operands_when_fused):
            fusion = fused(operation)
            values = [self.name(x, operation.precision) for x in operands_when_fused(operation)]
            if operation.code == "store":
                access = access_of(operation)
                memory.store(access, self._index(operation), values[-access.field.element.reals :])
                continue
            if operation in given:
                value = given[operation]
            elif operation.code == "load":
                access, component = operation.detail
                value = memory.load(access, self._index(operation), component)
            else:
                value = (fusion.form if fusion else _FORMS[operation.code]).format(*values)
            self.names[operation] = memory.define(TYPES[operation.precision], value)

    def guarded(self, condition: str) -> list[str]:
        return [f"  if ({condition}) {{", *(f"    {line}" for line in self.lines), "  }"]

    def name(self, x: Scalar, precision: Precision) -> str:
        return self.names.get(x, "") if isinstance(x, Real) else _literal(x, precision)

    def _index(self, operation: Real) -> str:
        index = access_of(operation).index
        return f"(int){self.names[index]}" if isinstance(index, Real) else str(index)


def _literal(x: float, precision: Precision) -> str:
    if not math.isfinite(x):
        bits = np.float32(x).view(np.uint32)
        return f"({TYPES[precision]})__uint_as_float({bits:#x}u)"
    return f"({float(np.float32(x))!r}f)" if precision == "single" else f"({float(x)!r})"
