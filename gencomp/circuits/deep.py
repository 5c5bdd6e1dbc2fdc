"""Deep trees of CP layers, whose widths follow the entropy of their regions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gencomp.circuits.regions import Leaves, Region, Sums
from gencomp.circuits.splitting import Split

# A region has scale · min(bits, MOST_BITS)**GROWTH hidden states. Both were chosen on validation.
GROWTH = 0.3
MOST_BITS = 200.0


class Tree(NamedTuple):
    """A latent tree, parents first. Each node has a hidden state, which emits its own variables."""

    parents: list[int]  # -1 at the root
    variables: list[list[int]]
    bits: np.ndarray  # what each node's state has to tell apart
    most_states: np.ndarray
    # Nodes that join their four grandchildren in both ways, with their two children: a quad-graph.
    crossed: Mapping[int, tuple[int, int]] = {}

    def states(self, scale: float) -> np.ndarray:
        states = np.maximum(1, (scale * np.minimum(self.bits, MOST_BITS) ** GROWTH).round())
        states = np.where(states > 6, 3 * (states / 3).round(), states)  # suits the kernels
        states = np.minimum(states, self.most_states).astype(int)
        for halves in map(list, self.crossed.values()):
            states[halves] = states[halves].max()
        return np.asarray(states)

    def n_parameters(self, scale: float, costs: Sequence[int] | None = None) -> int:
        emitted = [sum(costs[v] for v in own) if costs else len(own) for own in self.variables]
        states = self.states(scale)
        above = np.append(states, 1)[self.parents]
        second_ways = sum(
            states[n] * (above[n] + 2 * states[half]) for n, (half, _) in self.crossed.items()
        )
        return int(states @ (above + emitted) + second_ways)

    def circuit(self, scale: float) -> Region:
        """Node n gives, for each state of its parent, a sum over its own states."""
        states = [*self.states(scale).tolist(), 1]
        factors: list[list[Region]] = [[] for _ in states]
        for node in reversed(range(len(self.parents))):
            if self.variables[node]:
                factors[node].append(Leaves(self.variables[node], states[node]))
            partitions = [factors[node]]
            if node in self.crossed:
                pairs = zip(*(factors[half] for half in self.crossed[node]), strict=True)
                partitions.append([Sums([pair], states[node]) for pair in pairs])
            factors[self.parents[node]].append(Sums(partitions, states[self.parents[node]]))
        return factors[-1][0]


def bisection_tree(
    entropies: np.ndarray,
    split: Split,
    leaf_size: int,
    quad: bool = False,
    sizes: np.ndarray | None = None,
) -> Tree:
    """`sizes` has each variable's number of values, unless all are binary."""
    log2_sizes = np.ones(len(entropies)) if sizes is None else np.log2(sizes)
    scopes, parents, levels = [np.arange(len(entropies))], [-1], [0]
    for node, scope in enumerate(scopes):  # it grows as we go
        if len(scope) > leaf_size:
            scopes += split(scope, levels[node], 1)
            parents += [node] * 2
            levels += [levels[node] + 1] * 2
    # Halves too small to need a state of their own are emitted by their parent's.
    variables: dict[int, list[int]] = {}
    for node, scope in enumerate(scopes):
        small = node > 0 and len(scope) <= leaf_size // 2
        own = variables.setdefault(parents[node] if small else node, [])
        own += scope.tolist() if len(scope) <= leaf_size else []
    numbers = {node: number for number, node in enumerate(variables)} | {-1: -1}
    children: dict[int, list[int]] = {node: [] for node in (-1, *variables)}
    for node in variables:
        children[parents[node]].append(node)
    crossed = {
        numbers[node]: (numbers[children[node][0]], numbers[children[node][1]])
        for node in variables
        if quad
        and levels[node] % 2 == 0
        and sum(len(children[half]) for half in children[node]) == 4
    }
    return Tree(
        [numbers[parents[node]] for node in variables],
        list(variables.values()),
        np.array([entropies[scopes[node]].sum() for node in variables]),
        np.array([round(2 ** min(log2_sizes[scopes[node]].sum(), 12)) for node in variables]),
        crossed,
    )


def chow_liu_tree(information: np.ndarray) -> Tree:
    """A hidden Chow-Liu tree (Liu and Van den Broeck 2021): the maximum spanning tree, by Prim."""
    n = len(information)
    order, parents = [int(information.sum(axis=1).argmax())], [-1]
    best, nearest, outside = np.full(n, -1.0), np.zeros(n, int), np.ones(n, bool)
    for node in range(n - 1):
        outside[order[node]] = False
        closer = information[order[node]] > best
        best[closer], nearest[closer] = information[order[node], closer], node
        order.append(int(np.where(outside, best, -2).argmax()))
        parents.append(int(nearest[order[-1]]))
    return Tree(parents, [[variable] for variable in order], np.ones(n), np.full(n, 4096))


def largest_scale(trees: list[Tree], budget: int, costs: Sequence[int] | None) -> float:
    """The widest the trees can be within `budget`, or their narrowest if none fits."""
    low, high = 0.01, 4096.0
    for _ in range(30):
        middle = (low * high) ** 0.5
        fits = sum(tree.n_parameters(middle, costs) for tree in trees) <= budget
        low, high = (middle, high) if fits else (low, middle)
    return low
