"""Replicated networks with full (Tucker) layers: the paper's SPN and the RAT-SPN."""

from collections.abc import Iterable

import numpy as np

from gencomp.circuits.regions import Leaves, Region, Sums
from gencomp.circuits.splitting import Split


def capped_depth(depth: int, n_variables: int) -> int:
    return min(depth, n_variables.bit_length() - 1)


def _replica(n_variables: int, split: Split, depth: int, n_inputs: int, n_sums: int) -> Region:
    def grow(scope: np.ndarray, level: int) -> Region:
        if level == depth:
            return Leaves(sorted(scope.tolist()), n_inputs)
        halves = split(scope, level, 2 ** (depth - level - 1))
        return Sums([[grow(half, level + 1) for half in halves]], n_sums, outer=True)

    return grow(np.arange(n_variables), 0)


def paper_spn(n_variables: int, splits: Iterable[Split], depth: int, width: int) -> Sums:
    """Each replica ends in `width` sums, and the root mixes them all."""
    depth = capped_depth(depth, n_variables)
    return Sums([[_replica(n_variables, split, depth, width, width)] for split in splits], 1)


def rat_spn(
    n_variables: int, splits: Iterable[Split], depth: int, n_inputs: int, n_sums: int, n_roots: int
) -> Sums:
    """The root's sums mix every replica's top products directly."""
    depth = capped_depth(depth, n_variables)
    tops = [_replica(n_variables, split, depth, n_inputs, n_sums) for split in splits]
    partitions = [top.partitions[0] if isinstance(top, Sums) else [top] for top in tops]
    return Sums(partitions, n_roots, outer=depth > 0)
