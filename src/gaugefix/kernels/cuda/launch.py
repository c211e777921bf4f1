"""Kernels with their arguments, queued on the current stream."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gaugefix.kernels.backend import InTurn, Launch, Mask, Pending, Queueing
from gaugefix.kernels.cuda.code import Code
from gaugefix.kernels.cuda.compiler import load_kernel
from gaugefix.kernels.cuda.memory import arguments_of
from gaugefix.kernels.cuda.sums import (
    FINISH,
    FINISHING_BYTES,
    FINISHING_THREADS,
    PARTIAL_WORDS,
    WARP,
)
from gaugefix.kernels.cuda.variants import DEFAULT
from gaugefix.kernels.fields import Array, Field
from gaugefix.kernels.gpus import pinned_zeros
from gaugefix.kernels.program import Sites
from gaugefix.kernels.sums import WORDS, Sums, no_sums

if TYPE_CHECKING:
    from gaugefix.kernels.cuda import CudaBackend


class Grid:
    """One variant of a kernel, with its sites cut into a chunk for each thread block."""

    def __init__(
        self, backend: "CudaBackend", code: Code, name: str, sites: Sites, arguments: list[object]
    ) -> None:
        self.name, variant, starts = name, code.variants[name], sites.slice_starts
        step = variant.sites // sites.lanes
        counts = -(-np.diff(starts) // step)
        chunk_starts = np.concatenate([[0], np.cumsum(counts)])
        slices = np.repeat(np.arange(sites.slices), counts)
        firsts = starts[slices] + (np.arange(len(slices)) - chunk_starts[slices]) * step
        chunks = np.stack([slices, firsts, np.minimum(firsts + step, starts[slices + 1])], axis=1)
        self._chunks = backend.upload(chunks.astype(np.int32))
        warp_starts = chunk_starts * (variant.sites // WARP)
        self._warp_starts = backend.upload(warp_starts.astype(np.int32))
        shape = (code.summary.sums, int(warp_starts[-1]), PARTIAL_WORDS)
        self._partial = backend.zeros(shape, np.int32)
        self._block = (variant.sites, variant.threads_a_site)
        self._arguments, self._shared_bytes = arguments, code.shared_bytes[variant]
        with backend.meter.compiling():
            self._kernel = load_kernel(code.sources[variant.threads_a_site], backend.device.id)
            self._finish = load_kernel(FINISH, backend.device.id)

    def queue(self, active: Array | None = None) -> None:
        if count := len(self._chunks):
            arguments = (self._chunks, active, self._partial, *self._arguments)
            self._kernel((count,), self._block, arguments, self._shared_bytes)

    def queue_sums(self, active: Array | None, sums: Array) -> None:
        arguments = (self._partial, self._warp_starts, active, sums)
        self._finish(sums.shape[:2], (FINISHING_THREADS,), arguments, FINISHING_BYTES)


class KernelLaunch(Queueing):
    """One kernel with its arguments.

    Most kernels pass over their sites only once, so tuning waits until a second pass begins.
    """

    def __init__(
        self, backend: "CudaBackend", code: Code, sites: Sites, fields: Sequence[Field[Any]]
    ) -> None:
        self._backend, self._sites, self.code = backend, sites, code
        self.site_count = len(sites.blocks) * sites.lanes
        self.case = f"{code.title}, {self.site_count} sites"
        self.footprint = code.summary.footprint.on(fields.__getitem__)
        self.written = [fields[position].data for position in code.written]
        self._fields = fields  # a halo is tracked only as long as its field lives
        table = backend.table
        self._arguments: list[object] = [
            table(sites.blocks),
            None if sites.neighbours is None else table(sites.neighbours),
            *(argument for field in fields for argument in arguments_of(field, table)),
        ]
        self.sites_by_slice = np.diff(sites.slice_starts) * sites.lanes
        self.sums: Any = backend.zeros((sites.slices, code.summary.sums, WORDS), np.int64)
        self._sums_on_host = pinned_zeros(self.sums.shape, np.int64)
        self._parts_of_a_sum = 1
        self._grid, self._swept = self.grid(DEFAULT), 0

    def merge_sums(self) -> None:
        self._parts_of_a_sum = self.sums.shape[1]

    def in_parts(self, sums: Any) -> Any:
        """Its sums, on the GPU or the host, as `[slice, part, sum, word]`. The parts add up."""
        parts = self._parts_of_a_sum
        return sums.reshape(len(sums), parts, sums.shape[1] // parts, WORDS)

    def grid(self, variant: str) -> Grid:
        return Grid(self._backend, self.code, variant, self._sites, self._arguments)

    def queue(self, active: Mask | None) -> Pending:
        backend = self._backend
        sites = self.site_count if active is None else int(self.sites_by_slice[active].sum())
        self.launch(backend.mask(active), sites)
        self.count_work(sites)
        if not self.sums.size:
            return partial(no_sums, self._sites.slices)
        self.sums.get(out=self._sums_on_host, blocking=False)
        stream = backend.stream()
        arrival = stream.record()

        def sums() -> Sums:
            if not arrival.done:  # on ranks, the wait before a message has often covered it
                stream.synchronize()
            merged: Sums = np.add.reduce(self.in_parts(self._sums_on_host), axis=1)
            return merged

        return sums

    def launch(self, mask: Array | None, sites: int) -> None:
        """Queue it on the slices that `mask` selects. `sites` estimates how many those hold."""
        second_pass_begins = self._swept <= self.site_count < self._swept + sites
        self._swept += sites
        if second_pass_begins and (winner := self._backend.tuner.choose(self)) != DEFAULT:
            self._grid = self.grid(winner)
        self._grid.queue(mask)
        if self.sums.size:
            self._grid.queue_sums(mask, self.sums)

    def count_work(self, sites: int) -> None:
        self._backend.meter.work += self.code.summary.cost_per_site * sites


def flattened(launches: Sequence[Launch]) -> list[Launch]:
    return [
        part
        for launch in launches
        for part in (flattened(launch.launches) if isinstance(launch, InTurn) else [launch])
    ]
