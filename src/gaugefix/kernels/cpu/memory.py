"""LLVM IR that finds a block's neighbours, and loads and stores each kind of field."""

import math
from collections.abc import Sequence
from typing import Any

from gaugefix.kernels.cpu.writer import Writer
from gaugefix.kernels.fields import (
    Access,
    BlockedField,
    Field,
    LineField,
    Parameters,
    Path,
    PickedField,
    SiteField,
)
from gaugefix.kernels.program import Sites

_STORED_TYPES = {2: "i16", 4: "float", 8: "double"}
_CACHE_LINE = 64
_TILE = 8  # the side of the squares in which sites are transposed to lanes
# How far ahead to prefetch with eight lanes, and half as far with sixteen. In a user's layout, each
# lane is a stream of its own.
_BLOCKS_AHEAD, _SITES_AHEAD = 10, 4
_FAR_DIRECTIONS = (1, 2, 3)  # neighbours along x are still in cache
_FIRST_FIELD_WORD, _WORDS_PER_FIELD = 2, 5

_Wrap = tuple[str, tuple[int, int]]


def field_words(field: Field[Any]) -> tuple[int, ...]:
    """The data's and a table's address, an index's stride, and a halo's address and stride."""
    data = field.data
    if isinstance(field, SiteField):
        start, stride, halo = data.ctypes.data, math.prod(data.shape[1:]), field.halo
        theirs = (start, stride) if halo is None else (halo.ctypes.data, math.prod(halo.shape[1:]))
        return start, field.numbers.ctypes.data, stride, *theirs
    if isinstance(field, LineField):
        return data.ctypes.data, field.starts.ctypes.data, 0, 0, 0
    table = field.offsets.ctypes.data if isinstance(field, PickedField) else 0
    return data.ctypes.data, table, 0, 0, 0


