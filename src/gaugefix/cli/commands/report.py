"""`gaugefix report`."""

import csv as csv_module
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from gaugefix.cli import console, options
from gaugefix.errors import SettingsError
from gaugefix.jobs.resuming.entries import Entry
from gaugefix.jobs.resuming.report import NAME, read_report

Facts = Mapping[str, Any]

# Each column's heading, and the place of its value in a line of the report.
_CSV_COLUMNS = {
    **{name: name for name in ("name", "status", "gauge", "method", "tolerance")},
    **{name: name for name in ("theta", "functional", "iterations")},
    **{f"{step}_seconds": f"seconds.{step}" for step in ("read", "compile", "fix", "write")},
    **{name: name for name in ("checksum", "input", "error", "colours")},
}
# Likewise, with the format of a number.
_TABLE_COLUMNS = {
    "name": ("name", ""),
    "status": ("status", ""),
    "gauge": ("gauge", ""),
    "theta": ("theta", ".3e"),
    "F": ("functional", ".12f"),
    "iterations": ("iterations", ""),
    "seconds": ("seconds.fix", ".3f"),
    "colours": ("colours", ""),
    "error": ("error", ""),
}


def report(
    folder: Annotated[Path, options.argument("DIR", "An --output-dir, or the report in it.")],
    csv: Annotated[
        bool, options.option(options.OUTPUT, "", "Print CSV, with every digit.", "--csv")
    ] = False,
    json: options.Json = False,
) -> None:
    """Print what became of each file of an ensemble.

    Reads DIR/gaugefix-report.jsonl, which --output-dir keeps. It may be used while a job runs.

    \b
    Examples:
      gaugefix report landau
      gaugefix report landau --csv > landau.csv
    """
    if csv and json:
        raise SettingsError("--csv and --json exclude each other")
    path = folder if folder.is_file() else folder / NAME
    entries, damaged = read_report(path)
    for number in damaged:
        console.warn(f"{path}: line {number} is damaged, and is left out")
    rows = sorted(map(_facts_of_the_output, entries.values()), key=_natural_order)
    for row in rows:
        if "later_error" in row:
            console.warn(f"{row.get('name')}: stands, but a later run failed: {row['later_error']}")
    for row in filter(_checksum_ignored, rows):
        console.warn(f"{row.get('name')}: its input had a wrong checksum, which was ignored")
    console.report({"report": path, "files": rows}, _as_csv(rows) if csv else _as_table(rows))


def _facts_of_the_output(entry: Entry) -> Facts:
    """Those of the output that is there, with the error of any later failure to replace it."""
    if entry.earlier is None:
        return entry.facts
    return {**entry.earlier.facts, "later_error": entry.facts.get("error")}


def _checksum_ignored(facts: Facts) -> bool:
    return facts.get("checksum") == "mismatch"


def _natural_order(facts: Facts) -> list[str | int]:
    """cfg.900 before cfg.1000."""
    parts = re.split(r"([0-9]{1,255})", str(facts.get("name")))
    return [int(part) if k % 2 else part for k, part in enumerate(parts)]


def _value(facts: Facts, place: str) -> object:
    found: object = facts
    for key in place.split("."):
        found = found.get(key) if isinstance(found, Mapping) else None
    return found


def _as_table(rows: Sequence[Facts]) -> list[str]:
    def cell(value: object, form: str) -> str:
        if isinstance(value, int | float):
            return format(value, form)
        return "" if value is None else console.printable(str(value))

    rows = [
        {**row, "status": f"{row.get('status')} (--ignore-checksum)"}
        if _checksum_ignored(row)
        else row
        for row in rows
    ]
    cells = [list(_TABLE_COLUMNS)]
    cells += [[cell(_value(row, at), form) for at, form in _TABLE_COLUMNS.values()] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in cells]


def _as_csv(rows: Sequence[Facts]) -> list[str]:
    def cell(value: object) -> object:
        is_text = not (value is None or isinstance(value, int | float))
        return console.csv_text(str(value), "'") if is_text else value

    text = io.StringIO()
    csv_module.writer(text, lineterminator="\n").writerow(_CSV_COLUMNS)
    writer = csv_module.writer(text, lineterminator="\n", quoting=csv_module.QUOTE_NONNUMERIC)
    writer.writerows([cell(_value(row, at)) for at in _CSV_COLUMNS.values()] for row in rows)
    return text.getvalue().removesuffix("\n").split("\n")
