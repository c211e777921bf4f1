"""Reading a file of any format."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple
from numbers import Real
from pathlib import Path
from typing import cast

import numpy as np

from gaugefix.comm.communicator import SERIAL, Communicator
from gaugefix.errors import SettingsError
from gaugefix.formats.base import Format
from gaugefix.formats.checksums import Checksum
from gaugefix.formats.description import Description, Hints, Kind, Matrices
from gaugefix.formats.kinds import FORMATS
from gaugefix.formats.source import SourceFile, open_source
from gaugefix.formats.staging import naming_errors
from gaugefix.lattice.geometry import Lattice, dotted

_COMPRESSORS = {
    b"\x1f\x8b\x08": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
}


def describe(
    path: str | os.PathLike[str],
    extents: Sequence[int] | None = None,
    comm: Communicator = SERIAL,
    *,
    kind: Kind | None = None,
) -> Description:
    """Read a file's headers on rank 0, taking the format from its content. Collective.

    `extents` (x, y, z, t) are for files that carry none, and must agree with those of any other.
    `kind` is what the caller expects. It decides for a .npy file whose shape fits both kinds.
    """
    with comm.together():
        extents = None if extents is None else _whole_numbers(extents)
    comm.require_same({"the file": str(path), "`extents`": extents})
    description = None
    with comm.together():
        if comm.rank == 0:
            description = _describe(Path(path), extents, kind)
    return cast(Description, comm.broadcast(description))


def _whole_numbers(extents: Sequence[int]) -> list[int]:
    numbers = list(extents) if np.iterable(extents) else None
    if numbers is None or not all(isinstance(n, Real) and n % 1 == 0 for n in numbers):
        raise SettingsError(f"`extents` must be integers such as (8, 8, 8, 16), not {extents!r}")
    return [int(n) for n in numbers]


def _describe(path: Path, extents: Sequence[int] | None, kind: Kind | None) -> Description:
    with open_source(path) as source:
        given = None if extents is None else source.checked_extents(extents)
        description = _format_of(source).describe(source, Hints(given, kind))
        if given not in (None, description.extents):
            raise source.error(
                f"`extents={given}` contradicts the header's {dotted(description.extents)}"
            )
    return description


def read(
    description: Description, lattice: Lattice | None = None, threads: int = 1
) -> tuple[Matrices, str]:
    """Return this rank's matrices, and whether the checksum is "ok", a "mismatch" or "absent".

    Collective over `lattice`. Without one, this process reads everything.
    """
    lattice, n = lattice or Lattice(description.extents), description.colours
    with naming_errors(description.path), ExitStack() as files:
        with lattice.comm.together():
            source = files.enter_context(open_source(description.path, threads))
            out = np.empty((description.matrices, lattice.local_volume, n, n), np.complex128)
        format, computed = FORMATS[description.format], []
        for checksum_type in format.possible_checksums(description):
            computed.append(format.read(source, description, lattice, out, checksum_type))
            if (verdict := verdict_on(description, computed)) == "ok":
                break
    return out.reshape(len(out), *lattice.local_shape, n, n), verdict


def verdict_on(description: Description, computed: Sequence[Checksum]) -> str:
    """Whether the stored checksum is "ok", as one of those `computed`, a "mismatch" or "absent"."""
    if (stored := description.stored_checksum) is None:
        return "absent"
    if astuple(stored) in map(astuple, computed):
        return "ok"
    # Zero is what writers put when they have no checksum, but unit links can truly sum to it.
    return "absent" if stored == type(stored)() else "mismatch"


def _format_of(source: SourceFile) -> Format:
    if source.size == 0:
        raise source.error("the file is empty")
    for candidate in FORMATS.values():
        if candidate.has_magic and candidate.recognises(source):
            return candidate
    start = source.read(0, 512)
    if start.startswith(b"PK\x03\x04") and b".npy" in start:
        raise source.error("the file is a NumPy .npz archive; store the one array with np.save")
    for magic, compressor in _COMPRESSORS.items():
        if start.startswith(magic):
            raise source.error(f"the file is compressed with {compressor}; unpack it first")
    if start.startswith(b"version https://git-lfs"):
        raise source.error("the file is a Git LFS pointer; fetch the data with `git lfs pull`")
    for candidate in FORMATS.values():
        if not candidate.has_magic and candidate.recognises(source):
            return candidate
    titles = ", ".join(known.title for known in FORMATS.values())
    raise source.error(f"unknown format; the content is none of {titles}")
