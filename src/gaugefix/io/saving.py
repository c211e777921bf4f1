"""Write fields with headers that describe the data as stored."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from gaugefix import formats
from gaugefix.errors import FieldError, PrecisionWarning, SettingsError, warn
from gaugefix.kernels.backend import Backend
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.layout import Layout
from gaugefix.lattice.links import Links, Storage
from gaugefix.lattice.streaming import AnyLinks
from gaugefix.observables.survey import screen
from gaugefix.observables.traces import plaquette_and_link_trace
from gaugefix.solver.record import claim_in, measured_entries

_INSTEAD_OF_READ_ONLY = "nersc"


@dataclass(frozen=True)
class Destination:
    """The format of a file that is to be written, and the form of the matrices in it."""

    format: str
    storage: Storage

    @staticmethod
    def choose(
        own_format: str,
        own_precision: int,
        format: str | None,
        precision: int | None,
        rows: int | None,
        extents: Sequence[int],
        colours: int = 3,
        precision_option: str = "output_precision",
    ) -> "Destination":
        """What was asked for, and otherwise the field's own, as far as the format allows.

        A format that cannot hold this lattice or this group is refused. No `rows` means all.
        """
        if format is None:
            only_read = own_format in formats.FORMATS and own_format not in formats.WRITABLE
            format = _INSTEAD_OF_READ_ONLY if only_read else own_format
        if precision is None:
            held = formats.WRITABLE[format].precisions if format in formats.WRITABLE else ()
            precision = own_precision if own_precision in held or not held else max(held)
        rows = colours if rows is None else rows
        formats.check_writable(
            format,
            precision,
            rows,
            len(extents),
            extents,
            colours=colours,
            precision_option=precision_option,
        )
        return Destination(format, Storage(precision, rows, colours))

    @staticmethod
    def for_file(
        stored: formats.Description, format: str | None, precision: int | None, rows: int | None
    ) -> "Destination":
        """As `choose`, for a field of which only the headers have been read."""
        return Destination.choose(
            stored.format, stored.precision, format, precision, rows, stored.extents, stored.colours
        )


def warn_if_named_npy(
    path: str | os.PathLike[str], asked_for: str | None, destination: Destination
) -> None:
    """A field's format never comes from its name, which could surprise whoever calls np.load.

    `asked_for` is the `format` that was given, if any.
    """
    if asked_for is None and destination.format != "npy" and Path(path).suffix == ".npy":
        warn(
            f"{path}: writing {formats.WRITABLE[destination.format].title}, since the "
            "name does not choose the format; for NumPy's, give `format='npy'`",
            UserWarning,
        )


def write_links(
    path: Path,
    lattice: Lattice,
    backend: Backend,
    links: Array,
    metadata: formats.Metadata,
    destination: Destination,
    boundaries: Sequence[str] | None = None,
) -> float:
    """Return the plaquette of the data as stored. Collective; the metadata are rank 0's.

    `boundaries` are those declared for the links; by default, those that the metadata record.
    """
    lattice.comm.require_same({"`format`": destination.format, **asdict(destination.storage)})
    metadata = lattice.comm.broadcast(metadata)
    layout, storage = Layout(lattice, backend, lattice.directions[-1]), destination.storage
    found = screen(layout, links, boundaries or metadata.boundaries(len(lattice.extents)))
    if storage.drops_a_row:
        found.require_last_row_redundant()
    traces = _traces_as_stored(layout, links, destination)
    claim = claim_in(metadata.fixing, found.group, lattice.axis_names)
    if claim and not claim.condition.is_complete:
        if not storage.exact:  # what rounding does to θ cannot be measured, so nothing is claimed
            record = {k: x for k, x in metadata.fixing.items() if k not in ("theta", "converged")}
            metadata = replace(metadata, fixing=record)
    elif claim:
        layout = Layout(lattice, backend, claim.condition.slice_axis)
        stored = claim.condition.measure(layout, Links.of(layout, links, found.boundaries, storage))
        record = {**metadata.fixing, **measured_entries(stored)}
        if claim.tolerance is not None and not stored.theta <= claim.tolerance:
            record["converged"] = "false"
            warn(
                f"stored with {storage.precision} bits and {storage.rows} rows, θ is "
                f"{stored.theta:.3g}, above the {claim.tolerance:g} that the field was fixed to",
                PrecisionWarning,
            )
        metadata = replace(metadata, fixing=record)
    _write(path, layout, links, metadata, destination, found.boundaries, traces)
    return traces[0]


def write_verified(
    path: Path,
    lattice: Lattice,
    backend: Backend,
    links: AnyLinks,
    metadata: formats.Metadata,
    destination: Destination,
    boundaries: Sequence[str],
) -> None:
    """As `write_links`, for the output of a fixing that was checked as `destination` stores it.

    Its `boundaries`, and the θ in its `metadata`, need not be measured again. Collective.
    """
    lattice.comm.require_same({"`format`": destination.format})
    layout = Layout(lattice, backend)
    traces = _traces_as_stored(layout, links, destination)
    _write(path, layout, links, metadata, destination, boundaries, traces)


def _traces_as_stored(
    layout: Layout, links: AnyLinks, destination: Destination
) -> tuple[float, float]:
    as_stored = Links.of(layout, links, storage=destination.storage)
    plaquette, trace = plaquette_and_link_trace(layout, as_stored)
    if not np.isfinite(plaquette):
        bits = destination.storage.precision
        raise FieldError(f"the links are too large to store in {bits} bits")
    return plaquette, trace


def _write(
    path: Path,
    layout: Layout,
    links: AnyLinks,
    metadata: formats.Metadata,
    destination: Destination,
    boundaries: Sequence[str],
    traces: tuple[float, float],
) -> None:
    formats.write_to(
        path,
        links,
        format=destination.format,
        precision=destination.storage.precision,
        rows=destination.storage.rows,
        metadata=metadata,
        plaquette=traces[0],
        link_trace=traces[1],
        boundaries=boundaries,
        lattice=layout.lattice,
        threads=layout.backend.threads,
    )


def transform_format(path: str | os.PathLike[str], format: str | None = None) -> str:
    """The format of g: the one asked for, else "npy" if the name ends so, else "scidac"."""
    if format is None:
        format = "npy" if Path(path).suffix == ".npy" else "scidac"
    formats.check_writable(format, precision=64, rows=3, matrices=1)
    return format


def require_room_for_flips(path: str | os.PathLike[str], format: str) -> None:
    """Without its centre flips, g would give links that are in no gauge."""
    if format == "npy":
        raise SettingsError(
            f"{path}: a .npy file has no room for the centre flips that go with g; "
            "write it as SciDAC, under another name"
        )


def write_transform(
    path: Path, lattice: Lattice, g: Array, metadata: formats.Metadata, format: str = "scidac"
) -> None:
    """Write g in double precision. A .npy file has no room for the metadata. Collective."""
    lattice.comm.require_same({"`format`": format})
    formats.write_to(
        path,
        g,
        format=format,
        precision=64,
        rows=g.shape[-1],
        metadata=metadata,
        plaquette=None,
        link_trace=None,
        lattice=lattice,
    )
