"""`gaugefix generate`."""

from typing import Annotated

import gaugefix
from gaugefix import formats
from gaugefix.api.generating import DEFAULT_SWEEPS, KINDS
from gaugefix.cli import console, launch, options, progress, wording
from gaugefix.cli.failures import concerning
from gaugefix.cli.options import OUTPUT, option
from gaugefix.io.loading import naming
from gaugefix.io.saving import Destination, warn_if_named_npy, write_links
from gaugefix.lattice.backends import backend_for
from gaugefix.lattice.geometry import dotted

DEFAULT_BETA = 6.0  # only for SU(3) in four dimensions
_FIELD = "Field"


def generate(
    output: options.OutputFile,
    extents: Annotated[
        str, option(_FIELD, "X.Y.Z.T", "The lattice; or X.Y.T, or X.T.")
    ] = "8.8.8.8",
    colours: options.Colours = 3,
    kind: Annotated[str, option(_FIELD, "KIND", f"One of {', '.join(KINDS)}.")] = "heatbath",
    beta: Annotated[
        float | None,
        option(_FIELD, "B", f"The heat bath's β. For SU(3) in 4-D, {DEFAULT_BETA} by default."),
    ] = None,
    sweeps: Annotated[
        int | None, option(_FIELD, "N", f"Sweeps of the heat bath. By default, {DEFAULT_SWEEPS}.")
    ] = None,
    seed: Annotated[int, option(_FIELD, "S", "The same seed gives the same field.")] = 0,
    format: Annotated[
        str | None,
        option(OUTPUT, "FORMAT", f"One of {', '.join(formats.WRITABLE)}. By default, nersc."),
    ] = None,
    output_precision: Annotated[
        int | None, option(OUTPUT, "32|64", "Bits in each number. By default, 64; 32 for MILC.")
    ] = None,
    rows: options.Rows = None,
    overwrite: options.Overwrite = False,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    ranks: options.Ranks = None,
    json: options.Json = False,
) -> None:
    """Make a field to try things on: thermalised, random or unit.

    Random links are uniform over SU(N). The heat bath starts from those, and uses the quenched
    Wilson action. Each of its sweeps is followed by three of overrelaxation. The default settles
    the plaquette near β = 6; topology and long distances take more, the finer the lattice.

    \b
    Examples:
      gaugefix generate cfg.nersc
      gaugefix generate cfg.lime --extents 16.16.16.32 --beta 5.7 --format ildg
      gaugefix generate su2.nersc --colours 2 --extents 64.64 --beta 10
      gaugefix generate hot.nersc --kind random --seed 7
    """
    shape = options.parse_extents(extents) or ()
    comm, grid = launch.world(), options.parse_ranks(ranks)
    if kind == "heatbath":
        if beta is None and (colours, len(shape)) == (3, 4):
            beta = DEFAULT_BETA
        sweeps = DEFAULT_SWEEPS if sweeps is None else sweeps
    destination = Destination.choose("nersc", 64, format, output_precision, rows, shape, colours)
    warn_if_named_npy(output, format, destination)
    with concerning(output), naming(output), formats.staged(output, overwrite, comm) as staged:
        with progress.following_sweeps() as follow:
            field = gaugefix.generate(
                shape,
                kind,
                colours=colours,
                beta=beta,
                sweeps=sweeps,
                seed=seed,
                comm=comm,
                ranks=grid,
                device=device,
                threads=threads,
                progress=follow,
            )
        backend = backend_for(comm, threads)
        plaquette = write_links(
            staged, field.lattice, backend, field.to_numpy(), field.metadata, destination
        )
    facts = {
        "output": output,
        "extents": shape,
        "colours": colours,
        "kind": kind,
        "beta": beta,
        "sweeps": sweeps,
        "seed": seed,
        "plaquette": plaquette,
        **wording.destination_facts(destination),
    }
    recipe = {
        "heatbath": f"Wilson heat bath at β = {beta}, {sweeps} sweeps from seed {seed}",
        "random": f"random links, from seed {seed}",
    }
    summary = [
        ("field", recipe.get(kind, f"{kind} links")),
        ("group", f"SU({colours})"),
        ("plaquette", f"{plaquette:.12f}"),
        ("output", f"{output} ({dotted(shape)}, {wording.destination(destination)})"),
    ]
    console.report_written([output], facts, wording.table(summary))
