"""Project from file to file, refusing what can be refused before the data are read."""

from dataclasses import dataclass

from gaugefix import formats
from gaugefix.api.loading import field_from
from gaugefix.api.projection import Projection, ProjectionTask
from gaugefix.errors import warn
from gaugefix.groups.su import SU
from gaugefix.io import loading
from gaugefix.io.saving import Destination, warn_if_named_npy, write_links
from gaugefix.jobs.boundaries import declare_antiperiodic, require_axes
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.paths import Files, refuse_to_replace


@dataclass(frozen=True)
class Projected:
    """A projection that has been written. `plaquette` is that of the output as stored."""

    input: formats.Description
    checksum: str
    destination: Destination
    projection: Projection
    plaquette: float


def project_file(
    files: Files,
    machine: Machine,
    gauge: str | None,
    remove: bool,
    tolerance: float | None,
    allow_unfixed: bool,
) -> Projected:
    """Write the projected field, or its remainder, to `files.output`. Collective."""
    comm, host = machine.comm, machine.host
    with comm.together():
        refuse_to_replace(files.output, {"the input": files.input})
    stored = loading.describe(files.input, files.extents, "links", comm)
    lattice = loading.lattice_of(stored, comm, machine.ranks)
    with loading.naming(files.input):
        require_axes(files.antiperiodic, len(stored.extents))
        destination = Destination.for_file(stored, files.format, files.precision, files.rows)
        group, record = SU(stored.colours), stored.metadata.fixing
        task = ProjectionTask.of(lattice, group, record, gauge, remove, tolerance, allow_unfixed)
        # The output takes the input's place, except on its way back from a GPU.
        task.require_room(lattice, machine.worker, working_fields=1, on_host=2)

    warn_if_named_npy(files.output, files.format, destination)
    with formats.staged(files.output, files.overwrite, comm) as staged, loading.naming(files.input):
        field = field_from(loading.read(stored, lattice, host, files.ignore_checksum))
        declare_antiperiodic(field, files.antiperiodic, host)
        projection = task.carry_out(field, machine.worker, in_place=True)
        out = projection.links
        plaquette = write_links(
            staged, lattice, host, out.to_numpy(), out.metadata, destination, out.boundaries
        )
    if not projection.in_gauge:
        warn(
            f"{files.input} is not in {task.condition}: θ is {projection.theta:.3g}, above "
            f"the tolerance of {task.tolerance:g}; it was projected all the same",
            UserWarning,
        )
    return Projected(stored, field.checksum, destination, projection, plaquette)
