"""Cut a kernel's sites into chunks, hand them to the pool, and add up their sums."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from gaugefix.kernels.backend import Floats, Mask, Meter
from gaugefix.kernels.cpu import emitter
from gaugefix.kernels.cpu.compiler import Library
from gaugefix.kernels.cpu.memory import field_words
from gaugefix.kernels.cpu.pool import Calls, Jobs, Pool
from gaugefix.kernels.fields import Field
from gaugefix.kernels.program import Cost, Sites, Summary
from gaugefix.kernels.sums import WORDS, Sums, no_sums

# The smallest chunk takes a few microseconds. The most chunks are enough to keep all threads evenly
# busy. Beyond that they grow in size and not in number, since each pays for adding up its sums.
_LEAST_FLOPS_IN_A_CHUNK, _LEAST_BYTES_IN_A_CHUNK = 250_000, 64_000
_MOST_CHUNKS, _MOST_CHUNKS_FOR_A_THREAD = 8192, 64
_SLICES_PER_THREAD_TO_CHAIN = 3
_FLOPS_IN_THE_TIME_OF_A_JOB = 2e5
_WORD_BYTES = 8
_MOST_BYTES_KEPT = 8192  # of a launch's tables. Only small lattices gain by keeping them


@dataclass(frozen=True)
class Compiled:
    """A kernel's machine code, and the address of its function."""

    library: Library
    address: int
    summary: Summary


class LatestJobs:
    """The jobs for the slices that a launch last ran on, and their cost."""

    selection: bytes | None = None
    jobs: Jobs
    cost: Cost


class NativeLaunch(ABC):
    """Kernels that the pool can run with no help from Python."""

    calls: Calls  # [slice, call]: all the work of each slice, in order
    work_by_slice: Floats  # flops and bytes

    def __init__(self, pool: Pool, meter: Meter, latest: LatestJobs) -> None:
        self._pool, self._meter, self._latest = pool, meter, latest

    @property
    @abstractmethod
    def kernels(self) -> Sequence["KernelLaunch"]: ...

    @abstractmethod
    def jobs(self, chosen: Mask | slice) -> list[Calls]:
        """What the pool must do, one after another, for these slices."""

    @abstractmethod
    def sums(self) -> Sums: ...

    def clear_sums(self, active: Mask | None) -> None:
        for kernel in self.kernels:
            if kernel.has_sums:
                kernel.partial_sums[slice(None) if active is None else active] = 0

    def __call__(self, active: Mask | None = None) -> Sums:
        latest, selection = self._latest, b"" if active is None else active.tobytes()
        if selection != latest.selection:
            chosen = slice(None) if active is None else active
            cost = Cost(*np.add.reduce(self.work_by_slice[chosen]).tolist())
            latest.jobs, latest.cost = Jobs(self.jobs(chosen)), cost
            latest.selection = selection
        self.clear_sums(active)
        self._pool.run(latest.jobs, self._meter)
        self._meter.work += latest.cost
        return self.sums()


