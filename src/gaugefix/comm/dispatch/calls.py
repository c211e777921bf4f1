"""Check the arguments of one collective call, as far as one rank can."""

from dataclasses import dataclass, replace
from itertools import accumulate
from numbers import Integral
from typing import Any

from gaugefix.comm.dispatch.buffers import Buffer, Shape, for_each_rank, is_in_place, parse
from gaugefix.errors import SettingsError


@dataclass(frozen=True)
class Collective:
    """The shapes of a collective's two buffers, each None if it has no such buffer."""

    send: Shape | None
    receive: Shape | None
    at_root: str | None = None  # the buffer that only the root has
    reduces: bool = False


COLLECTIVES = {
    "allreduce": Collective("one", "one", reduces=True),
    "alltoall": Collective("each", "each"),
    "alltoallv": Collective("counted", "counted"),
    "bcast": Collective(None, "one"),
    "reduce": Collective("one", "one", at_root="receive", reduces=True),
    "reduce_scatter": Collective("one", "one", reduces=True),
    "allgather": Collective("one", "each"),
    "allgatherv": Collective("one", "counted"),
    "gather": Collective("one", "each", at_root="receive"),
    "scatter": Collective("each", "one", at_root="send"),
    "barrier": Collective(None, None),
    "scan": Collective("one", "one", reduces=True),
}
UNSIZED = ("alltoallv", "barrier")  # they have no message size that all ranks know


@dataclass(frozen=True)
class CheckedCall:
    """One rank's checked arguments.

    A buffer is None where this rank has none. In place, `send` lies in the receive buffer.
    """

    collective: str
    root: int
    send: Buffer | None
    receive: Buffer | None
    in_place: bool

    @property
    def buffers(self) -> list[Buffer]:
        return [blocks for blocks in (self.send, self.receive) if blocks]

    @property
    def nbytes(self) -> int:
        """The bytes by which an algorithm is chosen, which are the same on every rank."""
        if self.collective in UNSIZED:
            return 0
        if self.collective in ("allgatherv", "reduce_scatter"):
            return max(sum(blocks.counts) * blocks.itemsize for blocks in self.buffers)
        return self.buffers[0].own_bytes(0)


def checked_call(
    collective: str, rank: int, ranks: int, send: Any, receive: Any, root: Any, counts: Any
) -> CheckedCall:
    """Raise `SettingsError` for any mistake in this rank's arguments.

    `counts` is the `recvcounts` of Reduce_scatter, and no other collective uses it.
    """
    kind = COLLECTIVES[collective]
    if not isinstance(root, Integral) or not 0 <= int(root) < ranks:
        raise SettingsError(f"root must be a rank from 0 to {ranks - 1}, not {root!r}")
    root, sent, received = int(root), None, None
    has_send = kind.send and (kind.at_root != "send" or rank == root)
    has_receive = kind.receive and (kind.at_root != "receive" or rank == root)
    in_place = bool(
        has_send and has_receive and is_in_place(receive if kind.at_root == "send" else send)
    )
    if kind.send and has_send and not (in_place and kind.at_root != "send"):
        sent = _given(send, "sendbuf", kind.send, ranks, False)
    if kind.receive and has_receive and not (in_place and kind.at_root == "send"):
        written = collective != "bcast" or rank != root
        received = _given(receive, "recvbuf" if kind.send else "buf", kind.receive, ranks, written)
    if in_place and received:
        sent = received if kind.send == kind.receive else _own(received, rank)
    if collective == "reduce_scatter" and sent and received:
        sent = _scattered(sent, counts, ranks)
        received = replace(received, counts=[sent.counts[rank]]) if in_place else received
    if sent and received:
        _require_match(sent, received, rank, kind.reduces)
    return CheckedCall(collective, root, sent, received, in_place)


def _given(spec: Any, name: str, shape: Shape, ranks: int, written: bool) -> Buffer:
    if is_in_place(spec):
        raise SettingsError(f"{name} cannot be None or IN_PLACE on this rank")
    return parse(spec, name, shape, ranks, written)


def _own(blocks: Buffer, rank: int) -> Buffer:
    """This rank's block alone, which is what it sends in place."""
    return replace(blocks, counts=[blocks.counts[rank]], displacements=[blocks.displacements[rank]])


def _scattered(whole: Buffer, counts: Any, ranks: int) -> Buffer:
    """The input of Reduce_scatter, cut into a block for each rank."""
    try:
        counts = for_each_rank(counts, ranks, "counts")
    except (TypeError, ValueError) as error:
        raise SettingsError(f"recvcounts: {error}") from error
    if min(counts) < 0 or sum(counts) != whole.counts[0]:
        raise SettingsError(f"recvcounts must share out the {whole.counts[0]} elements: {counts}")
    starts = accumulate(counts[:-1], initial=whole.displacements[0])
    return replace(whole, counts=counts, displacements=list(starts))


def _require_match(sent: Buffer, received: Buffer, rank: int, reduces: bool) -> None:
    """Bytes and derived types may stand for any other type, unless there is arithmetic."""
    types = [blocks.dtype for blocks in (sent, received)]
    if len(set(types)) > 1 and (reduces or all(t is not None and t != "u1" for t in types)):
        raise SettingsError(f"sendbuf holds {types[0]}, and recvbuf {types[1]}")
    if (gives := sent.own_bytes(rank)) != (takes := received.own_bytes(rank)):
        raise SettingsError(
            f"this rank's block has {gives} bytes in sendbuf, and {takes} in recvbuf"
        )
