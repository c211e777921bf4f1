"""Selection tables as text that people can edit."""

import errno
import math
import os
import re
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import platformdirs

from gaugefix.comm.dispatch.calls import UNSIZED
from gaugefix.comm.dispatch.table import Row, Table
from gaugefix.comm.schedules.registry import algorithms, require_algorithm
from gaugefix.errors import InputError, SettingsError
from gaugefix.tuning.store import replace_file

VERSION = 1
HEADING = "# collective  a node   ranks   algorithm < bytes, ..., algorithm for the rest"
_LARGEST_FILE = 2**20
_OPENING = f"""\
# The algorithm for each MPI collective. `gaugefix tune` writes rows here, and you may edit them.
# A job takes the rows for its ranks a node, or else those for 1; then the first of them with at
# least its ranks, or else the last; then the first entry whose limit exceeds the message's bytes.
version {VERSION}

{HEADING}
"""


def table_path(given: str | os.PathLike[str] | None = None) -> Path:
    """The file that is `given`, or else $GAUGEFIX_TABLE, or else the user's own."""
    if not isinstance(given, str | os.PathLike | None):
        raise SettingsError(f"`table` must be the path of a file, not {given!r}")
    own = os.environ.get("GAUGEFIX_TABLE")
    return Path(given or own or platformdirs.user_config_path("gaugefix") / "collectives.txt")


def read_table(given: str | os.PathLike[str] | None = None) -> Table:
    """A file that is `given` must exist, and the user's own need not."""
    path = table_path(given)
    return Table(_rows(path, _lines(path)).values() if given or path.exists() else ())


def merge_into(path: Path, rows: Iterable[Row]) -> None:
    """Replace or add these rows, and keep all else. Readers see the old file or the new one."""
    path = path.resolve()
    lines = (_lines(path) if path.exists() else []) or _OPENING.splitlines()
    if not any(map(_content, lines)):
        lines.append(f"version {VERSION}")
    for row in rows:
        cases = {number: old.case for number, old in _rows(path, lines).items()}
        if same := [number for number in cases if cases[number] == row.case]:
            _, mark, comment = lines[same[0] - 1].partition("#")
            lines[same[0] - 1] = f"{row}  {mark}{comment}".rstrip()
        else:
            later = (
                n - 1 for n, case in cases.items() if case[0] == row.case[0] and case > row.case
            )
            after = (n for n, case in cases.items() if case[0] == row.case[0])
            lines.insert(min(later, default=max(after, default=len(lines))), str(row))
    replace_file(path, "\n".join([*lines, ""]).encode("utf-8", "surrogateescape"))


def require_writable(path: Path) -> None:
    """Refuse a table that cannot be written, or that exists and is malformed."""
    if path.exists():
        read_table(path)
    folder = next(folder for folder in path.resolve().parents if folder.exists())
    if not folder.is_dir() or not all(os.access(p, os.W_OK) for p in (path, folder) if p.exists()):
        raise PermissionError(errno.EACCES, "The table cannot be written there", str(path))


def _lines(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(_LARGEST_FILE + 1)
    if "\0" in text or len(text) > _LARGEST_FILE:
        raise InputError(f"{path}: a selection table must be UTF-8 text, of at most 1 MiB")
    return text.rstrip().split("\n") if text.strip() else []


def _content(line: str) -> str:
    return line.partition("#")[0].strip().lower()


def _rows(path: Path, lines: list[str]) -> dict[int, Row]:
    """The rows, by their line numbers."""
    rows: dict[int, Row] = {}
    numbers: dict[object, int] = {}
    content = [(number, text) for number, text in enumerate(map(_content, lines), 1) if text]
    for number, text in content:
        try:
            if number == content[0][0]:
                _require_version(text)
                continue
            rows[number] = row = _row(text)
            if (first := numbers.setdefault(row.case, number)) != number:
                raise ValueError(f"line {first} already has this collective and these ranks")
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    return rows


def _require_version(text: str) -> None:
    if not (found := re.fullmatch(r"version\s+([0-9]+)", text)):
        raise ValueError(f"a selection table starts with `version {VERSION}`, not {text[:40]!r}")
    if int(found[1]) != VERSION:
        raise ValueError(f"this table has version {found[1]}, and this gaugefix reads {VERSION}")


def _row(text: str) -> Row:
    words = text.split(maxsplit=3)
    algorithms(words[0])  # which refuses an unknown collective
    if len(words) < 4:
        raise ValueError("a row needs a collective, ranks a node, a rank limit and algorithms")
    collective, per_node, most, rest = words
    entries = []
    for entry in rest.split(","):
        name, limited, limit = map(str.strip, entry.partition("<"))
        require_algorithm(collective, name)
        entries.append((name, _number(limit, "a byte limit") if limited else math.inf))
    if collective in UNSIZED and len(entries) > 1:
        raise ValueError(f"{collective} is chosen by ranks alone, so it takes one algorithm")
    if entries[-1][1] != math.inf:
        raise ValueError("the last algorithm takes all larger messages, so it has no limit")
    if any(a >= b for (_, a), (_, b) in pairwise(entries)):
        raise ValueError("every algorithm but the last needs a byte limit, and those must rise")
    ranks = math.inf if most == "any" else _number(most, "the rank limit, unless it is `any`,")
    return Row(collective, _number(per_node, "ranks a node"), ranks, tuple(entries))


def _number(word: str, what: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,17}", word):
        raise ValueError(f"{what} must be a positive whole number, not {word[:40]!r}")
    return int(word)
