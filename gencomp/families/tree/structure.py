"""Which variable each one depends on. A root's parent is the number of variables."""

from bisect import bisect_right

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, minimum_spanning_tree

from gencomp.gibbs.units import units_of


def strongest_forest(
    information: np.ndarray, sizes: tuple[int, ...], max_parameters: int | None
) -> np.ndarray:
    """The parents in the maximum spanning tree, less its weakest edges if it is too large."""
    costs = np.triu(information.max() + 1 - information, 1)  # positive, since 0 means no edge
    tree = minimum_spanning_tree(costs).tocoo()
    edges = np.stack([tree.row, tree.col])[:, tree.data.argsort(kind="stable")]

    def parents(n_edges: int) -> np.ndarray:
        return _rooted(edges[:, :n_edges], len(sizes))

    def n_parameters(n_edges: int) -> int:
        return int(np.append(sizes, 1)[parents(n_edges)] @ units_of(sizes).widths)

    if max_parameters is None:
        return parents(tree.nnz)
    return parents(bisect_right(range(1, tree.nnz + 1), max_parameters, key=n_parameters))


def from_the_roots(parents: np.ndarray) -> list[int]:
    """The variables, each after its parent."""
    n = len(parents)
    order = breadth_first_order(_graph(np.stack([parents, np.arange(n)]), n + 1), n)[0]
    return [int(variable) for variable in order[1:]]


def _rooted(edges: np.ndarray, n: int) -> np.ndarray:
    """Each tree of the forest hangs from its first variable."""
    trees = connected_components(_graph(edges, n), directed=False)[1]
    roots = np.unique(trees, return_index=True)[1]
    joined = np.hstack([edges, np.stack([np.full_like(roots, n), roots])])
    parents = breadth_first_order(_graph(joined, n + 1), n, directed=False)[1]
    return np.asarray(parents[:n], np.int64)


def _graph(edges: np.ndarray, n: int) -> coo_array:
    return coo_array((np.ones(edges.shape[1]), tuple(edges.astype(np.int32))), shape=(n, n))