class Chunks:
    """How a kernel's sites are cut for some threads, whatever fields it is given.

    `calls` is a template: `Tables` adds the addresses of one launch's arguments and sums to it.
    """

    def __init__(self, code: Compiled, sites: Sites, threads: int) -> None:
        per_block = code.summary.cost_per_site * sites.lanes
        starts, ends = sites.slice_starts[:-1, None], sites.slice_starts[1:, None]
        self.work_by_slice = (ends - starts) * np.array([per_block.flops, per_block.bytes])
        self.site_words, self.no_sums = emitter.site_words(sites), no_sums(sites.slices)
        longest = int((ends - starts).max(initial=0))
        step = _blocks_in_a_chunk(per_block, longest, sites.slices, threads)
        firsts = starts + np.arange(0, longest, step)
        self.some_are_empty = bool((firsts >= ends).any())
        # Threads that share a slice add to different parts, and so to different cache lines.
        parts, count = -(-threads // max(sites.slices, 1)), firsts.shape[1]
        self.shape_of_sums = (sites.slices, parts, code.summary.sums, WORDS)
        slices = np.arange(sites.slices)[:, None]
        part = slices * parts + np.arange(count) * parts // max(count, 1)
        self.calls = np.zeros((*firsts.shape, emitter.CALL_WORDS), np.int64)
        self.calls[..., 0] = code.address
        self.calls[..., emitter.FIRST_BLOCK] = firsts
        self.calls[..., emitter.END_BLOCK] = np.minimum(firsts + step, ends)
        self.calls[..., emitter.SLICE] = slices
        self.calls[..., emitter.SUMS] = part * (code.summary.sums * WORDS * _WORD_BYTES)
        self._tables: list[Tables] = []

    def tables_for(self, launch: "KernelLaunch", words: Sequence[int]) -> "Tables":
        """Reuse those of a launch that is gone, such as one of a plan's last call, or make some."""
        for tables in self._tables:
            if tables.user() is None:
                tables.user, tables.words[:], tables.partial_sums[...] = ref(launch), words, 0
                return tables
        tables = Tables(self, launch, words)
        if tables.partial_sums.nbytes + tables.calls.nbytes <= _MOST_BYTES_KEPT:
            self._tables.append(tables)
        return tables

    @staticmethod
    def of(code: Compiled, sites: Sites, threads: int) -> "Chunks":
        """The chunks are kept for as long as `sites` are, so a plan cuts each kernel only once."""
        known, key = _chunks.setdefault(sites, {}), (code.library, threads)
        if key not in known:
            known[key] = Chunks(code, sites, threads)
        return known[key]


class Tables:
    """What the pool reads and writes for one launch. They hold no field, but only addresses."""

    def __init__(self, chunks: Chunks, user: "KernelLaunch", words: Sequence[int]) -> None:
        self.user, self.latest = ref(user), LatestJobs()
        self.words = np.array(words, np.int64)
        self.partial_sums = np.zeros(chunks.shape_of_sums, np.int64)
        own = [0] * emitter.CALL_WORDS
        own[1], own[emitter.SUMS] = self.words.ctypes.data, self.partial_sums.ctypes.data
        self.calls = chunks.calls + own


_chunks: WeakKeyDictionary[Sites, dict[tuple[Library, int], Chunks]] = WeakKeyDictionary()


class KernelLaunch(NativeLaunch):
    """One compiled kernel with its arguments, as a call for each chunk of each slice."""

    def __init__(
        self, code: Compiled, sites: Sites, fields: Sequence[Field[Any]], pool: Pool, meter: Meter
    ) -> None:
        self._chunks = chunks = Chunks.of(code, sites, pool.threads)
        tables = chunks.tables_for(self, sum(map(field_words, fields), chunks.site_words))
        super().__init__(pool, meter, tables.latest)
        self.footprint = code.summary.footprint.on(fields.__getitem__)
        self._keep_alive = (code, sites, tables, [dict(vars(field)) for field in fields])
        self.has_sums, self.work_by_slice = code.summary.sums > 0, chunks.work_by_slice
        self.partial_sums, self.calls = tables.partial_sums, tables.calls

    @property
    def kernels(self) -> Sequence["KernelLaunch"]:
        return [self]

    def merge_sums(self) -> None:
        self.partial_sums = self.partial_sums.reshape(len(self.calls), -1, 1, WORDS)

    def jobs(self, chosen: Mask | slice) -> list[Calls]:
        calls = self.calls[chosen]
        if self._chunks.some_are_empty:
            calls = calls[calls[..., emitter.FIRST_BLOCK] < calls[..., emitter.END_BLOCK]]
        return [calls.reshape(-1, 1, emitter.CALL_WORDS)]

    def sums(self) -> Sums:
        if not self.has_sums:
            return self._chunks.no_sums
        sums: Sums = np.add.reduce(self.partial_sums, axis=1)
        return sums


class ChainLaunch(NativeLaunch):
    """Kernels on the same slices. Given enough slices, one thread takes each through them all."""

    def __init__(self, kernels: Sequence[KernelLaunch], pool: Pool, meter: Meter) -> None:
        super().__init__(pool, meter, LatestJobs())
        self._kernels = kernels
        self.calls = np.concatenate([kernel.calls for kernel in kernels], axis=1)
        self._summing = [kernel for kernel in kernels if kernel.has_sums] or kernels[:1]
        self.work_by_slice = np.add.reduce([kernel.work_by_slice for kernel in kernels])

    @property
    def kernels(self) -> Sequence[KernelLaunch]:
        return self._kernels

    def jobs(self, chosen: Mask | slice) -> list[Calls]:
        if self.is_worthwhile(chosen):
            return [self.calls[chosen]]
        return [job for kernel in self.kernels for job in kernel.jobs(chosen)]

    def is_worthwhile(self, chosen: Mask | slice) -> bool:
        """Whether to chain. That saves a job for each kernel, but may leave threads idle."""
        flops, threads = self.work_by_slice[chosen, 0], self._pool.threads
        idle = flops.max(initial=0) * (-len(flops) % threads) / threads
        saved = _FLOPS_IN_THE_TIME_OF_A_JOB * len(self.kernels)
        return bool(idle < saved or len(flops) >= _SLICES_PER_THREAD_TO_CHAIN * threads)

    def sums(self) -> Sums:
        return np.concatenate([kernel.sums() for kernel in self._summing], axis=1)


def _blocks_in_a_chunk(per_block: Cost, in_a_slice: int, slices: int, threads: int) -> int:
    """The size that cuts a slice into about equal chunks, within the limits on size and number."""
    worth = per_block.flops / _LEAST_FLOPS_IN_A_CHUNK + per_block.bytes / _LEAST_BYTES_IN_A_CHUNK
    most = min(_MOST_CHUNKS, _MOST_CHUNKS_FOR_A_THREAD * threads)
    chunks = max(1, min(int(worth * in_a_slice), most // max(slices, 1)))
    return max(1, -(-in_a_slice // chunks))
