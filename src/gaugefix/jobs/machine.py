"""The ranks and back ends that work on files."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gaugefix.comm.communicator import Communicator
from gaugefix.io import loading
from gaugefix.kernels.backend import Backend
from gaugefix.kernels.fields import Array
from gaugefix.lattice.backends import backend_for, pin
from gaugefix.lattice.geometry import Lattice
from gaugefix.lattice.memory import spare_address_space


@dataclass(frozen=True)
class Machine:
    """The ranks of a job, with the grid that was asked for, if any, and two back ends.

    `host` checks what is read and written, and `worker`, which may be a GPU, does the rest.
    """

    comm: Communicator
    host: Backend
    worker: Backend
    ranks: Sequence[int] | None

    @staticmethod
    def start(
        comm: Communicator,
        threads: int | None = None,
        device: str = "cpu",
        ranks: Sequence[int] | None = None,
        choices: Mapping[str, str] | None = None,
    ) -> "Machine":
        """Collective."""
        spare_address_space()
        host, worker = backend_for(comm, threads), backend_for(comm, threads, device)
        pin(worker, comm, choices)
        return Machine(comm, host, worker, ranks)

    @property
    def compile_seconds(self) -> float:
        return self.host.meter.compile_seconds + self.worker.meter.compile_seconds

    def clock(self) -> float:
        """Seconds, which stand still while kernels compile."""
        return time.perf_counter() - self.compile_seconds

    def read_transform(
        self, path: Path, lattice: Lattice, ignore_checksum: bool
    ) -> loading.Loaded[Array]:
        """A g that must fit this lattice. Collective."""
        stored = loading.describe_transform(path, lattice)
        return loading.read(stored, lattice, self.host, ignore_checksum)

    def keep_choices(self) -> None:
        """Reuse the variants and algorithms chosen so far for the next field, without tuning."""
        meter = self.worker.meter
        meter.pinned = {**meter.choices, **meter.pinned}
