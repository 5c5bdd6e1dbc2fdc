"""Rows as gencomp holds them: uint8 codes, 0 or 1, or 2 where the value is missing."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.settings import InputError

MISSING = 2
CELLS_AT_ONCE = 2**21


class Codes(NamedTuple):
    """Rows that are codes already, for passing to a query."""

    values: Tensor


def chunks(rows: Tensor, width: int = 0) -> tuple[Tensor, ...]:
    """Pieces small enough to work on in floats, `width` of them a row if more than its own."""
    return rows.split(max(1, CELLS_AT_ONCE // max(width, rows.shape[1], 1)))


def by_chunks(function: Callable[[Tensor], Tensor], rows: Tensor, width: int = 0) -> Tensor:
    """Apply `function` piece by piece, so that only the answer grows with the number of rows."""
    answer, done = None, 0
    for chunk in chunks(rows, width):
        part = function(chunk)
        if answer is None:
            answer = part.new_empty(len(rows), *part.shape[1:])
        answer[done : done + len(part)] = part
        done += len(part)
    assert answer is not None  # even no rows split into one piece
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


def to_codes(values: Any) -> Tensor:
    """An array or tensor of 0, 1 and NaN, one row or image to an entry, as codes."""
    rows = as_tensor(values)
    if rows.ndim < 2:
        raise InputError(f"Expected (rows, variables), got shape {tuple(rows.shape)}; try x[None].")

    def encode(chunk: Tensor) -> Tensor:
        ones, missing = chunk == 1, chunk.isnan()
        wrong = ~(ones | missing | (chunk == 0))
        if wrong.any():
            row, column = wrong.nonzero()[0].tolist()
            raise InputError(
                f"Variable {column} holds {chunk[row, column].item():g}; values must be 0, 1 "
                "or NaN. Threshold the data first."
            )
        return ones.to(torch.uint8).masked_fill_(missing, MISSING)

    return by_chunks(encode, rows.flatten(start_dim=1))


def to_floats(codes: Tensor) -> Tensor:
    return codes.float().masked_fill_(codes == MISSING, torch.nan)


def any_missing(codes: Tensor) -> bool:
    return bool(codes.numel() and codes.max() == MISSING)


def fill(codes: Tensor, values: Tensor) -> Tensor:
    """The observed values, and `values` where they are missing."""
    return torch.where(codes == MISSING, values, codes.to(values.dtype))


def rates(codes: Tensor, alpha: float = 1.0) -> Tensor:
    """Each variable's share of ones among its observed values, with add-α smoothing."""
    ones = torch.zeros(codes.shape[1], dtype=torch.float64, device=codes.device)
    observed = ones + len(codes)
    for chunk in chunks(codes):
        ones += (chunk == 1).float().sum(dim=0)
        if any_missing(chunk):
            observed -= (chunk == MISSING).float().sum(dim=0)
    return ((ones + alpha) / (observed + 2 * alpha)).nan_to_num(0.5).float()


def spread(rows: Tensor, n: int) -> Tensor:
    """At most `n` rows, evenly spaced, since a file may be sorted."""
    n = min(n, len(rows))
    return rows[torch.arange(n) * len(rows) // max(n, 1)]
