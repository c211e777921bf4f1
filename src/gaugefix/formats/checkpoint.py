"""A checkpoint: a line that names the format, a line of JSON, some fields, and a checksum.

Each g(x) is little-endian doubles, with x running fastest, so any grid of ranks can read it.
Version 2 adds `others` after them, in the same order of sites: fields of so many bytes a site.
"""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaugefix.errors import FormatError, InputError
from gaugefix.formats.checksums import ScidacChecksum
from gaugefix.formats.description import Description, Matrices
from gaugefix.formats.sites import read_sites, write_at, write_sites
from gaugefix.formats.source import SourceFile, open_source
from gaugefix.formats.staging import naming_errors, staged
from gaugefix.groups.su import group_of
from gaugefix.lattice.geometry import Lattice

_NAME, _VERSIONS = b"gaugefix checkpoint ", (b"1\n", b"2\n")
_WORD = 16  # bytes. The other fields are read and written as 1 × 1 complex matrices of this size
_LONGEST_HEADER = 2**28


class ReplacedError(InputError):
    """The error that another run saved under this name while the checkpoint was being read."""


def write(
    path: Path,
    lattice: Lattice,
    facts: dict[str, Any],
    fields: Sequence[Matrices],
    others: Mapping[str, NDArray[np.uint8]],
    overwrite: bool,
) -> None:
    """Write `path` atomically. `others` are `[site, byte]`. Collective; the facts are rank 0's."""
    comm, n = lattice.comm, fields[0].shape[-1] if fields else 0
    sizes = {name: others[name].shape[1] for name in sorted(others)}
    contents = {"extents": lattice.extents, "colours": n, "fields": len(fields), "others": sizes}
    header = comm.broadcast(_NAME + _VERSIONS[-1] + json.dumps(contents | facts).encode() + b"\n")
    places, end = _places(path, lattice, header, contents)
    words = [_as_matrices(others[name]) for name in sizes]
    arrays = [*fields, *(x.reshape(len(x), *lattice.local_shape, 1, 1) for x in words)]
    with staged(path, overwrite, comm) as temporary, ExitStack() as files:
        with comm.together():
            descriptor = files.enter_context(temporary.open("r+b", buffering=0)).fileno()
        checksums = [
            write_sites(descriptor, place.data_offset, place, lattice, own, ScidacChecksum)
            for place, own in zip(places, arrays, strict=True)
        ]
        with comm.together():
            if comm.rank == 0:
                write_at(descriptor, header, 0)
                write_at(descriptor, _seal(header, checksums), end)
            os.fsync(descriptor)


def read_facts(path: Path) -> dict[str, Any]:
    with open_source(path) as source:
        return _header(source)[1]


def is_checkpoint(path: Path) -> bool:
    try:
        read_facts(path)
    except (OSError, FormatError):
        return False
    return True


def read_fields(
    path: Path, lattice: Lattice, facts: dict[str, Any]
) -> tuple[list[Matrices], dict[str, NDArray[np.uint8]]]:
    """This rank's part of each g and other field of `facts`, if the checksum holds. Collective."""
    n, sites = _colours(facts), lattice.local_volume
    with naming_errors(path), ExitStack() as files:
        with lattice.comm.together():
            source = files.enter_context(open_source(path))
            header, found = _header(source)
            if json.dumps(found) != json.dumps(facts):  # as text, since NaN is unequal to itself
                raise ReplacedError(f"{path}: another job is running with this checkpoint")
            places, end = _places(path, lattice, header, facts)
            if source.size < end:  # before memory is taken for what a damaged header claims
                raise source.error("the checkpoint is truncated; remove it to start again")
        fields = [np.empty((1, sites, n, n), np.complex128) for _ in range(facts["fields"])]
        others = {name: np.empty((sites, size), np.uint8) for name, size in _sizes(facts).items()}
        checksums = [
            read_sites(source, place, lattice, own, ScidacChecksum)
            for place, own in zip(
                places, [*fields, *map(_as_matrices, others.values())], strict=True
            )
        ]
        with lattice.comm.together():
            if source.read(end, 64) != _seal(header, checksums):
                raise _damaged(path)
    return [g.reshape(1, *lattice.local_shape, n, n) for g in fields], others


def _header(source: SourceFile) -> tuple[bytes, dict[str, Any]]:
    with open(source.descriptor, "rb", closefd=False) as file:
        first = file.readline(len(_NAME) + 16)
        if not first.startswith(_NAME):
            raise source.error("not a gaugefix checkpoint; give `checkpoint` a name of its own")
        if first.removeprefix(_NAME) not in _VERSIONS:
            raise source.error("this checkpoint is from a later gaugefix; upgrade, or remove it")
        line = file.readline(_LONGEST_HEADER)
    try:
        facts = json.loads(line)
        if range(facts["fields"]):  # which also fails unless it is an integer
            group_of(_colours(facts))
        if not all(size in range(_WORD, 2**20, _WORD) for size in _sizes(facts).values()):
            raise _damaged(source.path)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise _damaged(source.path) from error
    return first + line, facts


def _colours(facts: dict[str, Any]) -> Any:
    """The N of the g's. Checkpoints that do not give it are of SU(3)."""
    return facts.get("colours", 3)


def _sizes(facts: dict[str, Any]) -> Any:
    return facts.get("others", {})


def _places(
    path: Path, lattice: Lattice, header: bytes, facts: dict[str, Any]
) -> tuple[list[Description], int]:
    """Where each field lies, and where the last ends."""
    shapes = [(1, _colours(facts))] * facts["fields"]
    shapes += [(size // _WORD, 1) for size in _sizes(facts).values()]
    places, offset = [], len(header)
    for count, n in shapes:
        where: dict[str, Any] = {"path": path, "format": "checkpoint", "data_offset": offset}
        places.append(Description(lattice.extents, count, 64, n, "little", n, **where))
        offset += places[-1].payload_bytes
    return places, offset


def _as_matrices(field: NDArray[np.uint8]) -> Matrices:
    return field.view(np.complex128).T[..., None, None]


def _seal(header: bytes, checksums: Sequence[ScidacChecksum]) -> bytes:
    words = np.array([astuple(checksum) for checksum in checksums], "<u4")
    return zlib.crc32(words.tobytes(), zlib.crc32(header)).to_bytes(4, "little")


def _damaged(path: Path) -> FormatError:
    return FormatError(f"{path}: the checkpoint is damaged; remove it to start again")
