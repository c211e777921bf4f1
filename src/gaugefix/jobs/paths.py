"""The files that a job reads and writes, and whether two names are one file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from gaugefix.errors import InputError, SettingsError
from gaugefix.io.checkpointing import DEFAULT_SECONDS, checkpoint_name

ENDING_OF_A_LAMBDA = ".lambda.npy"
# Of any file that a fixing may write beside its output: a Gribov copy, Λ or a snapshot.
ENDING_OF_AN_EXTRA = r"\.(copy[0-9]+|lambda\.npy|(?:theta|change)[0-9.]+e[-+][0-9]+)"


@dataclass(frozen=True, kw_only=True)
class Files:
    """The names of a job's files, and the options for reading and writing them.

    `format` and `precision` are the fixed field's; None means the input's.
    `antiperiodic` names the axes along which the input has a sign that its header may not mention.
    With `transform_only`, `output` gets g, and the field is only verified as it would be stored.
    `lambda_` gets the Λ of covariant gauge.
    `copies` is how many Gribov copies are stored too. With `low_memory`, the input is read again
    whenever it is needed, and is never in memory whole.
    """

    input: Path
    output: Path
    transform: Path | None = None
    transform_only: bool = False
    lambda_: Path | None = None
    start: Path | None = None
    overwrite: bool = False
    format: str | None = None
    precision: int | None = None
    rows: int | None = None
    extents: Sequence[int] | None = None
    antiperiodic: str | None = None
    ignore_checksum: bool = False
    low_memory: bool = False
    snapshots: tuple[float, ...] = ()
    snapshot_measure: str = "theta"
    copies: int = 0
    checkpoint: Path | None = None
    checkpoint_every: float = DEFAULT_SECONDS

    @property
    def outputs(self) -> dict[str, Path]:
        """Every file to be written, the main one first, under the option that asks for it."""
        named = {
            "`output`": self.output,
            "`transform`": self.transform,
            "`save_lambda`": self.lambda_,
        }
        named |= {f"the snapshot at {x!r}": self.snapshot(x) for x in self.snapshots}
        named |= {f"copy {number}": self.copy(number) for number in range(self.copies)}
        return {option: path for option, path in named.items() if path}

    @property
    def key(self) -> str:
        return key_of(self.output)

    @property
    def keyed(self) -> dict[str, Path]:
        """The outputs, under the keys that a report has for them."""
        apart = {"transform": self.transform, "lambda": self.lambda_}
        keyed = {key_of(path): path for path in self.outputs.values() if path not in apart.values()}
        for name, path in apart.items():
            if path:  # in another folder, it may have the name of another output
                key = key_of(path)
                keyed[f"{name}/{key}" if key in keyed else key] = path
        return keyed

    @property
    def transform_format(self) -> str:
        """That of every g that is written, snapshots included."""
        if self.transform_only and self.format in ("npy", "scidac"):
            return self.format
        g = self.transform_output
        return "npy" if g and g.suffix == ".npy" else "scidac"

    @property
    def replaces_start(self) -> bool:
        start, new = self.start, self.transform_output
        return start is not None and new is not None and same_file(start, new)

    @property
    def transform_output(self) -> Path | None:
        return self.output if self.transform_only else self.transform

    def snapshot(self, level: float) -> Path:
        spelt = np.format_float_scientific(level, trim="-", exp_digits=1)
        return Path(f"{self.output}.{self.snapshot_measure}{spelt}")

    def copy(self, number: int) -> Path:
        return Path(f"{self.output}.copy{number}")

    def names_an_extra(self, name: str) -> bool:
        """Whether some job with this output would give a copy or a snapshot this name."""
        return bool(re.fullmatch(re.escape(self.output.name) + ENDING_OF_AN_EXTRA, name))


def key_of(path: Path) -> str:
    """A file's name in ASCII, which is the same in every locale."""
    return quote(os.fsencode(path.name))


def lambda_in(folder: Path, field: Path) -> Path:
    """The file of a field's Λ, in a folder that has those of an ensemble."""
    return folder / (field.name + ENDING_OF_A_LAMBDA)


def lambda_files(given: Path, fields: Sequence[Path]) -> list[Path]:
    """That of each field, from a folder, or for one field from its own file."""
    if given.is_dir():
        return [lambda_in(given, field) for field in fields]
    if not given.exists():
        raise InputError(f"{given}: no such file or folder")
    if len(fields) > 1:
        raise SettingsError(f"{given}: for several fields, `lambda_` must be a folder")
    return [given]


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        obstacle = Path(error.filename)
        if obstacle.exists():
            raise InputError(f"{obstacle}: this is a file, and a folder is needed") from error
        raise InputError(
            f"{obstacle}: this is a link to {obstacle.readlink()}, which does not exist; "
            "make that folder, or remove the link"
        ) from error


def refuse_shared_paths(files: Files, plot: Path | None = None) -> None:
    """Only `start` and the new g may be one file: tightening g in place loses nothing."""
    written = {**files.outputs, "`checkpoint`": files.checkpoint, "`plot`": plot}
    if files.checkpoint:
        for number in range(files.copies):
            written[f"the checkpoint of copy {number}"] = checkpoint_name(files.checkpoint, number)
    taken = {place_of(files.input): "the input"}
    for name, path in written.items():
        if path is None:
            continue
        other = taken.setdefault(place_of(path), name)
        if files.start and path is not files.transform_output and same_file(files.start, path):
            other = "`start`"
        if other != name:
            raise SettingsError(
                f"{path}: {other} and {name} are the same file; choose another name"
            )


def refuse_collisions(members: Sequence[Files], report: str) -> None:
    """Refuse an ensemble whose outputs would replace each other, an input or the `report`."""
    inputs = {place_of(files.input): files.input for files in members}
    owners: dict[Path, Path] = {}
    for files in members:
        for output in files.outputs.values():
            if output.name == report:
                raise SettingsError(
                    f"{files.input}: that name is the report's; leave this input out"
                )
            if output in owners:
                raise SettingsError(
                    f"{owners[output]} and {files.input} would both be written to {output}; "
                    "outputs keep the inputs' names, so those must differ"
                )
            if (input := inputs.get(place_of(output))) is not None:
                raise SettingsError(
                    f"{output}: this output and the input {input} are the same file; "
                    "choose another `output_dir`"
                )
            owners[output] = files.input


def refuse_to_replace(output: Path, inputs: Mapping[str, Path]) -> None:
    """The `inputs` are given under the words for them."""
    for name, path in inputs.items():
        if same_file(path, output):
            raise SettingsError(
                f"{output}: {name} and the output are the same file; choose another name"
            )


def same_file(a: Path, b: Path) -> bool:
    return place_of(a) == place_of(b)


def place_of(path: Path) -> object:
    """The same for every name of a file, whether or not it exists."""
    try:
        status = os.stat(os.path.realpath(path))
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
