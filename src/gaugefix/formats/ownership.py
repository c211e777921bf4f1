"""Who owns a temporary file, and locks, for jobs on several hosts that share a folder.

Nothing here uses the file system's locks: on a cluster they are often missing, or hold only
within one node.
"""

import os
import re
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

LONGEST_TURN = 60.0  # seconds, after which the holder of a lock is taken to have been killed

_TAG = re.compile(r"([0-9a-f]{8})-([0-9]{1,9})-[0-9a-f]{12}")
_in_use: set[str] = set()


@contextmanager
def owner_tag() -> Iterator[str]:
    """A unique text for a file's name or content, which identifies this host and process."""
    tag = f"{_host()}-{os.getpid()}-{os.urandom(6).hex()}"
    _in_use.add(tag)
    try:
        yield tag
    finally:
        _in_use.remove(tag)


def has_ended(tag: str) -> bool:
    """Whether the owner is known to be gone, which only its own host can tell."""
    match = _TAG.fullmatch(tag)
    if match is None or match[1] != _host():
        return False
    process = int(match[2])
    return tag not in _in_use if process == os.getpid() else not psutil.pid_exists(process)


@contextmanager
def taking_turns(lock: Path) -> Iterator[None]:
    """Keep others out of a short block, by a file that only one of them can create."""
    with owner_tag() as tag:
        try:
            _acquire(lock, tag)
            yield
        finally:
            with suppress(OSError):
                if _holder(lock) == tag:
                    lock.unlink()


def _acquire(lock: Path, tag: str) -> None:
    holder, since = None, time.monotonic()  # our own clock, since those of hosts may differ
    while True:
        with suppress(FileExistsError), lock.open("x", encoding="ascii") as file:
            file.write(tag)
            return
        if (found := _holder(lock)) != holder:
            holder, since = found, time.monotonic()
        if has_ended(found) or time.monotonic() - since > LONGEST_TURN:
            if _holder(lock) == found:  # it may have been released just before its holder ended
                lock.unlink(missing_ok=True)
        else:
            time.sleep(0.01)


def _holder(lock: Path) -> str:
    try:
        return lock.read_text("ascii", "replace")
    except OSError:
        return ""


def _host() -> str:
    """The host's name and process namespace, since containers may share only the name."""
    name = socket.gethostname()
    with suppress(OSError):
        name += os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(name)):08x}"
