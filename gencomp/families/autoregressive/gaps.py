"""Weighted completions of rows with gaps, by a particle filter."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.common.draws import uniform_like
from gencomp.families.autoregressive.conditionals import Network, draw_values, log_conditionals
from gencomp.rows.batch import Batch


class Completions(NamedTuple):
    """A row's weights sum to p(its observed values), or to an unbiased estimate of that."""

    values: Tensor  # (rows, completions, variables)
    log_weights: Tensor  # (rows, completions), in float64


def count_completions(rows: Batch, sizes: Tensor) -> Tensor:
    """(rows,), in float64, which overflows to infinity."""
    return sizes.double().where(rows.missing, 1).prod(dim=1)


def every_completion(rows: Batch, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The values (rows, completions, variables), and which of them are not just padding."""
    radices = sizes.where(rows.missing, 1)
    products = radices.cumprod(dim=1)
    numbers = torch.arange(int(products.max()), device=sizes.device)
    digits = numbers[:, None] // (products // radices)[:, None] % radices[:, None]
    values = digits.to(rows.values.dtype).where(rows.missing[:, None], rows.values[:, None])
    return values, numbers < products[:, -1:]


def filter_particles(
    network: Network, rows: Batch, n_particles: int, generator: torch.Generator
) -> Completions:
    """A particle draws each gap from its conditional, and is weighted by each observed value.

    With one particle and nothing observed, this is ancestral sampling.
    """
    missing, shape = rows.missing, (len(rows), n_particles)
    values = rows.values.repeat_interleave(n_particles, dim=0)
    log_weights = values.new_full(shape, -math.log(n_particles), dtype=torch.float64)
    cursor, n_gaps = network.cursor(len(values)), missing.sum(dim=0).tolist()
    for step, variable in enumerate(network.order.tolist()):
        is_gap, column = missing[:, variable], values[:, variable].view(shape)
        if n_gaps[variable] and n_particles > 1:  # only a draw can part the copies again
            _resample(log_weights, is_gap, [values, *cursor.state], generator)
        logits = cursor.logits(step)
        if n_gaps[variable]:
            drawn = draw_values(logits, generator).view(shape).to(column.dtype)
            column.copy_(drawn.where(is_gap[:, None], column))
        if n_gaps[variable] < len(rows):
            log_p = log_conditionals(logits, values[:, variable]).view(shape)
            log_weights += log_p.masked_fill_(is_gap[:, None], 0)
        cursor.write(step, values[:, variable])
    return Completions(values.unflatten(0, shape), log_weights)


def _resample(
    log_weights: Tensor, allowed: Tensor, state: list[Tensor], generator: torch.Generator
) -> None:
    """Systematically and in place, in the rows where under half of the particles are effective."""
    n, shares = log_weights.shape[1], log_weights.softmax(dim=1)
    due = (allowed & (shares.square().sum(dim=1) > 2 / n)).nonzero()[:, 0]
    if not len(due):
        return
    places, passed = torch.arange(n, device=due.device), shares[due].cumsum(dim=1)
    marks = (places + uniform_like(passed[:, :1], generator).double()) / n
    parents = torch.searchsorted(passed, marks, right=True).clamp_(max=n - 1)
    targets, sources = ((n * due[:, None] + index).flatten() for index in (places, parents))
    for tensor in state:
        tensor.index_copy_(0, targets, tensor.index_select(0, sources))
    log_weights[due] = log_weights[due].logsumexp(dim=1, keepdim=True) - math.log(n)
