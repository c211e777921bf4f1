"""From the arguments of a collective call to a function that carries it out."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from gaugefix.comm.dispatch.buffers import signature
from gaugefix.comm.dispatch.calls import COLLECTIVES, CheckedCall, checked_call
from gaugefix.comm.dispatch.own_call import OwnCall, combiner
from gaugefix.comm.dispatch.table import Table
from gaugefix.comm.mpi import freed_error, mpi_module
from gaugefix.comm.schedules.registry import NATIVE, algorithms, require_algorithm
from gaugefix.comm.schedules.teams import Placement
from gaugefix.errors import SettingsError
from gaugefix.kernels.fields import Array

_MOST_PLANS = 256


class Dispatcher:
    """The selector of algorithms for one mpi4py communicator, which keeps the calls it has planned.

    `chosen` lists the algorithms that have run, by collective.
    """

    def __init__(self, mpi: Any, placement: Placement, table: Table) -> None:
        self._mpi, self._placement = mpi, placement
        self.rank, self.size = mpi.Get_rank(), mpi.Get_size()
        per_node = placement.ranks_per_node
        self._rows = {name: table.row_for(name, per_node, self.size) for name in COLLECTIVES}
        self._plans: dict[Hashable, Callable[..., None]] = {}
        self._scratch = np.empty(0, np.uint8)
        self.chosen: dict[str, set[str]] = {}

    def select(self, collective: str, nbytes: int = 0) -> str:
        """The table's algorithm for a message of this size. It does not communicate."""
        algorithms(collective)  # which refuses an unknown name
        row = self._rows[collective]
        return row.algorithm_for(nbytes) if row else NATIVE

    def plan(
        self,
        collective: str,
        algorithm: str | None,
        send: Any,
        receive: Any,
        op: Any = None,
        root: int = 0,
        counts: Any = None,
    ) -> Callable[..., None]:
        """Arguments are checked, and an algorithm chosen, once for each form that they take."""
        if not self._mpi:
            raise freed_error()
        try:
            handle = None if op is None else op.handle
            key = (collective, algorithm, signature(send), signature(receive), handle, root, counts)
            if known := self._plans.get(key):
                return known
        except (TypeError, AttributeError):  # the checks below will say what is wrong
            key = None
        if algorithm is not None:
            require_algorithm(collective, algorithm)
        if COLLECTIVES[collective].reduces and not (isinstance(op, mpi_module().Op) and op):
            raise SettingsError(f"op must be an MPI.Op, such as MPI.SUM, not {op!r}")
        call = checked_call(collective, self.rank, self.size, send, receive, root, counts)
        plan = self._by_algorithm(call, algorithm or self.select(collective, call.nbytes), op)
        if key is not None:
            if len(self._plans) >= _MOST_PLANS:
                del self._plans[next(iter(self._plans))]
            self._plans[key] = plan
        return plan

    def _by_algorithm(self, call: CheckedCall, algorithm: str, op: Any) -> Callable[..., None]:
        """MPI's own algorithm takes over for a GPU's buffers, and for reductions that we lack."""
        collective, reduces = call.collective, COLLECTIVES[call.collective].reduces
        combine = combiner(call, op) if reduces else None
        if (reduces and combine is None) or any(buffer.on_device for buffer in call.buffers):
            algorithm = NATIVE
        self.chosen.setdefault(collective, set()).add(algorithm)
        if algorithm != NATIVE:
            return OwnCall(self._mpi, self._placement, call, algorithm, combine, self._scratch_of)
        native: Callable[..., None] = getattr(self._mpi, collective.capitalize())
        if collective == "barrier":
            return lambda _, __: native()
        return (lambda _, buf, root: native(buf, root)) if collective == "bcast" else native

    def _scratch_of(self, nbytes: int) -> Array:
        """The scratch buffer is kept, because touching fresh pages costs more than a message."""
        if len(self._scratch) < nbytes:
            self._scratch = np.empty(nbytes, np.uint8)
        return self._scratch
