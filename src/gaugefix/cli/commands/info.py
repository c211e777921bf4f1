"""`gaugefix info`."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import gaugefix
from gaugefix.cli import console, launch, options, wording
from gaugefix.cli.failures import BAD_INPUT, Failure, concerning, explain
from gaugefix.errors import HeaderWarning, InputError, OrderWarning, ResourceError
from gaugefix.io.loading import naming
from gaugefix.jobs.resuming.report import without_reports
from gaugefix.lattice.geometry import axis_names, dotted
from gaugefix.observables.survey import LIMIT

_LONGEST_VALUE = 200  # characters of a header's entry; --json has them all


def info(
    files: Annotated[
        list[Path], options.argument("FILE...", "Gauge fields, or gauge transformations.")
    ],
    check: Annotated[
        bool, options.option(options.INPUT, "", "Fail if any file is damaged.", "--check")
    ] = False,
    extents: options.Extents = None,
    time_axis: Annotated[
        str, options.option(options.INPUT, "x|y|z|t", "The time axis for Coulomb gauge's θ and F.")
    ] = "t",
    threads: options.Threads = None,
    ranks: options.Ranks = None,
    json: options.Json = False,
) -> None:
    """Describe files: format, checksum, plaquette, θ and more.

    The figures are measured on the data, not copied from the header. A file with a wrong
    checksum, a header that its data contradict, or links that are scrambled or outside SU(N) is
    described too, and gives exit status 1 only with --check. A bad file does not stop the others,
    and an ensemble's report among them is passed over.

    \b
    Examples:
      gaugefix info cfg.lime
      gaugefix info cfg.lime --json | jq .plaquette
      gaugefix info ensemble/cfg.* --check
    """
    describe = partial(
        gaugefix.info,
        extents=options.parse_extents(extents),
        ranks=options.parse_ranks(ranks),
        comm=launch.world(),
        time_axis=time_axis,
        threads=threads,
    )
    fields = without_reports(files)
    if len(files) == 1:
        _report_one(files[0], describe, check)
    else:
        _report_many(fields, describe, check)


def _report_one(file: Path, describe: Callable[[Path], gaugefix.Info], check: bool) -> None:
    with concerning(file):
        found, damage = _examined(file, describe)
    facts = {"file": file, **asdict(found)}
    if check and damage:
        console.show(_table(file, found))
        raise Failure(damage, BAD_INPUT, facts)
    console.report(facts, _table(file, found))


def _report_many(files: list[Path], describe: Callable[[Path], gaugefix.Info], check: bool) -> None:
    entries: list[dict[str, object]] = []
    gap: list[str] = []  # between two tables
    for file in files:
        entry: dict[str, object] = {"file": file}
        with concerning(file):
            try:
                found, damage = _examined(file, describe)
            except (InputError, ResourceError, OSError) as error:  # which every rank raises
                entry["error"] = explain(error).message
            else:
                entry |= asdict(found)
                if not check:
                    console.show([*gap, *_table(file, found)])
                    gap = [""]
                elif damage:
                    entry["error"] = damage
                else:
                    console.show([f"{file}: ok (checksum {found.checksum})"])
        if "error" in entry:
            console.complain(str(entry["error"]))
        entries.append(entry)
    failed = sum("error" in entry for entry in entries)
    facts = {"files": entries, "failed": failed}
    if failed:
        verdict = "failed the check" if check else "could not be read"
        raise Failure(f"{failed} of {len(files)} files {verdict}", BAD_INPUT, facts)
    console.report(facts, [])


def _examined(file: Path, describe: Callable[[Path], gaugefix.Info]) -> tuple[gaugefix.Info, str]:
    """What the file holds, and the first sign of damage, which is empty for a sound file."""
    with warnings.catch_warnings(record=True) as caught, naming(file):
        for category in (OrderWarning, HeaderWarning):  # the verdict must not depend on filters
            warnings.simplefilter("always", category)
        found = describe(file)
    for warning in caught:
        console.warn(str(warning.message))
    signs = (OrderWarning, HeaderWarning) if found.scrambled else HeaderWarning
    conflicts = [str(each.message) for each in caught if issubclass(each.category, signs)]
    if conflicts:
        return found, conflicts[0]
    if found.checksum == "mismatch":
        return found, f"{file}: the checksum does not match the data"
    if not found.unitarity <= LIMIT:
        return found, (
            f"{file}: a matrix at site {found.unitarity_site} is {found.unitarity:.3g} from "
            f"SU({found.colours}), past the limit of {LIMIT:g}"
        )
    return found, ""


def _table(file: Path, found: gaugefix.Info) -> list[str]:
    return list(wording.table([("file", str(file)), *_rows(found)]))


def _rows(found: gaugefix.Info) -> Iterator[wording.Row]:
    storage = wording.storage(found.format, found.precision, found.rows)
    yield "holds", "a gauge field" if found.kind == "links" else "a gauge transformation"
    yield "group", (group := f"SU({found.colours})")
    yield "format", storage + ("" if found.byte_order == "none" else f", {found.byte_order}-endian")
    yield "extents", f"{dotted(found.extents)} ({'.'.join(axis_names(len(found.extents)))})"
    if found.checksum == "mismatch":
        yield "checksum", "mismatch, so the file may be damaged"
    else:
        yield "checksum", wording.checksum(found.checksum)
    yield (
        "unitarity",
        f"{found.unitarity:.2e} from {group} at worst, at site {found.unitarity_site}",
    )
    if found.boundaries is not None:
        yield "boundaries", wording.boundaries(found.boundaries)
        yield "plaquette", f"{found.plaquette:.12f}"
        yield "link trace", f"{found.link_trace:.12f}"
        yield "Landau", f"θ {found.landau_theta:.3e}, F {found.landau_functional:.12f}"
        thetas = (
            f"{found.coulomb_theta:.3e} on the worst slice, {found.coulomb_theta_mean:.3e} mean"
        )
        yield "Coulomb", f"θ {thetas}, F {found.coulomb_functional:.12f}"
    for number, (key, value) in enumerate(found.metadata.items()):
        text = " ".join(value.split())
        cut = "..." if len(text) > _LONGEST_VALUE else ""
        yield "" if number else "metadata", f"{key} = {text[:_LONGEST_VALUE]}{cut}"
