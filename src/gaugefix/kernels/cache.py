"""Find what an earlier run made of a kernel, without tracing it again.

A kernel is named by gaugefix's own source, its place there, and the signature of its arguments.
Whatever such a name cannot vouch for is traced in every run: a kernel or a class from another
package, a closure, an argument of an unknown type, and everything while the source is being
changed. Its machine code is still found in the cache, under the text that was emitted for it.
"""

import hashlib
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import TypeVar, cast

import numpy as np

from gaugefix.kernels import IMPORTED_AT
from gaugefix.tuning.store import cached_code

T = TypeVar("T")

_PACKAGE = Path(__file__).parents[1]
_SECONDS_TO_IMPORT = 10  # some files were read a little before IMPORTED_AT
_PLAIN = (type(None), bool, int, float, str, range)


class _NamelessError(Exception):
    """A value has no name by which another process would be sure to recognise it."""


def recalled(key: object, build: Callable[[], T]) -> T:
    """The result of `build`, from the cache if it is there.

    That result may depend only on `key` and on gaugefix's source.
    """

    def pickled() -> bytes:
        built = build()
        if not _unchanged_sources():  # a module that was imported late may be a newer one
            raise _NamelessError
        return pickle.dumps(built)

    if digest := _source_digest():
        with suppress(_NamelessError):
            name = f"{digest} {sys.version} {np.__version__} {_name_of(key)}"
            return cast(T, pickle.loads(cached_code(name, pickled)))
    return build()


def _name_of(value: object) -> str:
    if type(value) in _PLAIN or isinstance(value, np.dtype):
        return repr(value)
    if type(value) is tuple:
        return f"({', '.join(map(_name_of, value))})"
    if isinstance(value, np.number):
        return _name_of((value.dtype, value.item()))
    if isinstance(value, type | FunctionType):
        module, name = value.__module__, value.__qualname__
        is_there = getattr(sys.modules.get(module), name, None) is value
        if module.startswith("gaugefix.") and is_there and not getattr(value, "__closure__", None):
            return f"{module}.{name}"
    elif is_dataclass(value):
        return _name_of((type(value), *(getattr(value, part.name) for part in fields(value))))
    raise _NamelessError


@cache
def _source_digest() -> str | None:
    with suppress(OSError):
        if paths := _unchanged_sources():
            files = [(path.removeprefix(str(_PACKAGE)), _bytes_of(path)) for path in paths]
            return hashlib.sha256(pickle.dumps(files)).hexdigest()
    return None


def _bytes_of(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()


def _unchanged_sources() -> list[str]:
    """The package's source files, or none if they may differ from those that were imported."""
    with suppress(OSError):
        paths = sorted(_sources_in(str(_PACKAGE)))
        if all(os.stat(path).st_ctime < IMPORTED_AT - _SECONDS_TO_IMPORT for path in paths):
            return paths
    return []


def _sources_in(folder: str) -> Iterator[str]:
    """The .py files below a folder. `Path.rglob` would add several times as much to every start."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                yield entry.path
            elif entry.is_dir(follow_symlinks=False) and entry.name != "__pycache__":
                yield from _sources_in(entry.path)
