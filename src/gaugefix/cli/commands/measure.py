"""`gaugefix measure`."""

import re
from pathlib import Path
from typing import Annotated

from gaugefix.api.measuring import MAX_ITERATIONS
from gaugefix.cli import launch, options
from gaugefix.cli.commands.measure_ensemble import Outputs, measure_all
from gaugefix.cli.options import OUTPUT, file_option, option
from gaugefix.errors import SettingsError
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring.quantities import quantity_for
from gaugefix.jobs.measuring.request import WILSON, Request
from gaugefix.solver.preconditioners import laplacian_preconditioners

_GAUGE, _MOMENTA, _RESULT = "Gauge", "Momenta", "Units and errors"
_LINES = "Wilson lines"


def measure(
    quantity: Annotated[
        str, options.argument("QUANTITY", "gluon, ghost, coupling, eigenvalue or wilson-line.")
    ],
    files: Annotated[list[Path], options.argument("FILE...", "Fixed fields of one ensemble.")],
    gauge: Annotated[
        str | None,
        option(
            _GAUGE,
            "NAME",
            "landau, coulomb or covariant. By default, the one recorded, or else the one found.",
        ),
    ] = None,
    time_axis: Annotated[
        str | None, option(_GAUGE, "x|y|z|t", "The axis across Coulomb gauge's slices.")
    ] = None,
    anisotropy: Annotated[
        float | None, option(_GAUGE, "XI", "Landau gauge's. By default, the one recorded, or 1.")
    ] = None,
    lambda_: Annotated[
        Path | None,
        file_option(
            _GAUGE,
            "FILE|DIR",
            "Covariant gauge's Λ, as --save-lambda wrote it, if no record gives it.",
            "--lambda",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        option(_GAUGE, "X", "The largest θ accepted. By default, the one recorded, or 1e-14."),
    ] = None,
    allow_unfixed: Annotated[
        bool, option(_GAUGE, "", "Go on although θ is above the tolerance.", "--allow-unfixed")
    ] = False,
    polarisation: Annotated[
        str | None,
        option(
            _GAUGE,
            "NAME",
            "The gluon's: transverse, longitudinal, electric, magnetic or temporal. By default the "
            "first, and in covariant gauge the second too.",
            "--polarisation",
            "--polarization",
        ),
    ] = None,
    cylinder: Annotated[
        float | None,
        option(_MOMENTA, "R", "Keep momenta within R times 2π/L of the diagonal. Try 1."),
    ] = None,
    momentum: Annotated[
        list[str] | None,
        option(_MOMENTA, "X.Y.Z.T", "A ghost momentum, in units of 2π/L. Repeat it for more."),
    ] = None,
    all_equivalent: Annotated[
        bool,
        option(_MOMENTA, "", "Solve at all equivalent ghost momenta too.", "--all-equivalent"),
    ] = False,
    count: Annotated[
        int | None, option(_MOMENTA, "K", "The number of eigenvalues, from the lowest up.")
    ] = None,
    spacing: Annotated[
        str | None,
        option(
            _RESULT,
            f"FM|{WILSON}",
            "Give GeV and fm, for this lattice spacing, or for that of pure SU(3) with the Wilson "
            "action at the files' β.",
        ),
    ] = None,
    beta: Annotated[
        float | None, option(_RESULT, "B", f"As --spacing {WILSON}, but at this β.")
    ] = None,
    renormalise: Annotated[
        float | None,
        option(
            _RESULT,
            "GEV",
            "Set the dressing function to 1 at this momentum.",
            "--renormalise",
            "--renormalize",
        ),
    ] = None,
    bin: Annotated[
        int | None, option(_RESULT, "N", "Take the jackknife over bins of N consecutive files.")
    ] = None,
    axis: Annotated[
        str | None, option(_LINES, "x|y|z|t", "Their direction. By default, the first fixed one.")
    ] = None,
    original: Annotated[
        Path | None,
        file_option(
            _LINES,
            "FILE|DIR",
            "The fields before fixing, which snapshots rotate. By default, those recorded.",
        ),
    ] = None,
    output: Annotated[
        Path | None, file_option(OUTPUT, "FILE", "Write a .csv or .json file.", "-o", "--output")
    ] = None,
    csv: Annotated[bool, option(OUTPUT, "", "Print CSV, and nothing else.", "--csv")] = False,
    plot: Annotated[
        Path | None, file_option(OUTPUT, "FILE", "Draw the result, as .png, .pdf or .svg.")
    ] = None,
    overwrite: options.Overwrite = False,
    extents: options.Extents = None,
    antiperiodic: options.Antiperiodic = None,
    ignore_checksum: options.IgnoreChecksum = False,
    max_iterations: Annotated[
        int, option(options.RUNNING, "N", "For each solve, and for the eigenvalue.")
    ] = MAX_ITERATIONS,
    preconditioner: Annotated[
        str | None,
        option(
            options.RUNNING,
            "|".join(laplacian_preconditioners()),
            "Of those solves. By default, as for a fixing.",
        ),
    ] = None,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    ranks: options.Ranks = None,
    groups: Annotated[
        int,
        option(options.RUNNING, "N", "Split the ranks into N groups that take different files."),
    ] = 1,
    json: options.Json = False,
) -> None:
    """Measure propagators or the running coupling on fixed fields, with jackknife errors.

    Momenta run along all axes in Landau and covariant gauge. In Coulomb gauge they are spatial,
    and the propagators are at equal times. The ghost propagator comes with each field's lowest
    Faddeev–Popov eigenvalue, which is positive at a true maximum; `eigenvalue` gives that alone.

    A bad file is named, and the others are finished. With -o or --plot, each file's numbers are
    kept, so the same command goes on where it stopped.

    \b
    Examples:
      gaugefix measure gluon fixed/*.lime --cylinder 1 -o gluon.csv --plot gluon.png
      gaugefix measure ghost fixed/*.lime --momentum 1.0.0.0 --momentum 1.1.1.1
      gaugefix measure coupling fixed/*.lime --spacing 0.093 --bin 5 -o alpha.json
      gaugefix measure eigenvalue theirs.milc --gauge coulomb --tolerance 1e-6
      gaugefix measure wilson-line fixed/*.lime --axis z --plot lines.png
    """
    comm = launch.world()
    if csv and json:
        raise SettingsError("--csv and --json both print to stdout; write one with -o")
    request = Request(
        quantity=quantity,
        gauge={"gauge": gauge, "time_axis": time_axis, "anisotropy": anisotropy},
        lambda_=str(lambda_) if lambda_ else None,
        tolerance=tolerance,
        allow_unfixed=allow_unfixed,
        polarisation=polarisation,
        momenta=[*map(_parse_momentum, momentum)] if momentum else None,
        all_equivalent=all_equivalent,
        cylinder=cylinder,
        count=count,
        axis=axis,
        original=str(original) if original else None,
        extents=options.parse_extents(extents),
        antiperiodic=options.parse_axes(antiperiodic),
        ignore_checksum=ignore_checksum,
        max_iterations=max_iterations,
        preconditioner=preconditioner,
        bin=bin,
        spacing=_parse_spacing(spacing),
        beta=beta,
        renormalise=renormalise,
    )
    wanted = quantity_for(request)
    machine = Machine.start(comm, threads, device, options.parse_ranks(ranks))
    measure_all(wanted, files, Outputs(output, plot, csv, overwrite), machine, groups)


def _parse_spacing(text: str | None) -> float | str | None:
    if text is None or text.lower() == WILSON:
        return text and WILSON
    try:
        return float(text)
    except ValueError:
        raise SettingsError(f"--spacing needs a length in fm, or {WILSON}, not {text!r}") from None


def _parse_momentum(text: str) -> list[int]:
    words = re.split(r"[.,]", text)
    if not all(re.fullmatch(r"-?[0-9]{1,9}", word) for word in words):
        raise SettingsError(
            f"--momentum needs an integer for each axis, as in 1.1.1.0, not {text!r}"
        )
    return list(map(int, words))