class Memory:
    """The part of the emitter that knows where each field's reals lie."""

    def __init__(
        self,
        out: Writer,
        sites: Sites,
        fields: Sequence[Field[Any]],
        neighbours: str,
        time_slice: str,
        in_order: bool,
        lanes: int,
    ) -> None:
        """`lanes` is the width of a vector, which may be less than that of a block."""
        self.in_order = in_order  # whether LLVM must not move or merge loads
        self.out = out
        self.sites, self.lanes, self.tile = sites, lanes, min(lanes, _TILE)
        self.neighbours = neighbours
        self.time_slice = time_slice
        self.base, self.table, self.stride, self.halo = {}, {}, {}, {}
        for position, field in enumerate(fields):
            first = _FIRST_FIELD_WORD + _WORDS_PER_FIELD * position
            self.base[field] = out.word("%words", first, "ptr")
            self.table[field] = out.word("%words", first + 1, "ptr")
            self.stride[field] = out.word("%words", first + 2)
            self.halo[field] = out.word("%words", first + 3, "ptr"), out.word("%words", first + 4)
        # For each path: its block, and for each hop that may wrap, whether it does and its step.
        self.blocks: dict[Path, tuple[str, list[_Wrap]]] = {}
        self.pointers: dict[Access, list[str]] = {}
        self.line_starts: dict[Field[Any], str] = {}
        self.upcoming: list[tuple[str, int]] = []  # cache lines that a later block will want
        self.tiles: dict[tuple[Access, int], list[str]] = {}

    def enter_block(self, block: str, first_lane: str) -> None:
        self.blocks[()], self.first_lane = (block, []), first_lane

    def prepare(self, access: Access) -> None:
        if isinstance(access.index, int):
            self._pointers(access, access.index)

    def load(self, access: Access, index: int | str, component: int) -> str:
        out, field = self.out, access.field
        kind = _STORED_TYPES[field.data.itemsize]
        pointers = self._pointers(access, index)
        if isinstance(field, SiteField):
            return self._tile(access, pointers, component // self.tile)[component % self.tile]
        if isinstance(field, Parameters):
            value = out.value(f"load <1 x {kind}>, ptr {pointers[0]}")
            return out.shuffle(f"<1 x {kind}>", value, "poison", [0] * self.lanes)
        value = self._read(kind, self.lanes, pointers[0], component * self._step(field))
        if kind != "i16":
            return value
        integers = f"<{self.lanes} x i32>"
        bits = out.value(f"zext <{self.lanes} x i16> {value} to {integers}")
        bits = out.value(f"shl {integers} {bits}, splat (i32 16)")
        return out.value(f"bitcast {integers} {bits} to <{self.lanes} x float>")

    def store(self, access: Access, index: int | str, values: Sequence[str]) -> None:
        out, lanes = self.out, self.lanes
        kind = _STORED_TYPES[access.field.data.itemsize]
        pointers = self._pointers(access, index)
        if isinstance(access.field, SiteField):
            side = self.tile
            for first in range(0, len(values), side):
                tile = list(values[first : first + side])
                rows = self._transposed(kind, tile + ["poison"] * (side - len(tile)))
                for lane, pointer in enumerate(pointers):
                    picks = range(lane - lane % side, lanes)[: len(tile)]
                    row = out.shuffle(f"<{lanes} x {kind}>", rows[lane % side], "poison", picks)
                    self._write(kind, len(tile), row, pointer, first)
            return
        for component, value in enumerate(values):
            if kind == "i16":
                bits = out.value(f"lshr <{lanes} x i32> {self.half_up(value)}, splat (i32 16)")
                value = out.value(f"trunc <{lanes} x i32> {bits} to <{lanes} x i16>")
            self._write(kind, lanes, value, pointers[0], component * self._step(access.field))

    def prefetch(self) -> None:
        """Ask for the next of the upcoming lines, into the second-level cache.

        The first has too few slots for misses: going through it, the gradient is a third slower.
        """
        address = self.out.offset("i8", *self.upcoming.pop(0))
        self.out.line(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 2, i32 1)")

    def half_up(self, floats: str) -> str:
        """The bits of `floats`, such that dropping the low 16 rounds to the nearest bfloat16."""
        integers = f"<{self.lanes} x i32>"
        bits = self.out.value(f"bitcast <{self.lanes} x float> {floats} to {integers}")
        return self.out.value(f"add {integers} {bits}, splat (i32 32768)")

    def _step(self, field: Field[Any]) -> int:
        return field.step if isinstance(field, PickedField) else self.sites.lanes

    def _read(self, kind: str, count: int, pointer: str, first: int) -> str:
        address = self.out.offset(kind, pointer, first)
        load = "load volatile" if self.in_order else "load"
        return self.out.value(f"{load} <{count} x {kind}>, ptr {address}, align 1")

    def _write(self, kind: str, count: int, value: str, pointer: str, first: int) -> None:
        address = self.out.offset(kind, pointer, first)
        self.out.line(f"store <{count} x {kind}> {value}, ptr {address}, align 1")

    def _block(self, path: Path) -> tuple[str, list[_Wrap]]:
        if path not in self.blocks:
            out = self.out
            (block, may_wrap), (mu, sign) = self._block(path[:-1]), path[-1]
            entry = out.table_entry(self.neighbours, out.times_plus(block, 8, 2 * mu + (sign < 0)))
            if self.sites.lane_bits[mu]:
                may_wrap = [*may_wrap, (out.value(f"trunc i64 {entry} to i1"), (mu, sign))]
            self.blocks[path] = (out.value(f"lshr i64 {entry}, 1"), may_wrap)
        return self.blocks[path]

    def _pointers(self, access: Access, index: int | str) -> list[str]:
        """Where an element starts: one address, or one for each lane of a SiteField."""
        if access not in self.pointers:
            self.pointers[access] = self._find(access, index)
        return self.pointers[access]

    def _find(self, access: Access, index: int | str) -> list[str]:
        out, field = self.out, access.field
        kind, reals = _STORED_TYPES[field.data.itemsize], field.element.reals
        block, may_wrap = self._block(access.path)
        base, whole = self.base[field], self.sites.lanes
        if isinstance(field, Parameters):
            row = block if field.per_block else self.time_slice
            return [out.offset(kind, base, out.times_plus(row, field.data.shape[1], index))]
        if isinstance(field, PickedField):
            offset = out.value(f"load i64, ptr {out.offset('i64', self.table[field], block)}")
            return [out.offset(kind, out.offset(kind, base, offset), self.first_lane)]
        if isinstance(field, BlockedField):
            element = out.times_plus(block, field.data.shape[1], index)
            pointer = out.offset(f"[{reals * whole} x {kind}]", base, element)
            size = reals * whole * field.data.itemsize
            self._plan_prefetches(access, pointer, size, size * field.data.shape[1])
            for wraps, hop in may_wrap:
                pointer = self._permuted_if(wraps, hop, pointer, kind, reals)
            return [out.offset(kind, pointer, self.first_lane)]
        if isinstance(field, LineField):
            vector = f"[{self.lanes} x {kind}]"
            if field not in self.line_starts:
                start = out.table_entry(self.table[field], block)
                self.line_starts[field] = out.offset(vector, base, start)
            return [out.offset(vector, self.line_starts[field], field.stride * int(index))]
        base = out.offset(kind, base, out.times_plus(index, self.stride[field], 0))
        numbers = out.offset(f"[{whole} x i32]", self.table[field], block)
        for wraps, hop in may_wrap:
            numbers = self._permuted_if(wraps, hop, numbers, "i32", 1)
        numbers = out.offset("i32", numbers, self.first_lane)
        sites = [out.table_entry(numbers, lane) for lane in range(self.lanes)]
        pointers = [out.offset(f"[{reals} x {kind}]", base, site) for site in sites]
        if access.path and isinstance(field, SiteField) and field.halo is not None:
            pointers = [
                self._or_in_halo(field, index, *at) for at in zip(sites, pointers, strict=True)
            ]
        for pointer in pointers:
            size = reals * field.data.itemsize
            self._plan_prefetches(access, pointer, size, max(size, _CACHE_LINE))
        return pointers

    def _or_in_halo(self, field: Field[Any], index: int | str, site: str, pointer: str) -> str:
        out, (halo, stride) = self.out, self.halo[field]
        past = out.value(
            f"sub i64 {out.times_plus(site, field.element.reals, 0)}, {self.stride[field]}"
        )
        in_halo = out.offset(
            _STORED_TYPES[field.data.itemsize], halo, out.times_plus(index, stride, past)
        )
        return out.value(
            f"select i1 {out.value(f'icmp slt i64 {past}, 0')}, ptr {pointer}, ptr {in_halo}"
        )

    def _plan_prefetches(self, access: Access, pointer: str, size: int, stride: int) -> None:
        if all(mu in _FAR_DIRECTIONS for mu, _ in access.path):
            blocks = _BLOCKS_AHEAD if isinstance(access.field, BlockedField) else _SITES_AHEAD
            ahead = blocks // max(self.sites.lanes // 8, 1) * stride
            self.upcoming += [(pointer, ahead + line) for line in range(0, size, _CACHE_LINE)]

    def _permuted_if(
        self, wraps: str, hop: tuple[int, int], pointer: str, kind: str, reals: int
    ) -> str:
        """The block at `pointer`, or if the hop `wraps`, as few do, a copy with its lanes moved."""
        out, lanes = self.out, self.sites.lanes
        vector = f"<{lanes} x {kind}>"
        copy = out.stack(f"[{reals * lanes} x {kind}]")
        before, swapping, after = out.current_label, out.fresh(), out.fresh()
        out.line(f"br i1 {wraps}, label %{swapping}, label %{after}")
        out.label(swapping)
        for first in range(0, reals * lanes, lanes):
            value = self._read(kind, lanes, pointer, first)
            value = out.shuffle(vector, value, "poison", self.sites.lanes_after_wrap(*hop))
            self._write(kind, lanes, value, copy, first)
        out.line(f"br label %{after}")
        out.label(after)
        return out.value(f"phi ptr [{pointer}, %{before}], [{copy}, %{swapping}]")

    def _tile(self, access: Access, pointers: Sequence[str], tile: int) -> list[str]:
        """Some consecutive reals of a SiteField, read by site and transposed to lanes."""
        if (access, tile) not in self.tiles:
            field, side = access.field, self.tile
            kind = _STORED_TYPES[field.data.itemsize]
            count = min(side, field.element.reals - tile * side)
            read = [self._read(kind, count, pointer, tile * side) for pointer in pointers]
            picks = [
                lane // side * count + lane % side if lane % side < count else "poison"
                for lane in range(self.lanes)
            ]
            pairs = zip(read[:side], read[side:] or ["poison"] * side, strict=True)
            rows = [self.out.shuffle(f"<{count} x {kind}>", *pair, picks) for pair in pairs]
            self.tiles[access, tile] = self._transposed(kind, rows)
        return self.tiles[access, tile]

    def _transposed(self, kind: str, rows: list[str]) -> list[str]:
        """Transpose squares side by side, by exchanging one bit of row and lane at a time."""
        lanes, vector, bit = self.lanes, f"<{self.lanes} x {kind}>", len(rows) // 2
        while bit:
            low = [lanes + (k ^ bit) if k & bit else k for k in range(lanes)]
            high = [lanes + k if k & bit else k ^ bit for k in range(lanes)]
            rows = [
                self.out.shuffle(vector, rows[r & ~bit], rows[r | bit], high if r & bit else low)
                for r in range(len(rows))
            ]
            bit //= 2
        return rows
