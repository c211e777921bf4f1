"""The grid of ranks with the shortest predicted iteration."""

from dataclasses import replace

import numpy as np

from gaugefix.kernels.backend import Floats
from gaugefix.kernels.fields import Array
from gaugefix.lattice.geometry import MAX_LOCAL_SITES
from gaugefix.lattice.grid import best_grid, factorisations
from gaugefix.performance.prediction.iteration import PASSES_OF_A_CYCLE, times
from gaugefix.performance.prediction.network import Cluster
from gaugefix.performance.prediction.speeds import Speeds, doublings
from gaugefix.performance.prediction.split import Split


def default_grid(
    extents: tuple[int, ...],
    ranks: int,
    gauge: str,
    colours: int = 3,
    preconditioner: str | None = None,
) -> Split:
    """The grid on which the fixing commands would put this many ranks."""
    whole = Split(extents, (1,) * len(extents), gauge, colours, preconditioner)
    return replace(whole, ranks=best_grid(extents, ranks, whole.traffic))


def fastest_grid(default: Split, cluster: Cluster, speeds: Speeds) -> Split:
    """The fastest of all grids for the lattice of `default`, which wins a tie."""
    best, least = default, times(default, cluster, speeds).total
    grids = np.array(list(factorisations(cluster.size, len(default.extents))))
    floors = _floors(default, grids, cluster, speeds)
    for k in np.argsort(floors, kind="stable"):
        if floors[k] >= least:
            break
        split = replace(default, ranks=tuple(grids[k].tolist()))
        seconds = times(split, cluster, speeds).total
        if seconds < least * (1 - 1e-9) and split.sites <= MAX_LOCAL_SITES:
            best, least = split, seconds
    return best


def _floors(split: Split, grids: Array, cluster: Cluster, speeds: Speeds) -> Floats:
    """A lower bound on each grid's time, since 100,000 ranks have too many grids to try them all.

    It counts the kernels, and the bytes of g and of a fine FFT that no block keeps on its node.
    """
    extents, per_node = np.array(split.extents, float), cluster.ranks_per_node
    local, owners = np.ceil(extents / grids), np.minimum(extents, grids)
    fixed = [*split.directions]
    # An empty rank may take a place in a node's block, so that fewer ranks send from there.
    senders = np.where((owners == grids).all(axis=1), per_node, 1)
    leaving = 2 * split.g_bytes * ((owners > per_node) / (local * per_node))[:, fixed].sum(axis=1)
    copied = 4 * 2 * split.g_bytes * ((owners > 1) / local)[:, fixed].sum(axis=1)  # to pack g
    ns = speeds.compute_ns + copied / speeds.copy_gbytes_per_second
    if split.traffic.coarsenings:
        ns += PASSES_OF_A_CYCLE * split.spectrum_bytes / speeds.copy_gbytes_per_second
    else:
        moved = np.maximum(1 - per_node / owners, 0)[:, fixed]
        leaving += split.spectrum_bytes * (4 * moved.sum(axis=1) - 2 * moved.max(axis=1))
        ns += speeds.fft_ns * doublings(split)
    return np.asarray(1e-9 * (ns + senders * leaving / cluster.bandwidth) * local.prod(axis=1))
