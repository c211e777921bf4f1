"""The time that messages take, on nodes that each have one link to a switch that never blocks."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from gaugefix.errors import SettingsError
from gaugefix.lattice.grid import node_block
from gaugefix.performance.prediction.messages import AxisMessages
from gaugefix.performance.prediction.split import Split

MOST_RANKS, MOST_RANKS_PER_NODE = 2**20, 1024

Block: TypeAlias = tuple[int, ...]  # a node's ranks along each axis


@dataclass(frozen=True)
class Cluster:
    """The nodes and their network. Latencies are in µs, and bandwidths in GB/s each way.

    A node's ranks share its `bandwidth` to the other nodes, and its `memory_bandwidth`. For
    messages within a node, each has `node_bandwidth` to itself.
    """

    nodes: int
    ranks_per_node: int
    latency: float = 2.0
    bandwidth: float = 25.0
    node_latency: float = 1.0
    node_bandwidth: float = 10.0
    memory_bandwidth: float = 400.0

    def __post_init__(self) -> None:
        for name, (least, most) in {
            "nodes": (1, MOST_RANKS),
            "ranks_per_node": (1, MOST_RANKS_PER_NODE),
            "latency": (0, 10**6),
            "node_latency": (0, 10**6),
            "bandwidth": (0.001, 10**6),
            "node_bandwidth": (0.001, 10**6),
            "memory_bandwidth": (0.001, 10**6),
        }.items():
            if not least <= (value := getattr(self, name)) <= most:
                unit = " µs" if "latency" in name else " GB/s" if "bandwidth" in name else ""
                raise SettingsError(f"`{name}` must be from {least} to {most:,}{unit}, not {value}")
        if self.size > MOST_RANKS:
            raise SettingsError(f"predictions go up to {MOST_RANKS:,} ranks, not {self.size:,}")

    @property
    def size(self) -> int:
        return self.nodes * self.ranks_per_node

    def seconds(self, rounds: int, leaving: float, staying: float) -> float:
        """The time for `rounds` of messages, in which those between and within nodes overlap.

        `leaving` bytes go out of the busiest node, and `staying` from a rank to others on its node.
        """
        between = 1e-6 * rounds * self.latency + 1e-9 * leaving / self.bandwidth
        within = 1e-6 * rounds * self.node_latency + 1e-9 * staying / self.node_bandwidth
        return max(between if leaving else 0.0, within if staying else 0.0)


def block_of(cluster: Cluster, split: Split) -> Block:
    """The ranks of one node along each axis, as the fixing commands would place them."""
    return node_block(split.extents, split.ranks, cluster.ranks_per_node, split.traffic)


def block_on(level: Split, split: Split, block: Block) -> Block:
    """The ranks of a node's `block` that hold sites of `level`: `split`, or a coarser lattice."""
    return tuple(
        -(-min(ranks, owners) * level.owners[mu] // owners)
        if mu in split.directions
        else min(ranks, owners)
        for mu, (ranks, owners) in enumerate(zip(block, split.owners, strict=True))
    )


def exchange_seconds(cluster: Cluster, block: Block, exchange: list[AxisMessages]) -> float:
    """An exchange between neighbours, in which all rows and all of a rank's messages go at once."""
    leaving = staying = 0
    for move in exchange:
        along, ranks = block[move.mu], np.arange(len(move.nbytes))
        stays = sum(
            n * ((ranks + hop) // along == ranks // along) for hop, n in move.planes.items()
        )
        within = stays * move.plane_bytes
        from_a_row = np.add.reduceat(move.nbytes - within, ranks[::along]).max()
        leaving += int(from_a_row) * math.prod(block) // along
        staying += int(np.max(within))
    return cluster.seconds(1, leaving, staying)


def alltoall_seconds(cluster: Cluster, block: Block, mu: int, row: int, nbytes: int) -> float:
    """All rows along mu at once, with a round for each partner, which gets `nbytes`."""
    leaving, staying = math.prod(block) * (row - block[mu]), block[mu] - 1
    return cluster.seconds(row - 1, leaving * nbytes, staying * nbytes)


def allreduce_seconds(cluster: Cluster, ranks: int, nbytes: int) -> float:
    """A sum by recursive doubling, whose first rounds are `near`: among the ranks of one node."""
    per_node, folds = cluster.ranks_per_node, ranks.bit_count() > 1
    rounds = ranks.bit_length() - 1 + 2 * folds  # ranks beyond a power of two fold in and out
    if cluster.nodes == 1 or per_node % ranks == 0:
        near = rounds
    else:
        aligned = math.gcd(per_node, ranks)
        near = (aligned & -aligned).bit_length() - 1
        if near and folds:  # both folds stay on a node, and they take the place of one doubling
            near += 1
    far = cluster.seconds(1, per_node * nbytes, 0)
    return near * cluster.seconds(1, 0, nbytes) + (rounds - near) * far
