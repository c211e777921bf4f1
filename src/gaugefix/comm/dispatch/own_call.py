"""A call, run by one of our algorithms on the user's buffers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gaugefix.comm.dispatch.buffers import Buffer, bytes_of, datatype_of, holder_of
from gaugefix.comm.dispatch.calls import COLLECTIVES, CheckedCall
from gaugefix.comm.dispatch.runner import Runner
from gaugefix.comm.mpi import mpi_module
from gaugefix.comm.schedules.part import Part
from gaugefix.comm.schedules.steps import Span, packed
from gaugefix.comm.schedules.teams import Placement
from gaugefix.kernels.fields import Array

_NOTHING = np.empty(0, np.uint8)
_OPERATIONS: dict[str, tuple[np.ufunc, str]] = {  # with the kinds of number that MPI allows
    "SUM": (np.add, "iufc"),
    "PROD": (np.multiply, "iufc"),
    "MIN": (np.minimum, "iuf"),
    "MAX": (np.maximum, "iuf"),
}


def combiner(call: CheckedCall, op: Any) -> np.ufunc | None:
    """NumPy's function for `op`, or None for a reduction that only MPI itself can do."""
    mpi, dtype = mpi_module(), call.buffers[0].dtype
    for name, (ufunc, kinds) in _OPERATIONS.items():
        if op == getattr(mpi, name) and dtype is not None and dtype.kind in kinds:
            return ufunc
    return None


class OwnCall:
    """A checked call with its schedule, ready to run on any buffers of the same form.

    A schedule that only moves data counts in bytes, since ranks may use different types.
    """

    def __init__(
        self,
        mpi: Any,
        placement: Placement,
        call: CheckedCall,
        algorithm: str,
        combine: np.ufunc | None,
        scratch: Callable[[int], Array],
    ) -> None:
        # Some barriers are an allreduce of one byte, for which any operation will do.
        self._call, self._scratch, self._combine = call, scratch, combine or np.maximum
        reduces = COLLECTIVES[call.collective].reduces
        self._dtype = np.dtype(call.buffers[0].dtype if reduces else np.uint8)
        itemsize = self._dtype.itemsize
        sends = _spans("send", call.send, itemsize, copied=call.in_place)
        receives = _spans("receive", call.receive, itemsize, copied=False)
        part = Part(mpi.rank, placement, sends, receives, call.root, itemsize)
        if call.collective == "barrier":
            part.sends, part.receives = [part.scratch(1)], [part.scratch(1)]
        elif call.in_place and not receives:  # a root that keeps its block where it is
            part.sends = _spans("send", call.send, itemsize, copied=False)
            part.receives = [part.sends[mpi.rank]]
        self._copies_input = call.in_place and call.receive is not None
        self._is_written = call.collective != "bcast" or mpi.rank != call.root
        self._run = Runner(mpi, call.collective, algorithm, part)

    def __call__(self, sendbuf: Any, recvbuf: Any, *_: object) -> None:
        sent, received = self._call.send, self._call.receive
        send = receive = _NOTHING
        if received:
            receive = _packed(recvbuf, received) if received.dtype is None else bytes_of(recvbuf)
        if sent and (self._copies_input or sent.dtype is None):
            send = _packed(recvbuf if self._copies_input else sendbuf, sent)
        elif sent:
            send = bytes_of(sendbuf)
            if np.may_share_memory(send, receive):
                send = send.copy()
        with np.errstate(all="ignore"):  # MPI overflows in silence too
            scratch = self._scratch(self._run.scratch_bytes)
            self._run(send, receive, scratch, self._combine, self._dtype)
        if received and received.dtype is None and self._is_written:
            _through_mpi(recvbuf, received, receive, unpacking=True)


def _spans(buffer: str, blocks: Buffer | None, itemsize: int, copied: bool) -> list[Span]:
    """Where the blocks lie: end to end if they are `copied` or packed first, or else as given."""
    if blocks is None:
        return []
    scale = blocks.itemsize // itemsize
    if copied or blocks.dtype is None:
        return packed(buffer, [count * scale for count in blocks.counts])
    places = zip(blocks.displacements, blocks.counts, strict=True)
    return [Span(buffer, first * scale, count * scale) for first, count in places]


def _packed(spec: Any, blocks: Buffer) -> Array:
    """A copy of the blocks' bytes, end to end."""
    size = blocks.itemsize
    if blocks.dtype is not None:
        raw = bytes_of(spec)
        places = zip(blocks.displacements, blocks.counts, strict=True)
        return np.concatenate([raw[first * size : (first + n) * size] for first, n in places])
    copy = np.empty(sum(blocks.counts) * size, np.uint8)
    _through_mpi(spec, blocks, copy, unpacking=False)
    return copy


def _through_mpi(spec: Any, blocks: Buffer, copy: Array, unpacking: bool) -> None:
    """Only MPI knows where a derived type's bytes lie."""
    mpi = mpi_module()
    whole = datatype_of(spec).Create_indexed(blocks.counts, blocks.displacements).Commit()
    ends = [holder_of(spec), 1, whole], [copy, mpi.PACKED]
    mpi.COMM_SELF.Sendrecv(ends[unpacking], 0, recvbuf=ends[not unpacking], source=0)
    whole.Free()
