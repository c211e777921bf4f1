"""Move a whole field between the host and a GPU, through two pinned buffers in turn.

The driver would take pageable memory through small buffers of its own, on one core. Here several
cores copy one piece while the bus carries the other. Pinning the field itself would cost more than
the transfer.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpus import import_cupy, pinned_zeros

if TYPE_CHECKING:
    from concurrent.futures import Executor

PIECE_BYTES = 2**23
LEAST_BYTES = 4 * PIECE_BYTES  # for less, pinning the buffers takes longer than it saves
_COPYING_THREADS = 4


def is_worthwhile(array: Array) -> bool:
    return array.nbytes >= LEAST_BYTES


def send(values: Array, array: Any) -> None:
    """Overwrite `array` on the current GPU. Both are contiguous, and of one shape and type."""
    stream, sent = import_cupy().cuda.get_current_stream(), list[Any]()
    with _pieces(values, array) as (pieces, threads):
        for here, buffer, there in pieces:
            if len(sent) >= 2:
                sent[-2].synchronize()  # that piece has left this buffer
            _copy(here, buffer, threads)
            there.set(buffer)
            sent.append(stream.record())


def fetch(array: Any) -> Array:
    """A copy of a contiguous array on the current GPU."""
    stream, values = import_cupy().cuda.get_current_stream(), np.empty(array.shape, array.dtype)

    def requested(_: Array, buffer: Array, there: Any) -> Any:
        there.get(out=buffer, blocking=False)
        return stream.record()

    with _pieces(values, array) as (pieces, threads):
        arrivals = [requested(*piece) for piece in pieces[:2]]
        for k, (here, buffer, _) in enumerate(pieces):
            arrivals[k].synchronize()
            _copy(buffer, here, threads)
            arrivals += [requested(*piece) for piece in pieces[k + 2 : k + 3]]
    return values


@contextmanager
def _pieces(
    values: Array, array: Any
) -> Iterator[tuple[list[tuple[Array, Array, Any]], "Executor"]]:
    """Each piece on the host, in its buffer and on the GPU; and the threads that copy them."""
    from concurrent.futures import ThreadPoolExecutor  # most runs have no use for it

    here, there, size = values.reshape(-1), array.reshape(-1), PIECE_BYTES // values.itemsize
    buffers = pinned_zeros((2, size), values.dtype)
    pieces = [
        (here[n : n + size], buffers[k % 2, : len(here) - n], there[n : n + size])
        for k, n in enumerate(range(0, len(here), size))
    ]
    try:
        with ThreadPoolExecutor(_COPYING_THREADS) as threads:
            yield pieces, threads
    finally:
        import_cupy().cuda.get_current_stream().synchronize()  # the buffers are freed next


def _copy(source: Array, target: Array, threads: "Executor") -> None:
    list(threads.map(np.copyto, *(np.array_split(x, _COPYING_THREADS) for x in (target, source))))
