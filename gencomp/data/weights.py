"""Row weights: counts, survey weights, and those that thin out families of near copies."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numba import prange

from gencomp.common.memory import require_memory
from gencomp.common.settings import InputError
from gencomp.data.arrays import as_array
from gencomp.data.options import ColumnOptions
from gencomp.data.splits import Parts
from gencomp.rows.batch import Batch
from gencomp.simd.jit import kernel, use_torch_threads

IDENTITY = 0.8
MOST_REWEIGHTED = 500_000  # rows; the work is their square
ROWS_IN_CACHE = 2048


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    array = as_array(weights)
    if array.shape != (n_rows,) or array.dtype.kind not in "biuf":
        raise InputError(f"weights needs one number for each of the {n_rows:,} rows.")
    if (wrong := ~(np.isfinite(array) & (array >= 0))).any():
        row = int(wrong.argmax())
        raise InputError(f"The weight of row {row + 1} is {array[row]:g}; it must be 0 or more.")
    if n_rows and not array.any():
        raise InputError("Every weight is 0.")
    return array.astype(float)


def are_counts(weights: np.ndarray, counts: bool | None) -> bool:
    are_whole = not (weights % 1).any()
    if counts and not are_whole:
        raise InputError("data.counts=true needs weights that are whole numbers.")
    return are_whole if counts is None else counts


def weighted(rows: Batch, weights: np.ndarray, as_counts: bool) -> Batch:
    """A count repeats its row. Other weights are scaled to a mean of 1. A row of weight 0 goes."""
    if as_counts:
        row_bytes = rows.shape[1] * (rows.values.element_size() + 1) + 16
        what = f"Read as counts, which data.counts=false prevents, these {weights.sum():,.0f} rows"
        require_memory(3 * weights.sum() * row_bytes, what)
        return rows[torch.repeat_interleave(torch.from_numpy(weights).long())]
    kept = torch.from_numpy(weights > 0)
    positive = torch.from_numpy(weights)[kept]
    return replace(rows[kept], weights=positive / positive.mean())


def with_weights(
    batches: list[Batch], weights: list[np.ndarray], options: ColumnOptions
) -> tuple[list[Batch], str]:
    """And what to tell of it."""
    if options.reweight:
        raise InputError("Rows take weights or data.reweight, not both.")
    as_counts = are_counts(np.concatenate(weights), options.counts)
    note = "The weights are scaled to a mean of 1."
    if as_counts:
        note = "The weights count repeated rows. For survey weights, set data.counts=false."
    pairs = zip(batches, weights, strict=True)
    return [weighted(rows, amounts, as_counts) for rows, amounts in pairs], note


def thinned(parts: Parts, options: ColumnOptions) -> Parts:
    """With near copies weighed down, where that is asked for or usual."""
    is_usual = parts.schema.alphabet is not None and not options.weights
    if not (is_usual if options.reweight is None else options.reweight):
        return parts
    if not parts.schema.is_discrete:
        raise InputError(
            "data.reweight compares rows value by value, so it takes no real variable."
        )
    train, validation, test = (_by_identity(rows) if len(rows) else rows for rows in parts[:3])
    total = train.total_weight + validation.total_weight + test.total_weight
    note = f"Weighted at {IDENTITY:.0%} identity, the rows count as {total:,.0f}."
    return Parts(train, validation, test, parts.schema, parts.left_out, [*parts.notes, note])


def _by_identity(rows: Batch) -> Batch:
    """Each row weighs one over the number of rows, itself too, that share 80% of its values."""
    if len(rows) > MOST_REWEIGHTED:
        raise InputError(
            f"At most {MOST_REWEIGHTED:,} rows can be reweighted; set data.reweight=false."
        )
    codes = rows.values.short().masked_fill(rows.missing, -1).numpy()
    neighbours, least = np.zeros(len(rows), np.int64), np.ceil(IDENTITY * rows.shape[1] - 1e-9)
    use_torch_threads()
    _count_neighbours(np.ascontiguousarray(codes.T), int(least), neighbours)
    return replace(rows, weights=1 / torch.from_numpy(neighbours).double())


@kernel
def _count_neighbours(sites: Any, least: int, neighbours: Any) -> None:
    """`sites` is (variables, rows), so that one row meets many others in a vector."""
    for first in range(0, len(neighbours), ROWS_IN_CACHE):
        block = np.ascontiguousarray(sites[:, first : first + ROWS_IN_CACHE])
        for row in prange(len(neighbours)):
            shared = np.zeros(block.shape[1], np.int32)
            for site in range(len(sites)):
                code, others = sites[site, row], block[site]
                for other in range(len(others)):
                    shared[other] += others[other] == code
            for other in range(len(shared)):
                neighbours[row] += shared[other] >= least
