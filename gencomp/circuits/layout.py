"""A circuit's structure as flat integer tables: what the kernels read and a checkpoint stores."""

from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits.regions import Leaves, Region, Sums, children_first
from gencomp.common.settings import InputError

LEAVES, ELEMENTWISE, OUTER = range(3)
# Columns of the region table. FIRST and LAST delimit a leaf region's entries in `variables`, or
# a sum region's rows in `partitions`. Its parameters are a (WIDTH, FAN_IN) matrix at TABLE_AT.
KIND, WIDTH, FAN_IN, UNITS_AT, TABLE_AT, FIRST, LAST = range(7)


class Layout(NamedTuple):
    """Regions come children first, and the last is the root.

    The passes read one table: an entry for each feature of each leaf (P(0) and P(1) of a
    Bernoulli), then the sum weights ordered by fan-in, so that a few reshapes normalise them all.
    """

    regions: np.ndarray  # (regions, 7)
    partitions: np.ndarray  # (partitions, 3): first and last entry in `children`, products
    children: np.ndarray
    variables: np.ndarray

    @classmethod
    def of(cls, root: Region, n_features: np.ndarray) -> Self:
        """`n_features` has each variable's count of them."""
        order = children_first(root)
        numbers = {region: number for number, region in enumerate(order)}
        regions = np.zeros((len(order), 7), np.int64)
        partitions: list[tuple[int, int, int]] = []
        children: list[int] = []
        variables: list[int] = []
        for row, region in zip(regions, order, strict=True):
            row[WIDTH] = region.width
            if isinstance(region, Sums):
                row[[KIND, FAN_IN]] = OUTER if region.outer else ELEMENTWISE, region.fan_in
                row[[FIRST, LAST]] = len(partitions), len(partitions) + len(region.partitions)
                for parts in region.partitions:
                    end = len(children) + len(parts)
                    partitions.append((len(children), end, region.n_products(parts)))
                    children += [numbers[part] for part in parts]
            elif isinstance(region, Leaves):
                row[[KIND, FAN_IN]] = LEAVES, n_features[list(region.variables)].sum()
                row[[FIRST, LAST]] = len(variables), len(variables) + len(region.variables)
                variables += list(region.variables)
        regions[:, UNITS_AT] = regions[:, WIDTH].cumsum() - regions[:, WIDTH]
        stored = np.argsort(regions[:, FAN_IN] * (regions[:, KIND] != LEAVES), kind="stable")
        sizes = regions[stored, WIDTH] * regions[stored, FAN_IN]
        regions[stored, TABLE_AT] = sizes.cumsum() - sizes
        tables = (np.array(rows, np.int64) for rows in (partitions, children, variables))
        return cls(regions, next(tables).reshape(-1, 3), *tables)

    def root(self) -> Region:
        """The graph that the tables state. They may come from a file, so nothing is assumed."""
        made: list[Region] = []
        try:
            for kind, width, first, last in self.regions[:, [KIND, WIDTH, FIRST, LAST]].tolist():
                if kind == LEAVES:
                    made.append(Leaves(self.variables[first:last].tolist(), width))
                    continue
                spans = self.partitions[first:last, :2].tolist()
                partitions = [[made[child] for child in self.children[a:b]] for a, b in spans]
                made.append(Sums(partitions, width, outer=kind == OUTER))
            if all(table.dtype == np.int64 for table in self) and self.n_variables <= len(
                self.variables
            ):
                return made[-1]
        except (IndexError, TypeError, ValueError):
            pass
        raise InputError("The stored region graph has wrong offsets.")

    def equals(self, other: "Layout") -> bool:
        return all(map(np.array_equal, self, other))

    @property
    def n_variables(self) -> int:
        return int(self.variables.max()) + 1

    @property
    def leaves(self) -> np.ndarray:
        return np.asarray(self.regions[self.regions[:, KIND] == LEAVES])

    @property
    def sums(self) -> np.ndarray:
        return np.asarray(self.regions[self.regions[:, KIND] != LEAVES])

    @property
    def table_starts(self) -> list[int]:
        return [int(start) for start in self.regions[:, TABLE_AT]]

    @property
    def n_leaf_entries(self) -> int:
        return int(self.leaves[:, WIDTH] @ self.leaves[:, FAN_IN])

    @property
    def n_weights(self) -> int:
        return int(self.sums[:, WIDTH] @ self.sums[:, FAN_IN])

    def weight_shapes(self) -> list[tuple[int, int]]:
        """(sums, fan-in) of each stretch of the sum weights."""
        sums = sorted(self.sums[:, [FAN_IN, WIDTH]].tolist())
        stretches = groupby(sums, key=lambda region: region[0])
        return [(sum(width for _, width in group), fan_in) for fan_in, group in stretches]

    def depths(self) -> np.ndarray:
        """Each region's longest way down to a leaf region."""
        depths = np.zeros(len(self.regions), int)
        for number, (kind, first, last) in enumerate(self.regions[:, [KIND, FIRST, LAST]]):
            if kind != LEAVES:
                children = self.children[self.partitions[first, 0] : self.partitions[last - 1, 1]]
                depths[number] = 1 + depths[children].max()
        return depths

    def factors(self, region: np.ndarray) -> np.ndarray:
        """(fan-in, factors): the units that each product of a sum region multiplies, or -1."""
        partitions = self.partitions[region[FIRST] : region[LAST]]
        factors, at = np.full((region[FAN_IN], (partitions[:, 1] - partitions[:, 0]).max()), -1), 0
        for first, last, count in partitions:
            children, units = self.regions[self.children[first:last]], np.arange(count)[:, None]
            if region[KIND] == OUTER:
                units = np.hstack(np.divmod(units, children[1, WIDTH]))
            factors[at : at + count, : last - first] = children[:, UNITS_AT] + units
            at += count
        return factors

    def leaf_scopes(self) -> list[np.ndarray]:
        return [self.variables[first:last] for first, last in self.leaves[:, [FIRST, LAST]]]

    def leaf_owners(self) -> tuple[Tensor, Tensor]:
        """The unit and the variable of each leaf."""
        units, variables = [], []
        for leaf, scope in zip(self.leaves, self.leaf_scopes(), strict=True):
            units.append(np.repeat(leaf[UNITS_AT] + np.arange(leaf[WIDTH]), len(scope)))
            variables.append(np.tile(scope, leaf[WIDTH]))
        return torch.from_numpy(np.concatenate(units)), torch.from_numpy(np.concatenate(variables))

    def diagonal_weights(self) -> Tensor:
        """Which sum weights join unit k to product k, in the CP layers below the root."""
        places, first_weight = [np.zeros(0, int)], self.n_leaf_entries
        sums = self.sums
        for region in sums[(sums[:, KIND] == ELEMENTWISE) & (sums[:, WIDTH] > 1)]:
            width, fan_in, start = region[[WIDTH, FAN_IN, TABLE_AT]]
            k = np.arange(max(width, fan_in))
            places.append(start - first_weight + k % width * fan_in + k % fan_in)
        return torch.from_numpy(np.concatenate(places))

    def node_counts(self) -> dict[str, int]:
        """Nodes as the paper counts them: a leaf distribution is a product of leaves."""
        first, last, products = self.partitions.T
        n_products = products[last - first > 1].sum() + self.leaves[:, WIDTH].sum()
        n_sums = self.sums[:, WIDTH].sum()
        n_leaves = self.leaves[:, WIDTH] @ (self.leaves[:, LAST] - self.leaves[:, FIRST])
        return {"sum": int(n_sums), "product": int(n_products), "leaf": int(n_leaves)}
