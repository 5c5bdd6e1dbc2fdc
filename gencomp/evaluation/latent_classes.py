"""What a latent class analysis reports."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch

from gencomp.common.chunks import spread
from gencomp.evaluation.surprise import basket_sizes
from gencomp.models.capabilities import Profiles
from gencomp.models.model import Model
from gencomp.rows.batch import Batch

MOST_CLASSES, MOST_PROFILE_ENTRIES = 30, 20_000  # beyond these, a result holds no profiles
TWINS = 0.01  # classes are merged if that moves rows less, in squared distance, or one row in all


def class_record(model: Model[Any], rows: Batch) -> dict[str, Any]:
    """Of the training rows. The entropy is 1 where every row's class is certain."""
    classes, schema = model.require(Profiles), model.schema
    shares, n_free = classes.class_shares(), classes.count_free_parameters()
    informative = rows.informative()
    total = model.likelihood(informative).mean * informative.total_weight
    doubts = model.query(
        lambda part: torch.special.entr(classes.memberships(part)).sum(1), informative
    )
    record: dict[str, Any] = {
        "number": len(shares),
        "free_parameters": n_free,
        "log_likelihood": total,
        "aic": 2 * n_free - 2 * total,
        "bic": math.log(informative.total_weight) * n_free - 2 * total,
        "entropy": 1 - informative.mean(doubts) / math.log(len(shares))
        if len(shares) > 1
        else None,
    }
    if rows.weights is not None:
        record["weighted"] = True
    if schema.is_discrete and n_free >= math.prod(schema.sizes):
        record["unidentified"] = True
    if len(shares) <= MOST_CLASSES:
        record["shares"] = shares.tolist()
        if n_free <= MOST_PROFILE_ENTRIES and not schema.image_shape:
            record["profiles"] = _profiles(model, classes.profiles())
    return record


def _profiles(model: Model[Any], means: torch.Tensor) -> list[list[Any]]:
    """Lines of a column, one of its values (or "mean"), and its probability in each class."""
    lines = []
    for variable, found in zip(model.schema.variables, means.double().unbind(dim=1), strict=True):
        table = torch.stack([1 - found, found], dim=1) if found.ndim == 1 else found
        entries = enumerate(variable.values) if variable.values else [(1, "mean")]
        lines += [
            [variable.name, value, table[:, code].round(decimals=6).tolist()]
            for code, value in entries
        ]
    return lines


class Traits(NamedTuple):
    """A trait is one value of a variable, or a real variable's mean."""

    shares: np.ndarray  # (classes,), the largest first
    variables: np.ndarray  # (traits,)
    codes: np.ndarray  # (traits,)
    within: np.ndarray  # (classes, traits)
    overall: np.ndarray  # (traits,)
    telling: np.ndarray  # (classes, traits): how far it sets the class apart, in nats
    n_merged: int  # the mixture's own classes, or 0 if these are they
    sizes: np.ndarray | None  # (classes,): the mean number of ones, if the rows are baskets


def class_traits(model: Model[Any], rows: Batch, most: int) -> Traits:
    """Twins and empty classes are merged into others, and so are like ones beyond `most`.

    A value tells as much as its indicator's divergence, if the class has it more than others.
    """
    classes, sizes = model.require(Profiles), np.array(model.schema.sizes)
    shares, means = classes.class_shares().double().numpy(), classes.profiles().double().numpy()
    if means.ndim == 2:
        means = np.stack([1 - means, means], axis=2)
    places = np.arange(means.shape[2])
    variables, codes = np.nonzero(np.where(sizes[:, None], places < sizes[:, None], places == 1))
    within, is_real = means[:, variables, codes], sizes[variables] == 0
    some = spread(rows, min(10_000, 2**23 // len(sizes)))
    reals = some.floats()[:, variables[is_real]].double()
    variances = (reals - reals.nanmean(dim=0)).square().nanmean(dim=0).nan_to_num()
    deviations = variances.sqrt().numpy().clip(1e-9)
    points = np.sqrt(within.clip(0))  # distances between these are Hellinger's
    points[:, is_real] = (within - shares @ within)[:, is_real] / (2 * deviations)
    members = _k_means(points, shares, most, negligible=min(TWINS, 1 / rows.total_weight))
    if n_merged := len(shares) * (len(members) < len(shares)):
        shares, within = members.sum(axis=1), members @ within / members.sum(axis=1)[:, None]
    order = np.argsort(-shares, kind="stable")
    shares, within = shares[order], within[order]

    overall = shares @ within
    p, q = within.clip(1e-9, 1 - 1e-9), overall.clip(1e-9, 1 - 1e-9)
    telling = (p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))) * (p > q)
    telling[:, is_real] = ((within - overall)[:, is_real] / deviations) ** 2 / 2
    n_ones, is_binary = None, sizes[variables] == 2
    if basket_sizes(some, model.schema) is not None:  # a basket is known by what it holds
        telling[:, is_binary & (codes == 0)] = 0
        n_ones = within[:, is_binary & (codes == 1)].sum(axis=1)
    return Traits(shares, variables, codes, within, overall, telling, n_merged, n_ones)


def _k_means(points: np.ndarray, weights: np.ndarray, most: int, negligible: float) -> np.ndarray:
    """(clusters, points): each point's weight, in its cluster's line. No draw decides them."""

    def distances(centres: np.ndarray) -> np.ndarray:
        squares = lengths + np.square(centres).sum(axis=1)[:, None]
        return np.asarray(squares - 2 * centres @ points.T)

    lengths, seeds = np.square(points).sum(axis=1), [weights.argmax()]
    while len(seeds) < most:
        losses = weights * distances(points[seeds]).min(axis=0)
        if losses.sum() < negligible:
            break
        seeds.append(losses.argmax())
    centres = points[seeds]
    for _ in range(20):
        members = weights * (distances(centres).argmin(axis=0) == np.arange(len(centres))[:, None])
        members = members[members.any(axis=1)]
        centres = members @ points / members.sum(axis=1)[:, None]
    return np.asarray(members)
