"""A folder's `gaugefix-report.jsonl`, or one output's receipt, which stays true through any kill.

An entry goes to a hidden note of its own before its outputs are published, and is appended to the
report after. So a note covers for a line that is missing or torn. Writers take turns, and each
command at last rewrites the report with one line a file.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gaugefix.errors import FormatError, InputError
from gaugefix.formats.ownership import taking_turns
from gaugefix.formats.staging import naming_errors, remove_leftovers, staged
from gaugefix.jobs.paths import Files
from gaugefix.jobs.resuming.entries import VERSION, Entry
from gaugefix.jobs.resuming.fingerprints import stamp_of

NAME = "gaugefix-report.jsonl"
_OPENING = b'{"version"'


class Report:
    """The list of the outputs in one folder. Nothing here is collective.

    `damaged` has the numbers of the lines that the last `read` could not understand.
    """

    def __init__(self, folder: Path, name: str = NAME) -> None:
        self.folder, self.path = folder, folder / name
        self.title = "report" if name == NAME else "receipt"
        self._latest: tuple[str, dict[str, Entry]] = "", {}
        self.damaged: list[int] = []

    @staticmethod
    def receipt_for(output: Path) -> "Report":
        return Report(output.parent, f".{output.name[-60:]}.receipt")

    def read(self) -> dict[str, Entry]:
        """The last entry for each key."""
        try:
            if (stamp := stamp_of(self.path)) != self._latest[0]:
                entries, self.damaged = read_report(self.path)
                self._latest = stamp, entries
        except FileNotFoundError:
            self._latest, self.damaged = ("", {}), []
        return self._latest[1]

    def entry_for(self, files: Files) -> Entry | None:
        """The line for these files, or else their note if any of its outputs was published."""
        note = None
        with suppress(FileNotFoundError):  # read first, since it is removed once it has its line
            note = read_report(self._note_for(files.key))[0].get(files.key)
        line = self.read().get(files.key)
        if note is None or note.provenance is None:
            return line
        if line and line.provenance and line.facts == note.facts:
            return line  # which has the stamps
        return note if note.provenance.any_found(files) else line

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep out other groups and commands. `note` and `append` need this."""
        lock = self.folder / f".{self.path.name}.lock"
        with naming_errors(self.path, instead_of=lock), taking_turns(lock):
            yield

    def note(self, entry: Entry) -> None:
        with staged(self._note_for(entry.key), overwrite=True) as temporary:
            temporary.write_bytes(entry.line())

    def append(self, entry: Entry) -> None:
        with self.path.open("a+b") as file:
            size = os.fstat(file.fileno()).st_size
            torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
            file.write(b"\n" * torn + entry.line())
            file.flush()
            os.fsync(file.fileno())
        if entry.provenance:
            self._note_for(entry.key).unlink(missing_ok=True)

    def add_failure(self, files: Files, entry: Entry) -> None:
        with self.locked():
            if not (files.output.exists() and _outranks(self.entry_for(files), entry, files)):
                self.append(entry)

    def settle(self, members: Sequence[Files], entries: Iterable[Entry] = ()) -> None:
        """Leave one line for each file, with `entries` among them, and no notes for `members`."""
        notes = [self._note_for(files.key) for files in members]
        given = {entry.key: entry for entry in entries}
        with self.locked():
            remove_leftovers([self.path, *notes])
            current = dict(self.read())
            for files in members:
                entry, new = self.entry_for(files), given.get(files.key)
                if new and not _outranks(entry, new, files):
                    entry = new
                if entry:
                    current[files.key] = entry
            text = b"".join(entry.line() for entry in current.values())
            if not self.path.exists() or text != self.path.read_bytes():
                with staged(self.path, overwrite=True) as temporary:
                    temporary.write_bytes(text)
            for note in notes:
                note.unlink(missing_ok=True)

    def _note_for(self, key: str) -> Path:
        return self.folder / f".gaugefix-{hashlib.sha256(key.encode()).hexdigest()[:24]}.note"


def _outranks(listed: Entry | None, new: Entry, files: Files) -> bool:
    """Whether `listed` accounts for the output that is there, and `new` knows nothing of that."""
    theirs, ours = (x.origin.outputs.get(x.key) if x and x.origin else None for x in (listed, new))
    if theirs is None or (ours and ours.same_content(theirs)):
        return False
    return theirs.found_at(files.output) is not None


def without_reports(paths: Sequence[Path]) -> list[Path]:
    """A wildcard over an output folder matches its report too. Some other file must remain."""
    if not (others := [path for path in paths if path.name != NAME]):
        raise InputError(f"{paths[0]}: this is an ensemble's report; give the fields beside it")
    return others


def read_report(path: Path) -> tuple[dict[str, Entry], list[int]]:
    """The last entry for each key, and the numbers of the damaged lines."""
    entries, damaged, text = {}, [], path.read_bytes()
    for number, line in enumerate(text.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            stored = json.loads(line, parse_constant=lambda _: None)
            version = stored["version"]
            entry = Entry.parsed(stored) if version <= VERSION else None
        except (ValueError, LookupError, TypeError, RecursionError):
            damaged.append(number)
            continue
        if entry is None:
            raise FormatError(
                f"{path}: line {number} has version {version}, and this gaugefix reads only "
                f"version {VERSION}; upgrade gaugefix"
            )
        entries[entry.key] = entry
    if damaged and not entries:
        start = text.strip(b"\0\n")[: len(_OPENING)]
        if not _OPENING.startswith(start):
            raise FormatError(
                f"{path}: this is not a report as gaugefix writes it, with one JSON object a line; "
                "move it away to do the work afresh"
            )
    return entries, damaged
