"""Exchange with a few neighbours, by point-to-point messages.

MPI's own neighbour collectives are avoided: some libraries swap the two halos of a periodic
axis that has one or two ranks.
"""

from collections import Counter
from collections.abc import Sequence, Sized
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from gaugefix.comm.communicator import Communicator, communicator
from gaugefix.comm.mpi import freed_error, mpi_module, pieces
from gaugefix.comm.staging import for_mpi, from_dlpack, wait_for_the_device
from gaugefix.errors import SettingsError
from gaugefix.kernels.arrays import address, on_device, overlap
from gaugefix.kernels.fields import Array

_Edge = tuple[int, int]  # a rank, and how many times it was listed before: the message's tag


class Neighbours:
    """The `sources` that this rank receives from, and the `destinations` it sends to. Collective.

    A rank may list itself, or a neighbour more than once: the k-th block that a sends to b
    arrives as the k-th that b receives from a.
    """

    def __init__(self, comm: Any, sources: Sequence[int], destinations: Sequence[int]) -> None:
        self._comm = comm = communicator(comm)
        with comm.together():
            self._sources = _edges("sources", sources, comm)
            self._destinations = _edges("destinations", destinations, comm)
        sending, expected = Counter(map(int, destinations)), Counter(map(int, sources))
        offered = comm.exchange([sending[rank] for rank in range(comm.size)])
        with comm.together():
            for rank, times in enumerate(offered):
                if times != expected[rank]:
                    raise SettingsError(
                        f"rank {rank} lists rank {comm.rank} as a destination {times} times, "
                        f"but is listed there as a source {expected[rank]} times"
                    )

    def alltoallv(
        self,
        sendbuf: Array,
        sendcounts: Sequence[int],
        sdispls: Sequence[int] | None,
        recvbuf: Array,
        recvcounts: Sequence[int],
        rdispls: Sequence[int] | None,
    ) -> Array:
        """Send block k of `sendbuf` to destination k, and fill block k of `recvbuf` from source k.

        Counts and displacements are in elements; displacements of None pack the blocks in order.
        Collective: a mistake on any rank raises on all, before anything is sent.
        """
        self.plan(sendbuf, sendcounts, sdispls, recvbuf, recvcounts, rdispls).run()
        return recvbuf

    def plan(
        self,
        sendbuf: Array,
        sendcounts: Sequence[int],
        sdispls: Sequence[int] | None,
        recvbuf: Array,
        recvcounts: Sequence[int],
        rdispls: Sequence[int] | None,
    ) -> "Exchange":
        """Check an `alltoallv` once, to `start` it and `wait` for it many times. Collective."""
        comm = self._comm
        with comm.together():
            sendbuf = from_dlpack(sendbuf, "the send buffer", SettingsError)
            recvbuf = from_dlpack(recvbuf, "the receive buffer", SettingsError)
            outgoing = _blocks("send", sendbuf, sendcounts, sdispls, len(self._destinations))
            incoming = _blocks("receive", recvbuf, recvcounts, rdispls, len(self._sources))
            if on_device(sendbuf) != on_device(recvbuf):
                raise SettingsError("both buffers must lie on the GPU, or neither")
            _require_room_to_write(recvbuf, incoming, outgoing)
        sends = dict(zip(self._destinations, outgoing, strict=True))
        receives = dict(zip(self._sources, incoming, strict=True))
        promises: list[list[str]] = [[] for _ in range(comm.size)]
        for (rank, _), block in sends.items():
            promises[rank].append(f"{block.size} of {block.dtype}")
        promised = comm.exchange(promises)
        with comm.together():
            for (rank, tag), block in receives.items():
                if promised[rank][tag] != (wanted := f"{block.size} of {block.dtype}"):
                    raise SettingsError(
                        f"counts or types disagree: rank {rank} sends {promised[rank][tag]} to "
                        f"rank {comm.rank}, which expects {wanted}"
                    )
            return Exchange(comm, sends, receives)


