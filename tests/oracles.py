"""Brute force in float64, written without the code under test."""

import itertools

import numpy as np
import torch
from scipy import stats

from gencomp.circuits.regions import Leaves
from gencomp.gibbs.machine import Machine
from gencomp.rows.batch import Batch

SIGNIFICANCE = 2 * stats.norm.sf(5)  # as rare as five standard errors


def states(n):
    """Every binary row, in the order of `index_of`."""
    return torch.tensor(list(itertools.product((0.0, 1.0), repeat=n)), dtype=torch.float64)


def index_of(rows):
    return (rows.double() @ 2.0 ** torch.arange(rows.shape[1] - 1, -1, -1).double()).long()


def random_machine(n_visible, n_hidden, scale=1.0, seed=0, links=0):
    """`links` is 1 for links among the hidden units, and 2 for the visible ones too."""
    generator = torch.Generator().manual_seed(seed)
    shapes = ((n_visible, n_hidden), (n_visible,), (n_hidden,))
    tensors = [scale * torch.randn(shape, generator=generator) for shape in shapes]
    for size in (n_hidden, n_visible)[:links]:
        upper = scale * torch.randn(size, size, generator=generator).triu(1)
        tensors.append(upper + upper.T)
    return Machine(*tensors)


def log_joint(machine):
    """(visible states, hidden states): -E(v, h)."""
    weights, a, b, *links = (tensor.double().cpu() for tensor in machine)
    v, h = states(len(a)), states(len(b))
    own = [h @ b, v @ a]
    for layer, (units, matrix) in enumerate(zip((h, v), links, strict=False)):
        own[layer] += torch.einsum("ni,ij,nj->n", units, matrix.triu(1), units)
    return v @ weights @ h.T + own[1][:, None] + own[0]


def log_unnormalised(machine):
    """log Σ_h exp(-E(v, h)) of every visible state, by summing over every hidden one."""
    return log_joint(machine).logsumexp(dim=1)


def posterior(joint, row):
    """p(observed) and p(state | observed), from the probability of every state."""
    agree = ((states(len(row)) == row) | row.isnan()).all(dim=1)
    return (joint * agree).sum(), joint * agree / (joint * agree).sum()


def fits(samples, probabilities):
    counts = np.bincount(index_of(samples.cpu()), minlength=len(probabilities))
    return fits_counts(counts, probabilities)


def fits_counts(counts, probabilities):
    """A chi-squared test, with the rare states pooled."""
    expected = (probabilities / probabilities.sum()).numpy() * counts.sum()
    if counts[expected == 0].any():
        return False
    rare = expected < 5
    counts = np.append(counts[~rare], counts[rare].sum())
    expected = np.append(expected[~rare], expected[rare].sum())
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    return stats.chi2.sf(statistic, len(counts) - 1) > SIGNIFICANCE


def clustered_rows(n_rows, n_variables, n_clusters=3, noise=0.1, seed=0):
    generator = torch.Generator().manual_seed(seed)
    centres = torch.rand(n_clusters, n_variables, generator=generator) < 0.5
    chosen = centres[torch.randint(n_clusters, (n_rows,), generator=generator)]
    return (chosen ^ (torch.rand(chosen.shape, generator=generator) < noise)).float()


def hide(rows, share, seed=0):
    mask = torch.rand(rows.shape, generator=torch.Generator().manual_seed(seed)) < share
    return rows.masked_fill(mask, torch.nan)


def batch(rows):
    return Batch(rows.nan_to_num().byte(), ~rows.isnan() if rows.isnan().any() else None)


def circuit_values(region, rows, combine=torch.sum):
    """(rows, width): a region's probabilities, by plain recursion. NaN is combined out."""
    if isinstance(region, Leaves):
        x, p = rows[:, None, list(region.variables)], region.probabilities
        hidden = combine(torch.stack([p, 1 - p]), dim=0)
        return torch.where(x.isnan(), hidden, torch.where(x == 1, p, 1 - p)).prod(dim=2)
    products = []
    for partition in region.partitions:
        parts = [circuit_values(part, rows, combine) for part in partition]
        if region.outer:
            products.append((parts[0][:, :, None] * parts[1][:, None, :]).flatten(1))
        else:
            products.append(torch.stack(parts).prod(dim=0))
    return combine(torch.cat(products, dim=1)[:, None, :] * region.weights, dim=2)
