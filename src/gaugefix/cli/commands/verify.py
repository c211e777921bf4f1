"""`gaugefix verify`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from gaugefix.api.verification import Verification
from gaugefix.cli import console, launch, options, wording
from gaugefix.cli.failures import BAD_INPUT, NOT_CONVERGED, Failure, concerning
from gaugefix.cli.options import file_option, option
from gaugefix.conditions.choosing import condition_named
from gaugefix.conditions.condition import CONDITIONS
from gaugefix.groups.su import SU
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.verifying import verify_file

_CHECKS = "Checks"


def verify(
    fixed: Annotated[Path, options.argument("FIXED", "A gauge-fixed field, from any program.")],
    gauge: Annotated[
        str | None,
        option(
            _CHECKS,
            "G",
            f"One of {', '.join(CONDITIONS)}. By default, as recorded, or the nearer of the "
            "first two.",
        ),
    ] = None,
    tolerance: Annotated[
        float | None,
        option(_CHECKS, "X", "The largest θ accepted. By default, the one recorded, or 1e-14."),
    ] = None,
    time_axis: Annotated[
        str | None, option(_CHECKS, "x|y|z|t", "The axis across Coulomb gauge's slices.")
    ] = None,
    anisotropy: Annotated[
        float | None, option(_CHECKS, "XI", "Of Landau gauge. By default, the one recorded, or 1.")
    ] = None,
    lambda_: Annotated[
        Path | None,
        file_option(
            _CHECKS, "FILE", "Covariant gauge's Λ, as .npy, if no record gives it.", "--lambda"
        ),
    ] = None,
    original: Annotated[Path | None, file_option(_CHECKS, "U", "The field before fixing.")] = None,
    transform: Annotated[
        Path | None, file_option(_CHECKS, "G", "The g(x) that should turn U into FIXED.")
    ] = None,
    extents: options.Extents = None,
    antiperiodic: options.Antiperiodic = None,
    ignore_checksum: options.IgnoreChecksum = False,
    device: options.Device = "cpu",
    threads: options.Threads = None,
    ranks: options.Ranks = None,
    json: options.Json = False,
) -> None:
    """Check that a field is gauge-fixed, and that it came from a given original.

    Measures θ on the links, with its worst slice and worst site, and exits with 3 if θ is above
    the tolerance, or if a short search shows that F is not at a maximum. Given --original and
    --transform, also checks that FIXED = g U g† to the files' precision, and exits with 1 if not.

    \b
    Examples:
      gaugefix verify fixed.lime
      gaugefix verify fixed.lime --original cfg.lime --transform g.lime
      gaugefix verify theirs.milc --gauge coulomb --tolerance 1e-6
    """
    size, grid = options.parse_extents(extents), options.parse_ranks(ranks)
    signs = options.parse_axes(antiperiodic)
    checks = {"tolerance": tolerance, "time_axis": time_axis, "anisotropy": anisotropy}
    machine = Machine.start(launch.world(), threads, device, grid)
    with concerning(fixed):
        verdict, checksums = verify_file(
            fixed,
            machine,
            original,
            transform,
            extents=size,
            antiperiodic=signs,
            ignore_checksum=ignore_checksum,
            lambda_=lambda_,
            gauge=gauge,
            **checks,
        )
    facts = {
        "file": fixed,
        "ok": verdict.ok,
        "converged": verdict.converged,
        "matches": verdict.matches,
        **asdict(verdict),
        "checksum": checksums[fixed],
    }
    lines = wording.table([("file", str(fixed)), *_rows(verdict, checksums, fixed)])
    if verdict.ok:
        return console.report(facts, [*lines, "Verified."])
    console.show(lines)
    if verdict.matches is False:
        message = (
            f"{fixed}: is not g U g† for U in {original} and g in {transform}: they differ by "
            f"{verdict.mismatch:.3g} at site {verdict.mismatch_site}, "
            f"past the limit of {verdict.mismatch_limit:.3g}"
        )
        raise Failure(message, BAD_INPUT, facts)
    message = f"{fixed}: did not converge to {_gauge(verdict)}: {_shortfall(verdict)}"
    raise Failure(message, NOT_CONVERGED, facts)


def _gauge(verdict: Verification) -> str:
    return str(condition_named(verdict.gauge, time_axis=verdict.time_axis, xi=verdict.xi))


def _shortfall(verdict: Verification) -> str:
    if verdict.at_a_saddle:
        return (
            "θ is small, but this is a minimum or a saddle point of F; "
            "fixing it with the default method moves on to a maximum"
        )
    state = f"θ is {verdict.theta:.3g}"
    if verdict.theta <= verdict.tolerance:
        state = f"it records --residual, but the θ of g(t) is {verdict.residual_theta:.3g}"
    return (
        f"{state}, above the tolerance of {verdict.tolerance:g}; "
        "to accept a larger θ, give another with --tolerance"
    )


def _rows(verdict: Verification, checksums: dict[Path, str], fixed: Path) -> Iterator[wording.Row]:
    for path, status in checksums.items():
        if path == fixed:
            yield "checksum", wording.checksum(status)
        elif status != "ok":
            yield "", f"{path}: {wording.checksum(status)}"
    yield "group", str(SU(verdict.colours))
    yield "gauge", _gauge(verdict)
    yield "theta", f"{verdict.theta:.3e} (tolerance {verdict.tolerance:g})"
    yield "F", f"{verdict.functional:.12f}"
    if verdict.residual_theta is not None:
        yield "residual", f"θ {verdict.residual_theta:.3e}"
    slice_ = f"{verdict.time_axis} = {verdict.worst_slice}"
    yield "worst slice", f"{verdict.worst_slice_theta:.3e} at {slice_}"
    yield "worst site", f"{verdict.worst_site_theta:.3e} at {verdict.worst_site}"
    yield from wording.flips(verdict.flips)
    if verdict.mismatch is not None:
        limit = f"(limit {verdict.mismatch_limit:.3g})"
        yield "mismatch", f"{verdict.mismatch:.3e} from g U g† at {verdict.mismatch_site} {limit}"
