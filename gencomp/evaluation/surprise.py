"""Which rows a model finds least likely, and which of their cells make them so."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import CELLS_AT_ONCE
from gencomp.common.progress import progress_bar
from gencomp.common.seeds import stream
from gencomp.models import capabilities
from gencomp.models.model import Model
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

SURPRISING = math.log(4)  # a cell is, if another value would make its row four times as likely
COMPLETIONS = 8  # drawn for a row's gaps, where a model cannot sum them out exactly
REAL_VALUES, SAMPLES_FOR_REAL_VALUES = 15, 300
CELL_WORK = 2**20  # cells that are scored to explain one row of a report
SPARSE = 0.3  # the share of ones under which a row is a basket, and has a size


class Cell(NamedTuple):
    variable: int
    value: float  # a code, or a real value
    expected: float  # the likeliest, given the rest of the row
    gain: float  # in the row's log-probability, if it held that
    probability: float | None  # of the value given the rest of the row; None if it is real


def surprising_cells(
    model: Model[Any], rows: Batch, most: int, tried: Tensor | None = None
) -> list[list[Cell]]:
    """Each row's `most` surprising cells, the worst first. `tried` marks the cells to look at.

    Every other value is put in a cell's place and scored, so any model can answer, and log Z
    cancels. A real variable tries quantiles of the model's samples.
    """
    schema = model.schema
    variables, values = _alternatives(model)
    tried = ~rows.missing if tried is None else tried & ~rows.missing
    found: list[list[Cell]] = []
    step = max(
        1, min(CELLS_AT_ONCE // COMPLETIONS, 8 * CELLS_AT_ONCE // len(schema)) // len(values)
    )
    pieces = list(zip(rows.split(step), tried.split(step), strict=True))
    for part, marks in progress_bar(pieces, "cells", len(pieces)):
        is_other = marks[:, variables] & (part.values[:, variables] != values)
        gains = _gains(model, part, variables, values, is_other)
        places = variables.expand_as(gains)
        best = gains.new_zeros(part.shape).scatter_reduce(1, places, gains, "amax")
        shifted = (gains - best[:, variables]).exp()
        shares = 1 / (1 + torch.zeros_like(best).scatter_add(1, places, shifted) * best.exp())
        choices = torch.where(gains == best[:, variables], values.double(), -torch.inf)
        expected = best.scatter_reduce(1, places, choices, "amax", include_self=False)
        order = best.argsort(dim=1, descending=True, stable=True)[:, :most]
        fields = (own.gather(1, order).tolist() for own in (part.values, expected, best, shares))
        for row in zip(order.tolist(), *fields, strict=True):
            cells = (Cell(*cell) for cell in zip(*row, strict=True))
            found.append(
                [
                    cell if schema.sizes[cell.variable] else cell._replace(probability=None)
                    for cell in cells
                    if cell.gain >= SURPRISING
                ]
            )
    return found


def _alternatives(model: Model[Any]) -> tuple[Tensor, Tensor]:
    """A variable and a value for each thing that a cell could hold."""
    schema = model.schema
    values = [torch.arange(size) for size in schema.sizes]
    if not schema.is_discrete:
        shares = (torch.arange(REAL_VALUES).double() + 0.5) / REAL_VALUES
        drawn = model.encode(model.sample(SAMPLES_FOR_REAL_VALUES)).values.double()
        quantiles = drawn.quantile(shares, dim=0).T
        values = [own.double() if len(own) else quantiles[at] for at, own in enumerate(values)]
    variables = torch.repeat_interleave(torch.tensor([*map(len, values)]))
    return variables, torch.cat(values).to(getattr(torch, schema.dtype))


def _gains(
    model: Model[Any], rows: Batch, variables: Tensor, values: Tensor, asked: Tensor
) -> Tensor:
    """(rows, alternatives): log p(row with that value) - log p(row), or -inf where not `asked`.

    With gaps g, that ratio is the mean of p(other row, g) / p(row, g) over draws of g given the
    row. This spares a model without exact marginals an estimate for each alternative.
    """
    rows, copies = Batch(rows.values, rows.observed), torch.ones(len(rows), dtype=torch.int64)
    if rows.has_gaps and model.can(capabilities.Qualified) and model.can(capabilities.Completing):
        copies[rows.missing.any(dim=1)] = COMPLETIONS
        draw, generator = model.require(capabilities.Completing).draw, stream(model.seed, "cells")
        rows = rows[torch.repeat_interleave(copies)]
        filled = model.query(lambda part: part.filled(draw(part, generator)), rows)
        rows = Batch(filled.to(rows.values.dtype))
    score, owners = _scorer(model, rows), torch.repeat_interleave(copies)
    own = model.query(score, rows)
    ratios = own.new_zeros(asked.shape)
    for pairs in asked[owners].nonzero().split(max(1, CELLS_AT_ONCE // rows.shape[1])):
        at, alternative = pairs.T
        changed = rows[at].values.scatter(
            1, variables[alternative, None], values[alternative, None]
        )
        gains = model.query(score, replace(rows[at], values=changed)) - own[at]
        ratios.index_put_((owners[at], alternative), gains.clamp(max=700).exp(), accumulate=True)
    return (ratios / copies[:, None]).log()


def _scorer(model: Model[Any], rows: Batch) -> Callable[[Batch], Tensor]:
    if rows.has_gaps:
        return model.require(capabilities.Gaps).marginal_log_prob
    if model.can(capabilities.LowerBound):  # its own figure would anneal for each alternative
        return model.require(capabilities.LowerBound).lower_bound
    return model.require(capabilities.Distribution).log_prob


def basket_sizes(rows: Batch, schema: Schema) -> np.ndarray | None:
    """Each row's number of ones, if the rows are images or mostly sparse binary variables."""
    binary = np.equal(schema.sizes, 2)
    if 2 * binary.sum() <= len(schema):
        return None
    sizes: np.ndarray = rows.values.numpy()[:, binary].sum(axis=1, dtype=float)
    return sizes if schema.image_shape or sizes.mean() < SPARSE * binary.sum() else None


