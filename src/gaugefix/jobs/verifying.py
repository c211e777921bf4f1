"""Verify files, so that each error names the one at fault."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gaugefix.api.loading import field_from, transform_from
from gaugefix.api.verification import Verification, check_request, verify
from gaugefix.errors import FieldError
from gaugefix.formats.description import Kind
from gaugefix.io import loading
from gaugefix.jobs.boundaries import declare_antiperiodic, require_axes
from gaugefix.jobs.machine import Machine
from gaugefix.kernels.fields import Array
from gaugefix.lattice.backends import device_name
from gaugefix.lattice.geometry import dotted
from gaugefix.lattice.layout import Layout
from gaugefix.observables.survey import survey


def verify_file(
    fixed: Path,
    machine: Machine,
    original: Path | None,
    transform: Path | None,
    *,
    extents: Sequence[int] | None,
    antiperiodic: str | None,
    ignore_checksum: bool,
    lambda_: Path | None,
    **checks: Any,
) -> tuple[Verification, dict[Path, str]]:
    """Return the verdict, and the state of each file's checksum. `checks` are those of `verify`."""
    check_request(**checks, original=original, transform=transform)
    comm, backend = machine.comm, machine.host
    stored = loading.describe(fixed, extents, "links", comm)
    lattice = loading.lattice_of(stored, comm, machine.ranks)
    with loading.naming(fixed):
        require_axes(antiperiodic, len(stored.extents))
    checksums: dict[Path, str] = {}

    def companion(path: Path, kind: Kind, consequence: str | None) -> loading.Loaded[Array]:
        other = loading.describe(path, extents, kind, comm)
        with loading.naming(path):
            if other.extents != stored.extents:
                raise FieldError(
                    f"has extents {dotted(other.extents)}, and {fixed} has {dotted(stored.extents)}"
                )
            if other.colours != stored.colours:
                raise FieldError(f"is in SU({other.colours}), and {fixed} in SU({stored.colours})")
            contents = loading.read(other, lattice, backend, ignore_checksum)
            if consequence:
                survey(Layout(lattice, backend), contents.matrices).require_in_group(consequence)
        checksums[path] = contents.checksum
        return contents

    if lambda_:  # it has the shape of a g, but is not in the group
        checks["lambda_"] = companion(lambda_, "transformation", None).matrices[0]
    links = g = None
    if original and transform:
        loaded = companion(transform, "transformation", "this is not a gauge transformation")
        with loading.naming(transform):
            g = transform_from(loaded)
        links = field_from(
            companion(original, "links", f"this is not an SU({stored.colours}) field")
        )
    field = field_from(loading.read(stored, lattice, backend, ignore_checksum))
    with loading.naming(fixed):
        declare_antiperiodic(field, antiperiodic, backend)
        checks |= {"device": device_name(machine.worker), "threads": backend.threads}
        verdict = verify(field, original=links, transform=g, **checks)
    return verdict, {fixed: field.checksum, **checksums}
