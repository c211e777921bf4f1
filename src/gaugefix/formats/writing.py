"""Writing a file of any format."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from numbers import Integral
from typing import Any, get_args

from gaugefix.comm.communicator import SERIAL
from gaugefix.errors import FieldError, SettingsError, warn
from gaugefix.formats.base import WritableFormat
from gaugefix.formats.description import Header, Matrices
from gaugefix.formats.kinds import FORMATS, WRITABLE
from gaugefix.formats.metadata import Metadata
from gaugefix.formats.sites import write_at
from gaugefix.formats.staging import naming_errors, staged
from gaugefix.groups.su import group_of
from gaugefix.lattice.geometry import DIMENSIONS, Lattice, dotted
from gaugefix.lattice.links import Boundary
from gaugefix.lattice.streaming import AnyLinks

_BOUNDARIES = get_args(Boundary)


def check_writable(
    format: str,
    precision: int,
    rows: int,
    matrices: int = 4,
    extents: Sequence[int] | None = None,
    *,
    colours: int = 3,
    precision_option: str = "precision",
) -> None:
    """Raise SettingsError, naming the option that would help, unless the format can hold this.

    `precision_option` is the name under which the caller takes the precision.
    """
    if not isinstance(format, str) or format not in WRITABLE:
        cause = f"unknown `format={format!r}`"
        if isinstance(format, str) and format in FORMATS:
            cause = f"`format={format!r}`: {FORMATS[format].title} files are only read"
        raise SettingsError(f"{cause}; choose from {', '.join(WRITABLE)}")
    if not isinstance(precision, Integral):
        raise SettingsError(f"`{precision_option}` must be 32 or 64 (bits), not {precision!r}")
    if not isinstance(rows, Integral):
        raise SettingsError(f"`rows` must be an integer, not {rows!r}")
    dimensions = len(extents) if extents is not None else 4 if matrices == 1 else matrices
    if matrices not in (1, dimensions) or dimensions not in DIMENSIONS:
        raise SettingsError(f"no `format` holds {matrices} matrices a site on this lattice")
    chosen, group = WRITABLE[format], group_of(colours)

    def require(holds: Callable[[WritableFormat], bool], what: str, *instead: str) -> None:
        if not holds(chosen):
            others = [f"`format={name!r}`" for name, other in WRITABLE.items() if holds(other)]
            advice = " or ".join([*instead, *others])
            raise SettingsError(f"{chosen.title} files cannot hold {what}; use {advice}")

    require(lambda it: matrices > 1 or it.holds_transformations, "a gauge transformation")
    require(lambda it: dimensions in it.dimensions, f"a lattice of {dimensions} dimensions")
    require(lambda it: colours in it.colours, str(group))
    precisions = (f"`{precision_option}={bits}`" for bits in chosen.precisions)
    require(lambda it: precision in it.precisions, f"{precision}-bit numbers", *precisions)
    held_rows = (f"`rows={count}`" for count in chosen.rows_for(colours))
    require(lambda it: rows in it.rows_for(colours), f"{rows}-row {group} matrices", *held_rows)
    if extents is not None and any(n % 2 for n in extents):
        require(lambda it: not it.needs_even_extents, f"the odd extents of {dotted(extents)}")


def write(
    path: str | os.PathLike[str],
    matrices_array: Matrices,
    *,
    overwrite: bool = False,
    lattice: Lattice | None = None,
    **options: Any,
) -> None:
    """Write a file that appears under `path` whole or not at all. The options are `write_to`'s."""
    with staged(path, overwrite, lattice.comm if lattice else SERIAL) as temporary:
        write_to(temporary, matrices_array, lattice=lattice, **options)


def write_to(
    path: str | os.PathLike[str],
    matrices_array: AnyLinks,
    *,
    format: str,
    precision: int,
    rows: int,
    metadata: Metadata,
    plaquette: float | None,
    link_trace: float | None,
    boundaries: Sequence[str] | None = None,
    lattice: Lattice | None = None,
    threads: int = 1,
) -> None:
    """Write straight to `path`, usually one that `staged` gave, and flush it to the disk.

    `plaquette`, `link_trace` and `boundaries` (x, y, z, t) are those of the data as they will be
    stored, after rounding to `precision` and rebuilding from `rows`. With a `lattice`, the call is
    collective, the array is this rank's part, and several ranks need a file from `staged`.
    """
    shape = matrices_array.shape
    if lattice is None:
        if len(shape) - 3 not in DIMENSIONS or shape[-1] != shape[-2] or 0 in shape:
            raise FieldError(f"cannot write an array of shape {shape}; need (n, t, z, y, x, N, N)")
        lattice = Lattice(shape[-3:0:-1])
    comm, colours = lattice.comm, shape[-1]
    with comm.together():
        if shape[1:] != (*lattice.local_shape, colours, colours):
            raise FieldError(f"an array of shape {shape} is not rank {comm.rank}'s part")
    check_writable(format, precision, rows, shape[0], lattice.extents, colours=colours)
    chosen = WRITABLE[format]
    # For even N, −U is in the group too, so only a header can tell of an antiperiodic sign.
    hides_signs = colours % 2 == 0 and shape[0] > 1
    if boundaries is None:
        declared = metadata.boundaries(len(lattice.extents)) if hides_signs else None
        boundaries = declared or ("periodic",) * len(lattice.extents)
    _check_boundaries(boundaries, lattice, rows, colours)
    if hides_signs:
        metadata = metadata.declaring(boundaries)
        if "antiperiodic" in boundaries and not chosen.holds_keys:
            warn(
                f"{chosen.title} files cannot say that a boundary is antiperiodic, and "
                f"SU({colours}) links do not show it, so this file will be read as periodic",
                UserWarning,
            )
    own_header = Header(
        lattice.extents,
        shape[0],
        precision,
        rows,
        chosen.byte_order,
        colours,
        metadata=metadata.refreshed(plaquette, link_trace),
        plaquette=plaquette,
        link_trace=link_trace,
        boundaries=tuple(boundaries),
    )
    header = comm.broadcast(own_header)
    start = len(chosen.before_data(header, chosen.checksum_type()))
    with naming_errors(path), ExitStack() as files:
        with comm.together():
            # Ranks never create it: one that has failed may just have removed it.
            file = files.enter_context(open(path, "wb" if comm.size == 1 else "r+b", buffering=0))
        checksum = chosen.write(file.fileno(), start, header, lattice, matrices_array, threads)
        with comm.together():
            if comm.rank == 0:
                end = start + header.payload_bytes
                write_at(file.fileno(), chosen.before_data(header, checksum), 0)
                write_at(file.fileno(), chosen.after_data(header, checksum), end)
            os.fsync(file.fileno())  # a full disk may only show here, and must before publishing


def _check_boundaries(boundaries: Sequence[str], lattice: Lattice, rows: int, colours: int) -> None:
    if len(boundaries) != len(lattice.extents) or not set(boundaries) <= set(_BOUNDARIES):
        raise SettingsError(f"need one of {_BOUNDARIES} for each direction; got {boundaries}")
    if rows < colours and colours % 2 and "antiperiodic" in boundaries:
        raise SettingsError(
            f"{rows} rows cannot hold the antiperiodic sign, whose links have determinant -1; "
            f"use `rows={colours}`"
        )
