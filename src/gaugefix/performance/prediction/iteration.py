"""The time for an iteration, and the memory, of a fixing with the default method."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from gaugefix.errors import SettingsError
from gaugefix.lattice.geometry import MAX_LOCAL_SITES, dotted
from gaugefix.lattice.links import Storage
from gaugefix.performance.prediction import network
from gaugefix.performance.prediction.messages import Messages
from gaugefix.performance.prediction.network import Cluster
from gaugefix.performance.prediction.speeds import Speeds, doublings
from gaugefix.performance.prediction.split import Split
from gaugefix.solver.demand import Demand
from gaugefix.solver.task import Task

PROCESS_BYTES = 160 * 10**6  # Python, LLVM and MPI
PASSES_OF_A_CYCLE = 12  # its smoothing and transfers read or write as much as this many fine fields
_PYTHON_SECONDS = 45e-6  # around each wait for other ranks, as two ranks take on a tiny lattice


class Times(NamedTuple):
    """An iteration's seconds. They add up, as many MPI libraries move nothing during a kernel."""

    compute: float
    halos: float
    fft: float
    sums: float

    @property
    def total(self) -> float:
        return sum(self)


@dataclass(frozen=True)
class Prediction:
    """The time and memory that are predicted for one grid."""

    split: Split
    seconds: Times
    bytes_per_rank: int
    bytes_with_low_memory: int = 0


def predict(split: Split, cluster: Cluster, speeds: Speeds) -> Prediction:
    """The time for an iteration, and a rank's memory, on the grid of `split`."""
    if (size := math.prod(split.ranks)) != cluster.size:
        raise SettingsError(
            f"`ranks` {dotted(split.ranks)} is a grid of {size} ranks, "
            f"and `nodes` times `ranks_per_node` is {cluster.size}"
        )
    if reason := speeds.why_not(split):
        raise SettingsError(reason)
    if split.sites > MAX_LOCAL_SITES:
        raise SettingsError(
            f"a {dotted(split.extents)} lattice on {dotted(split.ranks)} ranks is past the limit "
            "of 2^30 sites in one process"
        )
    memory = _memory(split, low_memory=False), _memory(split, low_memory=True)
    return Prediction(split, times(split, cluster, speeds), *memory)


class Kernels(NamedTuple):
    """The seconds that a rank's kernels take, by the part of an iteration that they count in."""

    compute: float
    halos: float  # packing and unpacking
    fft: float  # the same, and the transforms


def times(split: Split, cluster: Cluster, speeds: Speeds) -> Times:
    """Kernels and messages together. It checks nothing, so that a search can call it often."""
    messages, block = Messages(split), network.block_of(cluster, split)
    kernels, transformed = kernel_seconds(messages, cluster, speeds), messages.transformed
    halos = sum(
        network.exchange_seconds(cluster, network.block_on(level, split, block), exchange)
        for level, exchange in messages.exchanges
    )
    holders = network.block_on(transformed, split, block)
    alltoalls = sum(
        transformed.alltoalls(mu)
        * network.alltoall_seconds(
            cluster, holders, mu, transformed.owners[mu], transformed.block_bytes(mu)
        )
        for mu in transformed.shared
    )
    sums = network.allreduce_seconds(cluster, split.team, split.sum_bytes)
    return Times(kernels.compute, kernels.halos + halos, kernels.fft + alltoalls, sums)


def kernel_seconds(messages: Messages, cluster: Cluster, speeds: Speeds) -> Kernels:
    """No kernel is faster than the rank's share of its node's memory, as if nothing were cached."""
    split, transformed = messages.split, messages.transformed
    share = cluster.memory_bandwidth / cluster.ranks_per_node

    def kernel(ns: float, nbytes: float) -> float:
        return 1e-9 * max(ns, nbytes / share)

    def copying(nbytes: float) -> float:
        return kernel(nbytes / speeds.copy_gbytes_per_second, nbytes)

    def packing(nbytes: int) -> float:
        """Read and written once to pack, and again to unpack."""
        return copying(4 * nbytes)

    smoothed = sum(step.fine.sites for step in messages.coarsenings)
    compute = kernel(speeds.compute_ns * split.padded_sites, split.streamed_bytes * split.sites)
    compute += copying(PASSES_OF_A_CYCLE * smoothed * split.spectrum_bytes)
    # g's halo is sent once, but is also packed between the lanes of a rank.
    between_lanes = sum(split.halo_sites(mu) - 2 * split.face(mu) for mu in split.shared)
    passes = 2 * len(split.directions) - 1
    fft = transformed.sites * kernel(
        speeds.fft_ns * doublings(transformed), 2 * passes * split.spectrum_bytes
    )
    return Kernels(
        compute + _PYTHON_SECONDS * messages.waits,
        packing(messages.halo_bytes + between_lanes * split.g_bytes),
        fft + packing(transformed.fft_bytes // 2),  # what is packed goes there and back
    )


def message_bytes(split: Split) -> dict[str, int]:
    """What the busiest rank sends in an iteration. A cycle's transfers count among the halos."""
    messages = Messages(split)
    return {
        "halos": messages.halo_bytes,
        "fft": messages.transformed.fft_bytes,
        "sums": split.sum_bytes,
    }


def _memory(split: Split, low_memory: bool) -> int:
    """The peak. Every field is counted with its halo, though some never touch theirs."""
    axes, colours = split.condition.axes, split.colours
    task = Task.named(split.gauge, axes, preconditioner=split.preconditioner)
    task = task.for_field(axes, Storage(64, colours, colours))
    demand = Demand(unread=True, in_place=True, streamed=low_memory)
    fields = demand.bytes_for(task, split.extents, split.ranks)[0]
    halo_sites = sum(split.halo_sites(mu) for mu, owners in enumerate(split.owners) if owners > 1)
    halos = (len(axes) * split.group.matrix_bytes + task.bytes_per_site(output=0)) * halo_sites
    transformed = Messages(split).transformed
    spectra = 2 * split.spectrum_bytes * transformed.sites * len(transformed.shared)
    return PROCESS_BYTES + fields + halos + spectra
