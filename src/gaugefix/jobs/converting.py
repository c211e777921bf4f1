"""Convert from file to file, refusing what can be refused before the data are read."""

from collections.abc import Sequence
from pathlib import Path

from gaugefix import formats
from gaugefix.api.loading import field_from
from gaugefix.comm.communicator import SERIAL, Communicator
from gaugefix.io import loading
from gaugefix.io.saving import Destination, warn_if_named_npy, write_links
from gaugefix.jobs.boundaries import declare_antiperiodic, require_axes
from gaugefix.jobs.paths import refuse_to_replace
from gaugefix.lattice.backends import backend_for


def convert_file(
    input: Path,
    output: Path,
    *,
    format: str | None = None,
    precision: int | None = None,
    rows: int | None = None,
    overwrite: bool = False,
    extents: Sequence[int] | None = None,
    antiperiodic: str | None = None,
    ignore_checksum: bool = False,
    threads: int | None = None,
    comm: Communicator = SERIAL,
    ranks: Sequence[int] | None = None,
) -> tuple[formats.Description, str, Destination]:
    """Return the input's description, the state of its checksum, and the form of the output."""
    with comm.together():
        refuse_to_replace(output, {"the input": input})
    backend, stored = backend_for(comm, threads), loading.describe(input, extents, "links", comm)
    lattice = loading.lattice_of(stored, comm, ranks)
    with loading.naming(input):
        require_axes(antiperiodic, len(stored.extents))
        destination = Destination.for_file(stored, format, precision, rows)
        warn_if_named_npy(output, format, destination)
        with formats.staged(output, overwrite, comm) as staged:
            field = field_from(loading.read(stored, lattice, backend, ignore_checksum))
            declare_antiperiodic(field, antiperiodic, backend)
            links, signs = field.to_numpy(), field.boundaries
            write_links(staged, lattice, backend, links, field.metadata, destination, signs)
    return stored, field.checksum, destination
