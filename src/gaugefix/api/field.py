"""A gauge field, and what it remembers of its file."""

import os
from collections.abc import Sequence
from typing import get_args

from numpy.typing import ArrayLike

from gaugefix import formats
from gaugefix.api.arrays import require_same_lattice
from gaugefix.api.foreign import as_lattice
from gaugefix.api.held import Held, matrices_of
from gaugefix.errors import FieldError, OrderWarning, SettingsError, warn
from gaugefix.io.saving import Destination, warn_if_named_npy, write_links
from gaugefix.lattice.backends import backend_for
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.links import Boundary
from gaugefix.observables.order import find_disorder
from gaugefix.options import require_choice


class GaugeField(Held):
    """Links U_mu(x) as complex128 `[mu, t, z, y, x, N, N]`, with mu = x, y, z, t.

    N is from 2 to 8. In three dimensions the array is `[3, t, y, x, N, N]`, and in two
    `[2, t, x, N, N]`. For even N an antiperiodic sign cannot be told from the links, so
    `boundaries` must declare it, with "periodic" or "antiperiodic" for each direction.

    `format`, `precision` and `metadata` are what `save` uses unless told otherwise; a field from
    HiRep or DDalphaAMG is saved as NERSC. `checksum` is "ok", "mismatch" or "absent". An array
    that already has this form is not copied, and gaugefix never changes it. A CuPy or DLPack array
    on a GPU stays there.

    `links` may be PyQUDA's `LatticeGauge`, which stays in its even-odd order, or GPT's list of
    lattices, which is copied. Either brings its lattice along, and `array` is then such an object.

    With a `lattice`, `links` is this rank's part, and making or saving the field is collective.
    """

    _what, _are_links = "a gauge field", True

    def __init__(
        self,
        links: ArrayLike,
        *,
        lattice: Lattice | None = None,
        format: str = "nersc",
        precision: int | None = None,
        metadata: formats.Metadata | None = None,
        boundaries: Sequence[str] | None = None,
    ) -> None:
        super().__init__(links, lattice, precision, metadata)
        self.boundaries = None if boundaries is None else tuple(boundaries)
        self.lattice.comm.require_same({"format": format, "`boundaries`": self.boundaries})
        if self.boundaries is not None and len(self.boundaries) != len(self.extents):
            raise SettingsError(
                f"`boundaries` needs one word for each direction, not {boundaries!r}"
            )
        for boundary in self.boundaries or ():
            require_choice("boundaries", boundary, get_args(Boundary))
        self.format = format
        self.checksum = "absent"
        self.stored_rows = self.colours  # one less if the last row was rebuilt from the others
        self._order_warned = False

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        precision: int | None = None,
        rows: int | None = None,
        overwrite: bool = False,
        threads: int | None = None,
    ) -> None:
        """Write atomically. The header's figures, θ included, are those of the data as stored.

        Args:
            format: "nersc", "ildg", "scidac", "milc", "openqcd" or "npy". By default, the field's
                own. The name of the file plays no part, but one that ends in .npy gives a warning.
            precision: 32 or 64. By default, the field's own, as far as the format allows.
            rows: The rows stored of each matrix: all N, which is the default, or N − 1.
            overwrite: Replace a file that exists.
        """
        comm = self.lattice.comm
        with comm.together():
            destination = Destination.choose(
                self.format,
                self.precision,
                format,
                precision,
                rows,
                self.extents,
                self.colours,
                "precision",
            )
        warn_if_named_npy(path, format, destination)
        backend = backend_for(comm, threads)
        with formats.staged(path, overwrite, comm) as staged:
            links, declared = self.to_numpy(), self.boundaries or ("periodic",) * len(self.extents)
            write_links(staged, self.lattice, backend, links, self.metadata, destination, declared)

    def __repr__(self) -> str:
        return f"GaugeField(extents={self.extents}, format={self.format!r})"


def as_field(links: GaugeField | ArrayLike, lattice: Lattice | None = None) -> GaugeField:
    """Admit links to a computation, unless they are in the wrong order. Collective."""
    if not isinstance(links, GaugeField):
        links = GaugeField(links, lattice=lattice)
    elif lattice is not None:
        require_same_lattice("the field", links.lattice, "the lattice", as_lattice(lattice))
    # A field shares its array with the caller, so an earlier verdict may no longer hold.
    if disorder := find_disorder(links.lattice, matrices_of(links)):
        if disorder.proven:
            raise FieldError(disorder.message)
        if not links._order_warned:
            warn(disorder.message, OrderWarning)
    return links
