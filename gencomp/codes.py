"""Rows as gencomp holds them: uint8 codes, 0 or 1, or 2 where the value is missing.

Rows with real or categorical variables are float32 instead, with NaN for a missing value. Their
`sizes` give each variable's number of categories, or 0 for a real one.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.settings import InputError

MISSING = 2
MOST_CATEGORIES = 1000
CELLS_AT_ONCE = 2**21


class Codes(NamedTuple):
    """Rows that are codes already, for passing to a query."""

    values: Tensor


def chunks(rows: Tensor, width: int = 0) -> tuple[Tensor, ...]:
    """Pieces small enough to work on in floats, `width` of them a row if more than its own."""
    return rows.split(max(1, CELLS_AT_ONCE // max(width, rows.shape[1], 1)))


def by_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, width: int = 0) -> Tensor:
    """Apply `function` piece by piece, so that only the answer grows with the number of rows."""
    answer, done, pieces = None, 0, chunks(rows, width)
    if len(pieces) == 1:
        return function(rows).clone(memory_format=torch.contiguous_format)
    for chunk in pieces:
        part = function(chunk)
        if answer is None:
            answer = part.new_empty(len(rows), *part.shape[1:])
        answer[done : done + len(part)] = part
        done += len(part)
    assert answer is not None
    return answer


def as_tensor(values: Any) -> Tensor:
    if isinstance(values, Tensor):
        return values.detach().cpu()
    try:
        array = np.asarray(values)
        numbers = array if array.dtype.kind in "biuf" else array.astype(float)
        return torch.from_numpy(np.require(numbers, requirements=["C", "W"]))
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected an array of numbers: {error}") from None


def to_codes(values: Any, sizes: Sequence[int] | None = None) -> Tensor:
    """An array or tensor with one row or image to an entry, and NaN where a value is missing."""
    rows = as_tensor(values)
    if rows.ndim < 2:
        raise InputError(f"Expected (rows, variables), got shape {tuple(rows.shape)}; try x[None].")
    rows = rows.flatten(start_dim=1)
    if (
        sizes is None
        and rows.dtype in (torch.bool, torch.uint8)
        and (not rows.numel() or rows.max() <= 1)
    ):
        return rows.to(torch.uint8)
    if sizes is not None and len(sizes) != rows.shape[1]:
        raise InputError(f"The rows have {rows.shape[1]} variables; the model has {len(sizes)}.")
    limits = torch.tensor(sizes) if sizes else torch.full(rows.shape[1:], 2)

    def encode(chunk: Tensor) -> Tensor:
        chunk = chunk.float()
        if sizes is None:
            # NumPy compares several times faster than torch does.
            ones = (cells := chunk.numpy()) == 1
            if np.count_nonzero(ones) + np.count_nonzero(cells == 0) == cells.size:
                return torch.from_numpy(ones).view(torch.uint8)
            wrong = (chunk * (1 - chunk)).abs_() > 0
        else:
            stray = (chunk < 0) | (chunk >= limits) | (chunk.frac() > 0)
            wrong = chunk.isinf() | (stray & (limits > 0))
        if wrong.count_nonzero():
            row, column = wrong.nonzero()[0].tolist()
            allowed = {0: "finite", 2: "0, 1"}.get(size := int(limits[column]), f"0 to {size - 1}")
            hint = ' Threshold the data first, or fit a circuit with space="mixed".'
            raise InputError(
                f"Variable {column} holds {chunk[row, column].item():g}; values must be {allowed} "
                f"or NaN.{hint * (sizes is None)}"
            )
        return chunk if sizes else chunk.nan_to_num(MISSING).to(torch.uint8)

    return by_chunks(encode, rows)


def sizes_in(space: str, *arrays: Any) -> tuple[int, ...] | None:
    """The `sizes` of arrays' variables. In a mixed space, all but those of 0 and 1 are real."""
    if space == "binary":
        return None
    rows = torch.cat([as_tensor(array).flatten(start_dim=1).float() for array in arrays])
    if space == "categorical":
        largest = rows.nan_to_num(0, 0, 0).amax(dim=0).clamp(1, MOST_CATEGORIES - 1)
        return tuple((largest.long() + 1).tolist())
    binary = ~((rows * (1 - rows)).abs_() > 0).any(dim=0) & (space == "mixed")
    return None if binary.all() else tuple((2 * binary).tolist())


def is_missing(rows: Tensor) -> Tensor:
    return rows == MISSING if rows.dtype == torch.uint8 else rows.isnan()


def hide(rows: Tensor, mask: Tensor) -> Tensor:
    return rows.masked_fill(mask, MISSING if rows.dtype == torch.uint8 else torch.nan)


def to_floats(codes: Tensor) -> Tensor:
    return codes.float().masked_fill(is_missing(codes), torch.nan)


def any_missing(codes: Tensor) -> bool:
    return bool(codes.numel() and codes.max() == MISSING)


def fill(codes: Tensor, values: Tensor) -> Tensor:
    """The observed values, and `values` where they are missing."""
    return torch.where(is_missing(codes), values, codes.to(values.dtype))


def as_bits(rows: Tensor) -> Tensor:
    """Codes that show how the variables depend on one another: whether each is above its mean."""
    if rows.dtype == torch.uint8:
        return rows
    return hide((rows > rows.nanmean(dim=0)).to(torch.uint8), rows.isnan())


def rates(codes: Tensor, alpha: float = 1.0) -> Tensor:
    """Each variable's share of ones among its observed values, with add-α smoothing."""
    ones = torch.zeros(codes.shape[1], dtype=torch.float64, device=codes.device)
    observed = ones + len(codes)
    for chunk in chunks(codes):
        ones += chunk.float().sum(dim=0)
        if any_missing(chunk):
            missing = (chunk == MISSING).float().sum(dim=0)
            ones, observed = ones - MISSING * missing, observed - missing
    return ((ones + alpha) / (observed + 2 * alpha)).nan_to_num(0.5).float()


def spread(rows: Tensor, n: int) -> Tensor:
    """At most `n` rows, evenly spaced, since a file may be sorted."""
    n = min(n, len(rows))
    return rows[torch.arange(n) * len(rows) // max(n, 1)]
