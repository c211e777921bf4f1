"""Trace a kernel, and write the CUDA C of all its variants."""

from collections.abc import Sequence
from typing import Any

from gaugefix.kernels.cuda.emitter import emit, shared_bytes
from gaugefix.kernels.cuda.variants import variants_of
from gaugefix.kernels.fields import Field, access_of
from gaugefix.kernels.program import Kernel, Program, Sites


class Code:
    """A kernel's variants and their CUDA C. Like a `Summary`, it keeps no field in memory."""

    def __init__(
        self, kernel: Kernel, sites: Sites, arguments: Sequence[object], fields: list[Field[Any]]
    ) -> None:
        program = Program(kernel, arguments)
        self.summary = program.summary(fields)
        self.written = sorted({fields.index(access_of(store).field) for store in program.stores})
        name = f"{kernel.__module__.rpartition('.')[2]}.{kernel.__name__}"
        precision = "double" if program.has_doubles else "single"
        self.title = f"{name}({type(arguments[0]).__name__}), {precision}"
        self.variants = variants_of(program)
        self.shared_bytes = {v: shared_bytes(program, v) for v in self.variants.values()}
        counts = {variant.threads_a_site for variant in self.variants.values()}
        self.sources = {count: emit(program, sites, fields, count) for count in counts}
