"""Ways to cut a set of variables in two. Applied again and again, each gives a region graph."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import permutations

import numpy as np
import torch

from gencomp.circuits import information
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.rows.batch import Batch

LARGEST_DECOMPOSED = 1000  # variables; with more, iterating is far cheaper
ITERATIONS = 60
MOST_WORK = 2**38  # graphs · variables³; beyond it, replicas share graphs

Halves = tuple[np.ndarray, np.ndarray]
# Given the variables, the depth below the root, and how many variables each half must keep.
Split = Callable[[np.ndarray, int, int], Halves]


def random_split(generator: torch.Generator) -> Split:
    def split(scope: np.ndarray, level: int, least: int) -> Halves:
        shuffled = scope[torch.randperm(len(scope), generator=generator).numpy()]
        return shuffled[: len(scope) // 2], shuffled[len(scope) // 2 :]

    return split


def random_splits(n: int, seed: int) -> list[Split]:
    return [random_split(stream(seed, "graph", index)) for index in range(n)]


def spatial_split(image_shape: tuple[int, ...], generator: torch.Generator | None = None) -> Split:
    """Halve rectangles, across their longer side.

    With a generator it follows the paper: the image is first shifted cyclically, and each four
    levels take two row and two column cuts in one of their six orders.
    """
    sides = np.array(image_shape[:2])
    places = np.stack(np.unravel_index(np.arange(math.prod(image_shape)), image_shape)[:2], axis=1)
    axes = None
    if generator is not None:
        orders = sorted(set(permutations((0, 0, 1, 1))))
        *shift, order = (int(torch.randint(int(n), (), generator=generator)) for n in (*sides, 6))
        places, axes = (places + shift) % sides, orders[order]

    def split(scope: np.ndarray, level: int, least: int) -> Halves:
        extents = np.ptp(places[scope], axis=0) + 1
        axis = axes[level % 4] if axes and extents.min() > 1 else int(extents.argmax())
        scope = scope[np.lexsort((scope, places[scope, 1 - axis], places[scope, axis]))]
        along = places[scope, axis]
        cut = int((along < along[0] + extents[axis] // 2).sum())
        if not least <= cut <= len(scope) - least:
            cut = len(scope) // 2
        return scope[:cut], scope[cut:]

    return split


def spectral_split(affinity: np.ndarray) -> Split:
    """Cut where the least affinity crosses: the best normalised cut along the Fiedler vector.

    Each half keeps about a third of the affinity or more, which keeps the tree shallow.
    """
    affinity = affinity + float(1e-6 * affinity.mean() + 1e-30)  # joins up unrelated variables

    @cache  # replicas may share a graph
    def halves(variables: tuple[int, ...], least: int) -> Halves:
        scope = np.array(variables)
        own = affinity[scope].take(scope, axis=1)
        degrees = own.sum(axis=1, dtype=np.float64)
        order = np.argsort(_fiedler_vector(own, degrees), kind="stable")
        ranks = order.argsort().astype(np.int16)
        to_earlier = np.einsum("ij,ij->i", own, ranks < ranks[:, None])
        volume = degrees[order].cumsum()[:-1]
        crossing = volume - (2 * to_earlier + own.diagonal())[order].cumsum(dtype=np.float64)[:-1]
        share = volume / degrees.sum()
        cost = crossing / (volume * (1 - share)) + 100 * np.maximum(0, abs(share - 0.5) - 0.15)
        cut = least + int(cost[least - 1 : len(scope) - least].argmin())
        return scope[order[:cut]], scope[order[cut:]]

    return lambda scope, level, least: halves(tuple(scope), least)


def _fiedler_vector(affinity: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """From the second eigenvector of the normalised affinity, whose first is √degrees."""
    scale = degrees**-0.5
    if len(affinity) <= LARGEST_DECOMPOSED:
        normalised = torch.from_numpy(affinity * scale * scale[:, None])
        return np.asarray(torch.linalg.eigh(normalised).eigenvectors[:, -2].numpy() * scale)
    from scipy.sparse.linalg import lobpcg  # slow to import

    def times(vectors: np.ndarray) -> np.ndarray:
        return scale[:, None] * (affinity @ (scale[:, None] * vectors).astype(affinity.dtype))

    start = torch.randn(len(scale), 1, generator=stream("fiedler")).double().numpy()
    with warnings.catch_warnings(action="ignore"):  # a cut needs no converged vector
        vectors = lobpcg(times, start, Y=1 / scale[:, None], tol=1e-5, maxiter=ITERATIONS)[1]
    return np.asarray(vectors[:, 0] * scale)


def learned_splits(n: int, rows: Batch, seed: int) -> Iterator[Split]:
    """One at a time, since each holds a matrix that is square in the variables."""
    distinct = min(n, max(1, MOST_WORK // rows.shape[1] ** 3))
    for index, sample in enumerate(information.resamples(rows, distinct, seed)):
        split = spectral_split(information.conditional_information(sample))
        yield from (split for _ in range(index, n, distinct))


def make_splits(
    kind: str,
    n: int,
    rows: Batch,
    shape: tuple[int, ...] | None,
    seed: int,
    shift_all: bool = True,
) -> Iterable[Split]:
    """One for each of `n` replicas. Without `shift_all`, the first spatial one is not shifted."""
    if kind == "random":
        return random_splits(n, seed)
    if kind in ("learned", "bisection"):
        return learned_splits(n, rows, seed)
    if shape is None:
        raise InputError("region_graph=spatial needs an image_shape; set it, or use learned.")
    return [
        spatial_split(shape, stream(seed, "graph", index) if index or shift_all else None)
        for index in range(n)
    ]
