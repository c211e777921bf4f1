"""Files that appear whole or not at all."""

import errno
import os
import re
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from gaugefix.comm.communicator import SERIAL, Communicator
from gaugefix.comm.rank_zero import on_rank_zero
from gaugefix.formats.ownership import has_ended, owner_tag

_STEM_LENGTH = 48
_TEMPORARY = re.compile(r"\.(.*)\.(([0-9a-f]{8}-[0-9]+-)?[0-9a-f]{12})\.part", re.DOTALL)
_ABANDONED_AFTER = 7 * 86400  # seconds; a job leaves its files untouched while it iterates


@contextmanager
def staged(
    path: str | os.PathLike[str], overwrite: bool = False, comm: Communicator = SERIAL
) -> Iterator[Path]:
    """Give an empty file beside `path`, which takes that name if the block ends without error.

    Collective.
    """
    with _temporary(path, overwrite, comm) as temporary:
        yield temporary
        comm.barrier()
        on_rank_zero(comm, publish, {Path(path): temporary}, overwrite)


@contextmanager
def temporaries(
    paths: Iterable[Path], overwrite: bool, comm: Communicator
) -> Iterator[dict[Path, Path]]:
    """Give an empty file beside each path, for the block to `publish`. Collective."""
    with ExitStack() as stack:
        yield {path: stack.enter_context(_temporary(path, overwrite, comm)) for path in paths}


@contextmanager
def _temporary(path: str | os.PathLike[str], overwrite: bool, comm: Communicator) -> Iterator[Path]:
    """Any rank that fails removes the file, since rank 0 may never get the chance."""
    comm.require_same({"the output": str(Path(path)), "`overwrite=True`": bool(overwrite)})
    with comm.together():
        final = file_path(path)
        if comm.rank == 0:
            check_destination(final, overwrite)
    with owner_tag() as tag:
        temporary = final.with_name(f".{_stem(final)}.{comm.broadcast(tag)}.part")
        with naming_errors(final, instead_of=temporary):
            try:
                with comm.together():
                    if comm.rank == 0:
                        temporary.touch(exist_ok=False)  # mkstemp's mode would ignore the umask
                with comm.together():
                    if not temporary.exists():
                        cause = f"Rank {comm.rank} does not share this folder with rank 0"
                        raise OSError(errno.ENOENT, cause, str(final))
                yield temporary
            finally:
                with suppress(OSError):  # it is gone, or was never made
                    temporary.unlink()


def publish(staged: Mapping[Path, Path], overwrite: bool) -> None:
    """Give temporary files their final names. The first comes last, to show that all are there."""
    for final, temporary in reversed(list(staged.items())):
        with naming_errors(final, instead_of=temporary):
            _flush(temporary)
            if overwrite:
                os.replace(temporary, final)
            else:
                try:
                    os.link(temporary, final)  # unlike a rename, this fails if the name is taken
                except OSError:
                    check_destination(final, overwrite)  # passes if the file system has no links
                    os.replace(temporary, final)
                temporary.unlink(missing_ok=True)
        with suppress(OSError):  # some file systems cannot flush a folder
            _flush(final.parent)


def remove_leftovers(paths: Iterable[Path]) -> None:
    """Remove the temporary files that killed writers of these left, and none that may be in use."""
    ours = {(path.parent, _stem(path)) for path in paths}
    for folder in {folder for folder, _ in ours}:
        for name in os.listdir(folder):
            if (match := _TEMPORARY.fullmatch(name)) and (folder, match[1]) in ours:
                with suppress(FileNotFoundError, PermissionError):
                    age = time.time() - (folder / name).stat().st_mtime
                    no_owner = match[3] is None  # as version 0.1 named them
                    if no_owner or has_ended(match[2]) or age > _ABANDONED_AFTER:
                        (folder / name).unlink()


def names_a_folder(path: str | os.PathLike[str]) -> bool:
    """Whether it is spelt like `sub/`, which `Path` would shorten to the name of a file."""
    return os.path.basename(path) in ("", ".", "..")


def file_path(path: str | os.PathLike[str]) -> Path:
    if names_a_folder(path):
        cause = "This names a directory, and the name of a file is needed"
        raise IsADirectoryError(errno.EISDIR, cause, os.fspath(path))
    return Path(path)


@contextmanager
def naming_errors(path: str | os.PathLike[str], instead_of: Path | None = None) -> Iterator[None]:
    """Put `path` on OSErrors that name no file, or that name `instead_of`."""
    try:
        yield
    except OSError as error:
        unnamed = error.filename is None or str(error.filename) == str(instead_of)
        if error.errno is None or not unnamed:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error


def _stem(final: Path) -> str:
    """The name, or if that is too long to add to, its beginning and a hash of the whole."""
    if len(final.name) <= _STEM_LENGTH:
        return final.name
    return f"{final.name[:_STEM_LENGTH]}~{zlib.crc32(os.fsencode(final.name)):08x}"


def check_destination(final: Path, overwrite: bool) -> None:
    if final.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(final))
    if final.exists() and not final.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(final))
    if not overwrite and os.path.lexists(final):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(final))


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