class Exchange:
    """A planned exchange with the neighbours.

    Neither buffer may be touched between `start` and `wait`. On a GPU, both calls come after the
    work in CuPy's current stream. Exchanges on one communicator share their tags, so all ranks must
    start them in the same order.
    """

    def __init__(
        self, comm: Communicator, sends: dict[_Edge, Array], receives: dict[_Edge, Array]
    ) -> None:
        self._comm = comm
        self._copies = [(receives[edge], sends[edge]) for edge in sends if edge[0] == comm.rank]
        incoming, outgoing = (
            {
                edge: for_mpi(block)
                for edge, block in blocks.items()
                if edge[0] != comm.rank and block.size
            }
            for blocks in (receives, sends)
        )
        self._incoming, self._outgoing = list(incoming.values()), list(outgoing.values())
        self._messages = [
            (getattr(comm.mpi, post), staged.visible.view(np.uint8)[piece], rank, tag)
            for post, blocks in (("Irecv", incoming), ("Isend", outgoing))
            for (rank, tag), staged in blocks.items()
            for piece in pieces(0, staged.visible.nbytes)
        ]
        self._any_block = next(iter([*sends.values(), *receives.values()]), np.empty(0))
        self._requests: list[Any] = []

    def start(self) -> None:
        """Post the messages, and copy the blocks that this rank sends to itself."""
        if self._comm.freed:
            raise freed_error()
        self.receive()  # messages of an earlier start would otherwise land after the next `wait`
        for staged in self._outgoing:
            staged.copy_to_host()
        if self._messages:
            wait_for_the_device(self._any_block)
        self._requests = [post(piece, rank, tag) for post, piece, rank, tag in self._messages]
        for destination, source in self._copies:
            destination[...] = source

    def receive(self) -> None:
        """As `wait`, but on a GPU only later work in the current stream may use the buffers."""
        if self._requests:
            mpi_module().Request.Waitall(self._requests)
            self._requests = []
            for staged in self._incoming:
                staged.copy_to_device()

    def wait(self) -> None:
        """Return when all blocks have left and arrived."""
        self.receive()
        wait_for_the_device(self._any_block)  # any stream may use the buffers next

    def run(self) -> None:
        """`start`, and then `wait`."""
        self.start()
        self.wait()

    def run_in_stream(self) -> None:
        """`start`, and then `receive`, so that the host does not wait for the last copy."""
        self.start()
        self.receive()


def _edges(name: str, ranks: Sequence[int], comm: Communicator) -> list[_Edge]:
    if not isinstance(ranks, Sized) or not np.iterable(ranks):
        raise SettingsError(f"{name} must be a sequence of ranks, not {ranks!r}")
    seen: Counter[int] = Counter()
    edges: list[_Edge] = []
    for rank in ranks:
        if not isinstance(rank, Integral) or not 0 <= int(rank) < comm.size:
            raise SettingsError(f"{name} must be ranks from 0 to {comm.size - 1}, not {rank!r}")
        edges.append((int(rank), seen[rank]))
        seen[rank] += 1
    return edges


def _blocks(
    side: str,
    buffer: Array,
    counts: Sequence[int],
    displacements: Sequence[int] | None,
    neighbours: int,
) -> list[Array]:
    if (
        not (isinstance(buffer, np.ndarray) or on_device(buffer))
        or not buffer.flags.c_contiguous
        or buffer.dtype.hasobject
    ):
        raise SettingsError(f"the {side} buffer must be a contiguous array of numbers")
    given: dict[str, Any] = {"counts": counts}
    if displacements is not None:
        given["displacements"] = displacements
    for name, values in given.items():
        if not isinstance(values, Sized) or not np.iterable(values) or len(values) != neighbours:
            raise SettingsError(f"need {neighbours} {side} {name}, one a neighbour, not {values}")
        if not all(isinstance(n, Integral) and int(n) >= 0 for n in given[name]):
            raise SettingsError(f"{side} {name} must be whole numbers, 0 or more, not {values}")
    sizes = [int(n) for n in counts]
    firsts = np.cumsum([0, *sizes])[:-1] if displacements is None else displacements
    spans = [(int(first), int(first) + size) for first, size in zip(firsts, sizes, strict=True)]
    if (end := max((last for first, last in spans if last > first), default=0)) > buffer.size:
        raise SettingsError(
            f"the {side} counts reach {end} elements, and the buffer holds {buffer.size}"
        )
    return [buffer.reshape(-1)[first:last] for first, last in spans]


def _require_room_to_write(buffer: Array, incoming: list[Array], outgoing: list[Array]) -> None:
    if not on_device(buffer) and not buffer.flags.writeable:
        raise SettingsError("the receive buffer is read-only")
    ordered = sorted((block for block in incoming if block.size), key=address)
    if any(overlap(a, b) for a, b in pairwise(ordered)):
        raise SettingsError("the receive blocks overlap each other")
    for sent in (block for block in outgoing if overlap(block, buffer)):
        if any(overlap(sent, block) for block in ordered):
            raise SettingsError("a receive block overlaps a send block")
