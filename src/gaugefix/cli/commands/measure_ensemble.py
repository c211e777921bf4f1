"""What `gaugefix measure` says and writes, as it works through an ensemble."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gaugefix import formats
from gaugefix.cli import console, failures, plots, wording
from gaugefix.cli.commands.measure_curves import CurvePresentation
from gaugefix.cli.commands.measure_lines import LinePresentation
from gaugefix.cli.commands.measure_report import EigenvaluePresentation, Presentation, file_line
from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.errors import ConvergenceError, SettingsError
from gaugefix.jobs.machine import Machine
from gaugefix.jobs.measuring.ensemble import measure_files
from gaugefix.jobs.measuring.lines import MeasuredLines
from gaugefix.jobs.measuring.propagators import MeasuredCurve
from gaugefix.jobs.measuring.quantity import Measured, Quantity
from gaugefix.jobs.measuring.receipt import Outcome, Receipt
from gaugefix.jobs.paths import same_file

_TABLES = (".csv", ".json")


@dataclass(frozen=True)
class Outputs:
    """Where the result goes. With `csv`, that is what is printed."""

    table: Path | None
    plot: Path | None
    csv: bool
    overwrite: bool

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.table, self.plot) if path]

    def check(self, inputs: Sequence[Path], replaceable: Sequence[Path] = ()) -> None:
        """Refuse, before any work, what could not be written. Not collective."""
        for flag, path in (("-o", self.table), ("--plot", self.plot)):
            if path and any(same_file(path, file) for file in inputs):
                raise SettingsError(f"{path}: {flag} is one of the inputs; choose another name")
        if table := self.table:
            if table.suffix.lower() not in _TABLES:
                raise SettingsError(f"{table}: -o needs a name that ends in {' or '.join(_TABLES)}")
            plots.check_writable(table, self.overwrite or table in replaceable)
        if self.plot:
            plots.check(self.plot, self.overwrite or self.plot in replaceable)


def measure_all(
    quantity: Quantity, files: Sequence[Path], outputs: Outputs, machine: Machine, groups: int
) -> None:
    request = quantity.request
    if outputs.plot and not quantity.is_pooled:
        raise SettingsError("--plot draws a propagator, and not the eigenvalue")
    comm, receipt = machine.comm, Receipt(outputs.paths[0]) if outputs.paths else None
    inputs = [*files, *(Path(x) for x in (request.original, request.lambda_) if x)]

    def replaceable(pooled: Sequence[Path]) -> list[Path]:
        """An earlier result is replaced unasked only if none of its fields would be lost."""
        ours = [x for x in outputs.paths if receipt and receipt.is_superseded(x, request, pooled)]
        outputs.check(inputs, ours)
        return outputs.paths if outputs.overwrite else ours

    def announce(outcome: Outcome) -> None:
        for warning in outcome.warnings:
            console.warn(console.with_flags(warning))
        if outcome.error and len(files) > 1:
            console.complain(_message(outcome))
        elif outcome.numbers and not outputs.csv:
            console.log(file_line(outcome.file, outcome.numbers, outcome.skipped))

    on_rank_zero(comm, replaceable, files)
    measured, outcomes = measure_files(quantity, files, machine, groups, receipt, announce)
    failed = [outcome for outcome in outcomes if outcome.error]
    if len(files) == 1 and (error := outcomes[0].error):
        raise error
    facts: dict[str, object] = {"failed": [{"file": x.file, "error": _message(x)} for x in failed]}
    if measured:
        shown, pooled = _presentation_of(measured), [*measured.files]
        facts = shown.facts() | facts
        on_rank_zero(comm, lambda: _write(shown, facts, outputs, replaceable(pooled)))
        if receipt:
            on_rank_zero(comm, receipt.vouch_for, outputs.paths, request, pooled)
        facts |= {"output": outputs.table, "plot": outputs.plot}
        lines = _lines(shown, outputs)
        if not failed and outputs.paths:
            return console.report_written(outputs.paths, facts, lines)
        if not failed:
            return console.report(facts, lines)
        console.show(lines)
    unconverged = all(isinstance(outcome.error, ConvergenceError) for outcome in failed)
    raise failures.of_some_files([str(x.file) for x in failed], len(outcomes), unconverged, facts)


def _message(failed: Outcome) -> str:
    assert failed.error is not None
    return failures.explain(failed.error).about(failed.file)


def _presentation_of(measured: Measured) -> Presentation[Any]:
    if isinstance(measured, MeasuredCurve):
        return CurvePresentation(measured)
    if isinstance(measured, MeasuredLines):
        return LinePresentation(measured)
    return EigenvaluePresentation(measured)


def _lines(shown: Presentation[Any], outputs: Outputs) -> list[str]:
    if outputs.csv:
        return shown.as_csv
    written = {"output": outputs.table, "plot": outputs.plot}
    lines = shown.summary()
    lines += wording.table((name, str(path)) for name, path in written.items() if path)
    if not outputs.table and (means := list(shown.table())):
        lines += ["", *means]
    return lines


def _write(
    shown: Presentation[Any],
    facts: Mapping[str, object],
    outputs: Outputs,
    replaceable: Sequence[Path],
) -> None:
    if table := outputs.table:
        if table.suffix.lower() == ".csv":
            text = "\n".join(shown.as_csv)
        else:
            text = json.dumps(
                console.fit_for_json({"version": console.JSON_VERSION, **facts}), indent=2
            )
        with formats.staged(table, table in replaceable) as staged:
            staged.write_text(f"{text}\n", encoding="utf-8")
    if outputs.plot:
        shown.draw(outputs.plot, outputs.plot in replaceable)
