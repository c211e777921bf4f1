"""Turn a traced program into LLVM IR, with one vector lane for each site of a block.

The function is `void kernel(i64* words, i64* call)`. `words` holds the `site_words` and then each
field's `field_words`. `call` holds a range of blocks, their slice and the sums to add to.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from gaugefix.kernels.cpu.halves import ON_WORDS, Halves
from gaugefix.kernels.cpu.memory import Memory
from gaugefix.kernels.cpu.sums import ADDERS, AT_ONCE, BATCH
from gaugefix.kernels.cpu.writer import Writer
from gaugefix.kernels.fields import BlockedField, Field, access_of
from gaugefix.kernels.program import Program, Sites
from gaugefix.kernels.sums import WORDS
from gaugefix.kernels.tracer import Precision, Real, Scalar

_ARITHMETIC = {"add": "fadd", "sub": "fsub", "mul": "fmul", "div": "fdiv"}
_MOST_DOUBLES = 8
_MOST_OPERATIONS_TO_SCHEDULE = 8000
_TYPES = {"single": "float", "double": "double"}
_INTRINSIC_SUFFIXES = {"single": "f32", "double": "f64"}

# Positions in a call, whose first two words are the function and its `words`.
FIRST_BLOCK, END_BLOCK, SLICE, SUMS, CALL_WORDS = 2, 3, 4, 5, 6


def site_words(sites: Sites) -> tuple[int, int]:
    return sites.blocks.ctypes.data, 0 if sites.neighbours is None else sites.neighbours.ctypes.data


class Emitter:
    """The writer of one kernel's function."""

    def __init__(self, program: Program, sites: Sites, fields: Sequence[Field[Any]]) -> None:
        self.program = program
        # A stencil reads far more than registers hold. Left alone, LLVM hoists those loads and
        # then spills them, so the traced order is a sixth faster on AVX2. A very long kernel also
        # compiles twice as fast in that order.
        self.keep_order = len(program.operations) > _MOST_OPERATIONS_TO_SCHEDULE or any(
            access.path for _, access in program.accesses
        )
        # Sixteen doubles would take two registers each, so such a kernel takes half blocks.
        self.lanes = min(sites.lanes, _MOST_DOUBLES) if program.has_doubles else sites.lanes
        parts = sites.lanes // self.lanes
        self.out = Writer()
        self.names: dict[Real, str] = {}
        self.unread: list[Real] = []
        self.halves = Halves(self.out, self.lanes)

        out = self.out
        first, self.end = (
            out.times_plus(out.word("%call", k), parts, 0) for k in (FIRST_BLOCK, END_BLOCK)
        )
        time_slice = out.word("%call", SLICE)
        blocks, neighbours = (out.word("%words", k, "ptr") for k in (0, 1))
        self.memory = Memory(
            out, sites, fields, neighbours, time_slice, self.keep_order, self.lanes
        )
        precisions = [x.precision if isinstance(x, Real) else "double" for x in program.sums]
        self.batches = [(out.stack(f"[{BATCH + AT_ONCE} x {_TYPES[p]}]"), p) for p in precisions]
        out.line("br label %loop")
        out.label("loop")
        out.line(f"%position = phi i64 [{first}, %entry], [%next, %repeat]")
        out.line("%filled = phi i64 [0, %entry], [%kept, %repeat]")
        position, part = (out.value(f"{op} i64 %position, {parts}") for op in ("udiv", "urem"))
        first_lane = "0" if parts == 1 else out.times_plus(part, self.lanes, 0)
        self.memory.enter_block(out.table_entry(blocks, position), first_lane)

    def text(self) -> str:
        self.body()
        self.collect_terms()
        declarations = [
            f"declare {self.vector(p)} @llvm.sqrt.v{self.lanes}{suffix}({self.vector(p)})"
            for p, suffix in _INTRINSIC_SUFFIXES.items()
        ]
        declarations += [f"declare void @{name}(ptr, ptr, i64)" for name in ADDERS.values()]
        declarations.append("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        return self.out.function("kernel(ptr %words, ptr %call)") + "\n".join(declarations)

    def body(self) -> None:
        memory, operations = self.memory, self.program.operations
        # Branches first, so that the arithmetic is one basic block to schedule.
        for _, access in self.program.accesses:
            if access.path or isinstance(access.field, BlockedField):
                memory.prepare(access)
        # A block's code is too long for the CPU to run ahead to the next one's loads, so
        # prefetches are spread through it. Out of cache, the gradient gains about a sixth.
        owed = 0.0
        for done, operation in enumerate(operations):
            owed += len(memory.upcoming) / (len(operations) - done)
            while owed >= 1 and memory.upcoming:
                memory.prefetch()
                owed -= 1
            if operation.code == "load":
                self.unread.append(operation)  # read at first use, to spare registers
            elif operation.code == "store":
                self.store(operation)
            elif operation.code == "dot_halves":
                self.halves.add_dot(operation, [self.name(x, "single") for x in operation.operands])
            elif not self.halves.keep_in_integers(operation):
                self.names[operation] = self.compute(operation)
        while memory.upcoming:
            memory.prefetch()

    def collect_terms(self) -> None:
        """Put this block's terms into their batches, which are added when full, or at the end."""
        out = self.out
        for (batch, precision), term in zip(self.batches, self.program.sums, strict=True):
            value, at = self.name(term, precision), out.offset(_TYPES[precision], batch, "%filled")
            out.line(f"store {self.vector(precision)} {value}, ptr {at}")
        count = out.value(f"add i64 %filled, {self.lanes}")
        out.line("%next = add i64 %position, 1")
        out.line(f"%more = icmp slt i64 %next, {self.end}")
        has_room = out.value(f"icmp slt i64 {count}, {BATCH}")
        out.line(f"%kept = select i1 {has_room}, i64 {count}, i64 0")
        out.line(f"br i1 {out.value(f'and i1 {has_room}, %more')}, label %repeat, label %add")
        out.label("add")
        sums = out.word("%call", SUMS, "ptr")
        for k, (batch, precision) in enumerate(self.batches):
            kind, words = _TYPES[precision], out.offset("i64", sums, k * WORDS)
            padding = out.offset(kind, batch, count)
            out.line(f"store <{AT_ONCE} x {kind}> zeroinitializer, ptr {padding}, align 4")
            out.line(f"call void @{ADDERS[precision]}(ptr {words}, ptr {batch}, i64 {count})")
        out.line("br label %repeat")
        out.label("repeat")
        out.line("br i1 %more, label %loop, label %done")
        out.label("done")
        out.line("ret void")

    def vector(self, precision: str) -> str:
        return f"<{self.lanes} x {_TYPES[precision]}>"

    def name(self, x: Scalar, precision: Precision) -> str:
        if not isinstance(x, Real):
            if precision == "single":  # LLVM wants a double that is exactly a float
                (x,) = struct.unpack("f", struct.pack("f", x))
            return f"splat ({_TYPES[precision]} 0x{struct.pack('>d', x).hex()})"
        if x not in self.names and (integers := self.halves.sums.get(x)):
            whole = self.halves.as_singles(integers.name)
            unit = self.name(1 / integers.one, "single")
            self.names[x] = self.out.value(f"fmul contract {self.vector('single')} {whole}, {unit}")
        if x not in self.names:
            self.names[x] = self.memory.load(access_of(x), self.index(x), x.detail[1])
        return self.names[x]

    def index(self, operation: Real) -> int | str:
        index = access_of(operation).index
        if not isinstance(index, Real):
            return index
        vector = self.name(index, index.precision)
        first = self.out.value(f"extractelement {self.vector(index.precision)} {vector}, i32 0")
        return self.out.value(f"fptosi {_TYPES[index.precision]} {first} to i64")

    def store(self, operation: Real) -> None:
        access = access_of(operation)
        reals = operation.operands[-access.field.element.reals :]
        values = [self.name(x, operation.precision) for x in reals]
        for load in self.unread:  # a load that was put off must not see this store
            if np.may_share_memory(access_of(load).field.data, access.field.data):
                self.name(load, load.precision)
        self.memory.store(access, self.index(operation), values)

    def compute(self, operation: Real) -> str:
        out, code, vector = self.out, operation.code, self.vector(operation.precision)
        x = [self.name(operand, operation.precision) for operand in operation.operands]
        if code in _ARITHMETIC:
            return out.value(f"{_ARITHMETIC[code]} contract {vector} {x[0]}, {x[1]}")
        if code in ON_WORDS:
            return self.halves.compute(code, x)
        if code == "part":  # only a GPU acts on this mark
            return x[0]
        if code == "neg":
            return out.value(f"fneg contract {vector} {x[0]}")
        if code == "sqrt":
            suffix = _INTRINSIC_SUFFIXES[operation.precision]
            return out.value(f"call {vector} @llvm.sqrt.v{self.lanes}{suffix}({vector} {x[0]})")
        if code == "where_greater":
            greater = out.value(f"fcmp ogt {vector} {x[0]}, {x[1]}")
            choices = f"{vector} {x[2]}, {vector} {x[3]}"
            return out.value(f"select <{self.lanes} x i1> {greater}, {choices}")
        if code == "to_bfloat16":
            bits = out.value(
                f"and <{self.lanes} x i32> {self.memory.half_up(x[0])}, splat (i32 -65536)"
            )
            return out.value(f"bitcast <{self.lanes} x i32> {bits} to {vector}")
        assert code == "cast", code
        if operation.precision == "double":
            return out.value(f"fpext {self.vector('single')} {x[0]} to {vector}")
        return out.value(f"fptrunc {self.vector('double')} {x[0]} to {vector}")
