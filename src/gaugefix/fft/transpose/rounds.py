"""The messages of a distributed transpose. Arrays are bytes."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gaugefix.comm.communicator import Communicator
from gaugefix.comm.mpi import LARGEST_MESSAGE
from gaugefix.comm.staging import StagedBlock, is_cuda_aware, run_staged
from gaugefix.fft.transpose.local import copy, move
from gaugefix.fft.transpose.tournament import Tournament
from gaugefix.kernels.arrays import on_device, overlap
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpus import pinned_zeros

PIECE = 2**19  # bytes set aside at a time, in place: they are still in cache when they are sent
# On a GPU each piece costs two waits, and may need as much pinned memory each way.
DEVICE_PIECE = 2**25
TAG = 32767  # the highest that MPI guarantees, clear of any halo in flight


class BlockExchange:
    """The messages of a tournament, for entries of `entry` bytes. Its methods are collective."""

    def __init__(self, comm: Communicator, tournament: Tournament, entry: int) -> None:
        self._comm, self._tournament, self._entry = comm, tournament, entry
        self._partners = tournament.partners(comm.rank)
        self._pinned: Array | None = None

    def prepare_for_device(self, block: int) -> None:
        """Before blocks of up to that size travel from a GPU. This alone is not collective."""
        if self._comm.size > 1 and self._pinned is None and not is_cuda_aware():
            self._pinned = pinned_zeros((2, min(block, DEVICE_PIECE)), np.uint8)

    def packed(self, source: Array, target: Array, scratch: Array) -> None:
        """Exchange blocks that lie end to end. `target` may be `source` itself."""
        rank, tournament = self._comm.rank, self._tournament
        for partner in self._partners:
            outgoing = source[tournament.outgoing(rank, partner, self._entry)]
            incoming = target[tournament.incoming(rank, partner, self._entry)]
            if partner == rank:
                move(incoming, outgoing)  # free if they coincide, and a memmove if they overlap
            elif target is source:
                self._replace(partner, outgoing, incoming, scratch)
            else:
                self._swap(partner, outgoing, incoming)

    def strided(self, sources: Sequence[Array], targets: Sequence[Array], scratch: Array) -> None:
        """Exchange [row, column, byte] views, one a rank, staging those that are not contiguous."""
        for partner in self._partners:
            source, target = sources[partner], targets[partner]
            if partner == self._comm.rank:
                copy(target, source)
                continue
            outgoing, incoming = source, target
            if not source.flags.c_contiguous:
                outgoing = scratch[: source.size].reshape(source.shape)
                copy(outgoing, source)
            if not target.flags.c_contiguous:
                incoming = scratch[-target.size :].reshape(target.shape)
            self._swap(partner, outgoing.reshape(-1), incoming.reshape(-1))
            if incoming is not target:
                copy(target, incoming)

    def _swap(self, partner: int, outgoing: Array, incoming: Array) -> None:
        if on_device(outgoing):
            for piece in _pieces(outgoing, incoming, DEVICE_PIECE):
                send, receive = self._staged(outgoing[piece], 0), self._staged(incoming[piece], 1)
                message = partial(self._sendrecv, partner, send.visible, receive.visible)
                run_staged(send, receive, message)
        else:
            for piece in _pieces(outgoing, incoming, LARGEST_MESSAGE):
                self._sendrecv(partner, outgoing[piece], incoming[piece])

    def _sendrecv(self, partner: int, outgoing: Array, incoming: Array) -> None:
        self._comm.mpi.Sendrecv(outgoing, partner, TAG, incoming, partner, TAG)

    def _staged(self, piece: Array, side: int) -> StagedBlock:
        return StagedBlock(
            piece, piece if self._pinned is None else self._pinned[side, : piece.size]
        )

    def _replace(self, partner: int, outgoing: Array, incoming: Array, scratch: Array) -> None:
        pieces = _pieces(outgoing, incoming, piece_size(outgoing))
        # What makes the order of the blocks safe holds for the pieces within one, too.
        for piece in reversed(pieces) if self._tournament.falling else pieces:
            leaving, landing = outgoing[piece], incoming[piece]
            if overlap(leaving, landing):
                scratch[: leaving.size] = leaving
                leaving = scratch[: leaving.size]
            self._swap(partner, leaving, landing)


def piece_size(data: Array) -> int:
    return DEVICE_PIECE if on_device(data) else PIECE


def _pieces(outgoing: Array, incoming: Array, size: int) -> list[slice]:
    """Both partners find the same, since each sends what the other receives."""
    return [slice(i, i + size) for i in range(0, max(outgoing.size, incoming.size), size)]
