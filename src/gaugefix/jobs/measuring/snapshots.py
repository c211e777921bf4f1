"""Find the snapshots of a fixing, and the field that they rotate.

A snapshot is a g for the fixing's input. So the fixed field alone cannot give its links.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gaugefix.errors import InputError, SettingsError, warn
from gaugefix.jobs.paths import key_of, place_of
from gaugefix.jobs.resuming import report

_SNAPSHOT = re.compile(r"(.+)\.((theta|change)([0-9]+(?:\.[0-9]+)?e[-+][0-9]+))", re.DOTALL)


@dataclass(frozen=True)
class StageFile:
    """One file on the way to a gauge: links, or a g for the links in `original`.

    `name` is a snapshot's ending, such as "theta1e-8", or else "field" or "transform".
    """

    file: Path
    name: str
    original: Path | None = None

    @property
    def level(self) -> float:
        """That of a snapshot. Any other stage counts as the end of its fixing."""
        match = _SNAPSHOT.fullmatch(self.file.name)
        return float(match[4]) if match and self.original else 0.0


def without_their_snapshots(paths: Sequence[Path]) -> list[Path]:
    """Leave out the snapshots that a wildcard matched beside their output, which brings them."""
    given = {place_of(path) for path in paths}
    matches = [(path, _SNAPSHOT.fullmatch(path.name)) for path in paths]
    return [path for path, m in matches if not m or place_of(path.parent / m[1]) not in given]


def stages_of_each(
    paths: Sequence[Path], are_links: Sequence[bool], original: Path | None
) -> dict[Path, list[StageFile]]:
    """For each field among the `paths`, its stages, under the file of the last and tightest.

    Not collective. The output of a fixing brings the snapshots beside it, which rotate `original`:
    a file, a folder with the same names, or by default the input that the fixing's receipt or
    report names. Any other g rotates the field that was given before it.
    """
    if original and not original.exists():
        raise InputError(f"{original}: no such file or folder")
    groups: list[tuple[Path, bool, list[Path]]] = []
    for path, is_field in zip(paths, are_links, strict=True):
        if is_field or not groups or not groups[-1][1]:
            groups.append((path, is_field, []))
        else:
            groups[-1][2].append(path)
    if original and not original.is_dir() and len(groups) > 1:
        raise SettingsError(f"{original}: for several fields, `original` must be a folder")

    found = []
    for path, is_field, transforms in groups:
        if transforms:
            found.append([StageFile(path, "field"), *_in_order(transforms, path)])
        else:
            found.append(_of_an_output(path, is_field, original))
    _require_the_same_stages(found)
    return {stages[-1].file: stages for stages in found}


def _require_the_same_stages(fields: Sequence[Sequence[StageFile]]) -> None:
    first, *rest = (", ".join(stage.name for stage in stages) for stages in fields)
    for stages, names in zip(fields[1:], rest, strict=True):
        if names != first:
            raise InputError(
                f"{stages[-1].file}: has the stages {names}, and {fields[0][-1].file} has {first}; "
                "fields are averaged, so they need the same snapshots. A field before fixing "
                "belongs in `original`"
            )


def _of_an_output(output: Path, is_field: bool, given: Path | None) -> list[StageFile]:
    snapshots = [
        path
        for path in output.parent.iterdir()
        if (match := _SNAPSHOT.fullmatch(path.name)) and match[1] == output.name
    ]
    if is_field and not snapshots:
        return [StageFile(output, "field")]
    original = (given / output.name if given.is_dir() else given) if given else _input_of(output)
    if original is not None:
        last = StageFile(output, "field") if is_field else _in_order([output], original)[0]
        return [*_in_order(snapshots, original), last]
    advice = "the field before fixing, which was not found; name it with `original`"
    if not is_field:
        raise InputError(f"{output}: this is a gauge transformation, so it needs {advice}")
    warn(f"{output}: left out its snapshots, since they rotate {advice}", UserWarning)
    return [StageFile(output, "field")]


def _in_order(transforms: Sequence[Path], original: Path) -> list[StageFile]:
    matches = [(path, _SNAPSHOT.fullmatch(path.name)) for path in transforms]
    stages = [StageFile(path, m[2] if m else "transform", original) for path, m in matches]
    return sorted(stages, key=lambda stage: -stage.level)


def _input_of(output: Path) -> Path | None:
    """The input that the receipt or the report names, if it is there with the same content."""
    for listing in (report.Report.receipt_for(output), report.Report(output.parent)):
        entry = listing.read().get(key_of(output))
        if entry is None or entry.success is None or entry.origin is None:
            continue
        input, written = (Path(str(entry.success.facts.get(x))) for x in ("input", "output"))
        # Both are relative to the folder in which the fixing ran, which may not be this one.
        then = output.joinpath(*[".."] * len(written.parts)).resolve()
        for candidate in (input, then / input):
            if entry.origin.input.found_at(candidate):
                return candidate
    return None
