"""The hidden file beside a measurement's output, with each finished file's numbers.

It is a `Report`, so it stays true through any kill. A line counts only for the same options and
the same content of its files. One more line vouches for the outputs.
"""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from gaugefix.errors import GaugefixError
from gaugefix.jobs.measuring.quantity import Numbers
from gaugefix.jobs.measuring.reading import FieldFiles
from gaugefix.jobs.measuring.request import Request
from gaugefix.jobs.paths import key_of
from gaugefix.jobs.resuming.entries import Entry, Provenance
from gaugefix.jobs.resuming.fingerprints import Fingerprint, fingerprint
from gaugefix.jobs.resuming.report import Report

_OUTPUTS = ""  # the key of their line, which no file has
_NO_INPUT = Fingerprint(0, "", "")


@dataclass(frozen=True)
class Outcome:
    """What became of one file: its `numbers`, or an `error`. If `skipped`, it was done before."""

    file: Path
    numbers: Numbers | None = None
    warnings: Sequence[str] = field(default_factory=list)
    error: Exception | None = None
    skipped: bool = False


class Receipt:
    """The kept work of the measurement that writes `output`. Nothing here is collective."""

    def __init__(self, output: Path) -> None:
        self.report = Report(output.parent, f".{output.name[-60:]}.measured")

    def earlier(self, files: FieldFiles, identity: Mapping[str, Any]) -> Outcome | None:
        """The kept numbers of this field, if they are from these options and these contents."""
        path = files.path
        entry = self.report.read().get(self._key(path))
        if not entry or not (origin := entry.provenance):
            return None
        others = {self._key(other): other for other in files.others}
        if origin.job != _as_stored(identity) or [*origin.outputs] != [*others]:
            return None
        try:
            stored, warned = entry.facts["numbers"], entry.facts["warnings"]
            if (
                entry.facts["crc32"] == _crc_of([stored, warned])
                and origin.input.found_at(path)
                and all(origin.found_at(*other) for other in others.items())
            ):
                return Outcome(path, Numbers(**stored), warned, skipped=True)
        except (LookupError, TypeError, GaugefixError, OSError):  # measuring it again will tell
            pass
        return None

    def add(
        self, done: Outcome, identity: Mapping[str, Any], inputs: Mapping[Path, Fingerprint]
    ) -> None:
        """`inputs` has all of the field's files."""
        assert done.numbers is not None
        numbers, warned = asdict(done.numbers), done.warnings
        facts = {"numbers": numbers, "warnings": warned, "crc32": _crc_of([numbers, warned])}
        others = {self._key(path): found for path, found in inputs.items() if path != done.file}
        origin = Provenance(identity, inputs[done.file], others)
        self._append(Entry(self._key(done.file), facts, origin))

    def vouch_for(self, outputs: Sequence[Path], request: Request, files: Sequence[Path]) -> None:
        """Note that these outputs hold the result of these files, and leave one line for each."""
        written = {key_of(path): fingerprint(path) for path in outputs}
        facts = {"files": [*map(self._key, files)]}
        self._append(Entry(_OUTPUTS, facts, Provenance(request.of_the_result, _NO_INPUT, written)))
        self.report.settle([])

    def is_superseded(self, output: Path, request: Request, files: Sequence[Path]) -> bool:
        """Whether it is as this request left it, from some of these files. Then nothing is lost."""
        entry = self.report.read().get(_OUTPUTS)
        return bool(
            entry
            and entry.provenance
            and entry.provenance.job == _as_stored(request.of_the_result)
            and isinstance(pooled := entry.facts.get("files"), list)
            and set(map(str, pooled)) <= set(map(self._key, files))
            and entry.provenance.found_at(key_of(output), output)
        )

    def _append(self, entry: Entry) -> None:
        with self.report.locked():
            self.report.append(entry)

    def _key(self, path: Path) -> str:
        """Relative, so that a study's folder may be moved whole."""
        return quote(os.fsencode(os.path.relpath(path, self.report.folder)))


def _crc_of(results: object) -> int:
    """A damaged digit leaves valid JSON, and would otherwise reach the result."""
    return zlib.crc32(json.dumps(results).encode())


def _as_stored(job: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(job))
