"""mpi4py, the limit on the length of its messages, and the error for a freed communicator."""

from functools import cache
from typing import Any

from gaugefix.errors import SettingsError

LARGEST_MESSAGE = 2**30  # bytes; many MPI libraries count in 32 bits


@cache
def mpi_module() -> Any:
    """Importing it starts MPI, so that waits until someone brings a communicator."""
    from mpi4py import MPI

    return MPI


def freed_error() -> SettingsError:
    """Raised in place of MPI's own error, which ends the job under some error handlers."""
    return SettingsError("the communicator that this was made on has been freed")


def pieces(start: int, end: int) -> list[slice]:
    """Cut a range of bytes into messages. An empty range makes none."""
    return [slice(k, min(k + LARGEST_MESSAGE, end)) for k in range(start, end, LARGEST_MESSAGE)]
