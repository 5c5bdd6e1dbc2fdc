"""The parts of a circuit: regions of leaves, and regions of sums over products."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gencomp.common.settings import InputError


@dataclass(eq=False, repr=False)
class Leaves:
    """`width` distributions over `variables`, each a product of one leaf a variable."""

    variables: Sequence[int]
    width: int
    probabilities: Any = None  # (width, variables) of a 1, in a circuit built by hand

    @property
    def n_parameters(self) -> int:
        return self.width * len(self.variables)


@dataclass(eq=False, repr=False)
class Sums:
    """`width` mixtures of the products of all `partitions`, each a sequence of regions.

    With `outer`, a partition of two regions multiplies every pair of their units (a Tucker
    layer). Without, a partition multiplies its regions unit by unit (a CP layer).
    """

    partitions: Sequence[Sequence["Region"]]
    width: int
    outer: bool = False
    weights: Any = None  # (width, products), in a circuit built by hand

    def n_products(self, partition: Sequence["Region"]) -> int:
        return math.prod(part.width for part in partition) if self.outer else partition[0].width

    @property
    def fan_in(self) -> int:
        return sum(map(self.n_products, self.partitions))

    @property
    def n_parameters(self) -> int:
        return self.width * self.fan_in


Region = Leaves | Sums


def children_first(root: Region) -> list[Region]:
    """Each region once, depth first, so that a region's inputs are still in cache."""
    order: dict[Region, None] = {}
    stack = [(root, False)]
    while stack:
        region, expanded = stack.pop()
        if expanded or isinstance(region, Leaves):
            order[region] = None
        elif region not in order:
            parts = [part for partition in region.partitions for part in partition]
            stack += [(region, True), *((part, False) for part in reversed(parts))]
    return list(order)


def count_parameters(root: Region, costs: Sequence[int] | None = None) -> int:
    """`costs` has the parameters of each variable's leaf, if it is not a Bernoulli."""
    return sum(
        region.width * sum(costs[variable] for variable in region.variables)
        if costs and isinstance(region, Leaves)
        else region.n_parameters
        for region in children_first(root)
    )


def check(root: Region) -> int:
    """Refuse a circuit that is not complete and decomposable. Return its number of variables."""
    scopes: dict[Region, int] = {}  # bit i stands for variable i
    for region in children_first(root):
        if region.width < 1:
            raise InputError("A region needs a width of at least 1.")
        if isinstance(region, Leaves):
            if min(region.variables, default=-1) < 0:
                raise InputError("A leaf region needs variables, numbered from 0.")
            scopes[region] = _disjoint_union([1 << int(index) for index in region.variables])
            continue
        for partition in region.partitions:
            if region.outer and len(partition) != 2:
                raise InputError("An outer product takes exactly two regions.")
            if not region.outer and len({part.width for part in partition}) != 1:
                raise InputError("Regions multiplied unit by unit need one width; or set outer.")
        covered = {_disjoint_union([scopes[part] for part in parts]) for parts in region.partitions}
        if len(covered) != 1:
            raise InputError("Not complete: the partitions under a sum cover different variables.")
        scopes[region] = covered.pop()
    n_variables = scopes[root].bit_length()
    if scopes[root].bit_count() != n_variables:
        raise InputError(f"The circuit skips some of the variables 0 to {n_variables - 1}.")
    return n_variables


def _disjoint_union(scopes: list[int]) -> int:
    union = 0
    for scope in scopes:
        if shared := union & scope:
            variable = shared.bit_length() - 1
            raise InputError(f"Not decomposable: a product uses variable {variable} twice.")
        union |= scope
    return union