class Oddness(NamedTuple):
    usual: np.ndarray  # the log-probability that each row would be expected to have
    deviations: np.ndarray  # by which it falls short of that, in standard deviations


def oddness(scores: np.ndarray, sizes: np.ndarray | None, is_learnt: np.ndarray) -> Oddness:
    """With `sizes`, the usual score and its spread are both curves in a row's size.

    Rows that the model has learnt from score higher, so they have a usual score of their own.
    """
    sizes = np.zeros(len(scores)) if sizes is None else sizes
    terms = np.stack([np.ones(len(sizes)), np.sqrt(sizes), sizes, is_learnt], axis=1)
    kept = np.isfinite(scores)
    for _ in range(3):  # refitted without the outliers, which would explain themselves away
        usual = terms @ np.linalg.lstsq(terms[kept], scores[kept])[0]
        misses = np.abs(scores - usual)[kept]
        spread = terms[:, :2] @ np.linalg.lstsq(terms[kept, :2], misses)[0]
        # Small baskets vary so little that any with one rare item would head the list.
        spread = math.sqrt(math.pi / 2) * spread.clip(misses.mean() + 1e-9)
        deviations = (usual - scores) / spread
        kept &= deviations < 4
    return Oddness(usual, deviations)


def rarest_cells(rows: Batch, among: Batch, schema: Schema, most: int) -> Tensor:
    """Marks each row's `most` cells whose values are rarest `among` other rows."""
    share, others = torch.zeros(rows.shape), among.values
    for place, row in enumerate(rows.values):
        above, same = (others > row).float().mean(dim=0), (others == row).float().mean(dim=0)
        tail = same + torch.minimum(above, 1 - above - same)
        share[place] = same.where(torch.tensor(schema.sizes) > 0, tail)
    order = share.masked_fill(rows.missing, 2).argsort(dim=1, stable=True)
    return torch.zeros(rows.shape, dtype=torch.bool).scatter(1, order[:, :most], True)


class UnlikelyRows(NamedTuple):
    places: list[int]  # among the rows that were scored, the least likely first
    usual: list[float]
    sizes: list[int] | None
    cells: list[list[Cell]]
    n_cells_tried: int  # in each row


def unlikely_rows(
    model: Model[Any],
    rows: Batch,
    scores: np.ndarray,
    is_learnt: np.ndarray,
    most: int,
    most_cells: int,
) -> UnlikelyRows:
    """The distinct rows with the lowest `scores`, for their size if they have one."""
    schema, sizes = model.schema, basket_sizes(rows, model.schema)
    usual, deviations = oddness(scores, sizes, is_learnt)
    firsts: dict[bytes, int] = {}
    for place in np.argsort(-deviations, kind="stable").tolist():
        firsts.setdefault(rows[place : place + 1].floats().numpy().tobytes(), place)
        if len(firsts) == most:
            break
    places = list(firsts.values())
    chosen = rows[torch.tensor(places)]
    row_work = len(schema) * sum(size - 1 if size else REAL_VALUES for size in schema.sizes)
    n_tried = min(len(schema), max(most_cells, len(schema) * CELL_WORK // row_work))
    tried = rarest_cells(chosen, rows, schema, n_tried) if n_tried < len(schema) else None
    return UnlikelyRows(
        places,
        usual[places].tolist(),
        None if sizes is None else sizes[places].astype(int).tolist(),
        surprising_cells(model, chosen, most_cells, tried),
        n_tried,
    )
