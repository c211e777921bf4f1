"""CUDA C that finds a site's neighbours, and loads and stores each kind of field."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gaugefix.kernels.arrays import overlap
from gaugefix.kernels.fields import (
    Access,
    Array,
    BlockedField,
    Field,
    LineField,
    Parameters,
    Path,
    PickedField,
    SiteField,
)
from gaugefix.kernels.program import Sites

TYPES = {"single": "float", "double": "double"}
VECTOR_BYTES = 16
_STORED_TYPES = {2: "unsigned short", 4: "float", 8: "double"}


def parameters_of(field: Field[Any], number: int, written: Sequence[Field[Any]]) -> list[str]:
    kind = _STORED_TYPES[field.data.itemsize]
    changes = any(field is other or overlap(field.data, other.data) for other in written)
    pointer = f"{kind}*" if changes else f"const {kind}* __restrict__"
    parameters = [f"{pointer} data{number}"]
    if isinstance(field, PickedField):
        parameters.append(f"const long long* __restrict__ table{number}")
    if isinstance(field, SiteField | LineField):
        parameters += [f"const int* __restrict__ table{number}", f"long long stride{number}"]
    if isinstance(field, SiteField) and field.halo is not None:
        parameters += [f"{pointer} halo{number}", f"long long halo_stride{number}"]
    return parameters


def arguments_of(field: Field[Any], table: Callable[[Array], Array]) -> list[object]:
    """The values of a field's `parameters_of`. `table` puts a host array on the device."""
    if isinstance(field, PickedField):
        return [field.data, table(field.offsets)]
    if isinstance(field, LineField):
        return [field.data, table(field.starts), np.int64(field.stride)]
    if not isinstance(field, SiteField):
        return [field.data]
    halo = [] if field.halo is None else [field.halo, np.int64(field.halo.shape[1])]
    return [field.data, table(field.numbers), np.int64(field.data.shape[1]), *halo]


class Memory:
    """The part of the emitter that knows where each field's reals lie."""

    def __init__(self, lines: list[str], sites: Sites, fields: Sequence[Field[Any]]) -> None:
        self._lines, self._lanes, self._lane_bits = lines, sites.lanes, sites.lane_bits
        self._numbers = {field: number for number, field in enumerate(fields)}
        self._places = {(): (self.define("long long", "blocks[position]"), "lane")}
        self._pointers: dict[Access, str] = {}
        self._vectors: dict[tuple[Access, int], str] = {}

    def define(self, kind: str, value: str) -> str:
        name = f"v{len(self._lines)}"
        self._lines.append(f"const {kind} {name} = {value};")
        return name

    def load(self, access: Access, index: str, component: int) -> str:
        field, pointer = access.field, self._pointer(access, index)
        if (width := _vector_width(field)) == 1:
            value = f"{pointer}[{component * self._step(field)}]"
        else:
            vector, (k, part) = f"{TYPES[field.precision]}{width}", divmod(component, width)
            if (access, k) not in self._vectors:
                self._vectors[access, k] = self.define(vector, f"((const {vector}*){pointer})[{k}]")
            value = f"{self._vectors[access, k]}.{'xyzw'[part]}"
        return f"from_bfloat16({value})" if field.data.itemsize == 2 else value

    def store(self, access: Access, index: str, values: Sequence[str]) -> None:
        field, pointer = access.field, self._pointer(access, index)
        if (width := _vector_width(field)) > 1:
            vector = f"{TYPES[field.precision]}{width}"
            for k in range(len(values) // width):
                parts = ", ".join(values[k * width : (k + 1) * width])
                self._lines.append(f"(({vector}*){pointer})[{k}] = make_{vector}({parts});")
            return
        for component, value in enumerate(values):
            stored = f"to_bfloat16({value})" if field.data.itemsize == 2 else value
            self._lines.append(f"{pointer}[{component * self._step(field)}] = {stored};")

    def _step(self, field: Field[Any]) -> int:
        if isinstance(field, PickedField):
            return field.step
        return self._lanes if isinstance(field, BlockedField) else 1

    def _place(self, path: Path) -> tuple[str, str]:
        """The block and lane at the end of a path."""
        places: dict[Any, tuple[str, str]] = self._places
        if path not in places:
            (block, lane), (mu, sign) = self._place(path[:-1]), path[-1]
            entry = self.define("int", f"neighbours[8 * {block} + {2 * mu + (sign < 0)}]")
            bits = self._lane_bits[mu]
            if bits.bit_count() == 1:
                lane = self.define("int", f"{lane} ^ ({entry} & 1) * {bits}")
            elif bits:  # in fewer dimensions, an axis is cut into more than two pieces
                moved = f"({lane} + ({entry} & 1) * {sign * (bits & -bits)})"
                lane = self.define("int", f"({lane} & ~{bits}) | ({moved} & {bits})")
            places[path] = self.define("long long", f"{entry} >> 1"), lane
        return places[path]

    def _pointer(self, access: Access, index: str) -> str:
        if access not in self._pointers:
            self._pointers[access] = self.define("auto", self._find(access, index))
        return self._pointers[access]

    def _find(self, access: Access, index: str) -> str:
        field, lanes, (block, lane) = access.field, self._lanes, self._place(access.path)
        n, reals = self._numbers[field], field.element.reals
        if isinstance(field, Parameters):
            row = block if field.per_block else "(long long)slice"
            return f"data{n} + {row} * {field.data.shape[1]} + {index}"
        if isinstance(field, PickedField):
            return f"data{n} + table{n}[{block}] + {lane}"
        if isinstance(field, BlockedField):
            element = f"({block} * {field.data.shape[1]} + {index})"
            return f"data{n} + {element} * {reals * lanes} + {lane}"
        if isinstance(field, LineField):
            return f"data{n} + (table{n}[{block}] + {index} * stride{n}) * {lanes} + {lane}"
        site = self.define("long long", f"table{n}[{block} * {lanes} + {lane}]")
        own = f"data{n} + ({index} * stride{n} + {site}) * {reals}"
        if not access.path or not isinstance(field, SiteField) or field.halo is None:
            return own
        in_halo = f"halo{n} + ({index} * halo_stride{n} + {site} - stride{n}) * {reals}"
        return f"{site} < stride{n} ? {own} : {in_halo}"


def _vector_width(field: Field[Any]) -> int:
    """Where a site's reals lie together, they move 16 bytes at a time."""
    width = VECTOR_BYTES // field.data.itemsize
    whole = isinstance(field, SiteField) and width <= 4 and field.element.reals % width == 0
    return width if whole else 1
