"""`Alltoall`, for buffers on a GPU."""

from collections.abc import Callable
from functools import partial

from gaugefix.comm.collectives.alltoall import FORWARDING, Alltoall, Counts
from gaugefix.comm.neighbours import Neighbours
from gaugefix.comm.staging import StagedBlock, for_mpi, run_staged
from gaugefix.kernels.fields import Array
from gaugefix.kernels.gpu_calls import unpooled
from gaugefix.kernels.gpus import import_cupy, pinned_zeros


class DeviceAlltoall(Alltoall):
    """An all-to-all on GPUs. The host waits for its GPU once, before the messages.

    "auto" is "linear": all messages travel at once, and a rank's own block stays on its GPU.
    """

    def _automatic_choice(self) -> str:
        return "linear"

    def _prepare(self) -> None:
        comm, dtype = self._comm, self._dtype
        sent, received = self._counts[comm.rank].tolist(), self._counts[:, comm.rank].tolist()
        with comm.together(), unpooled():
            self.outgoing, self.incoming = (
                import_cupy().zeros((sum(n),), dtype) for n in (sent, received)
            )
        if self.algorithm == "linear":
            everyone = Neighbours(comm, range(comm.size), range(comm.size))
            leaving, arriving = (self.outgoing, sent, None), (self.incoming, received, None)
            self.forward = everyone.plan(*leaving, *arriving).run_in_stream
            self.backward = everyone.plan(*arriving, *leaving).run_in_stream
        else:
            outgoing, incoming = self._staged(self.outgoing), self._staged(self.incoming)
            self.forward = self._scheduled(self._counts, outgoing, incoming)
            self.backward = self._scheduled(self._counts.T, incoming, outgoing)

    def _why_not(self, algorithm: str) -> str | None:
        if algorithm == "shared":
            return "it works in the host's memory, and the arrays lie on a GPU"
        return super()._why_not(algorithm)

    def _staged(self, buffer: Array) -> StagedBlock:
        if self.algorithm in FORWARDING:  # it repacks between its rounds, in the host's scratch
            return StagedBlock(buffer, pinned_zeros(buffer.shape, buffer.dtype))
        return for_mpi(buffer)

    def _scheduled(
        self, counts: Counts, send: StagedBlock, receive: StagedBlock
    ) -> Callable[[], None]:
        messages = self._by_messages(counts, send.visible, receive.visible)
        return partial(run_staged, send, receive, messages)
