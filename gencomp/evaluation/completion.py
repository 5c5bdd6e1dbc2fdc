"""Completion and reconstruction errors, as percentages of the predicted values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gencomp.codes import MISSING, Codes, chunks
from gencomp.models.base import Model
from gencomp.models.circuit import Circuit
from gencomp.progress import progress_bar


def error(
    predict: Callable[[Codes], Tensor], rows: Tensor, hidden: Tensor | None, name: str = ""
) -> float | None:
    """Of the predictions thresholded at one half: over the `hidden` values, or all if None.

    Values that the data lacks are not counted; with nothing to count, the answer is None.
    """
    wrong, counted = 0, 0
    masks = torch.tensor(True) if hidden is None else hidden
    pieces = list(zip(chunks(rows), chunks(masks.expand_as(rows)), strict=True))
    for truth, mask in progress_bar(pieces, name, len(pieces)):
        shown = truth if hidden is None else truth.masked_fill(mask, MISSING)
        asked = mask & (truth != MISSING)
        wrong += int((((predict(Codes(shown)) > 0.5) != truth) & asked).count_nonzero())
        counted += int(asked.count_nonzero())
    return 100 * wrong / counted if counted else None


def completion(model: Model[Any], rows: Tensor, hidden: Tensor, name: str) -> dict[str, Any]:
    record: dict[str, Any] = {"marginals": error(model.marginals, rows, hidden, f"{name} mask")}
    if max_product := getattr(model, "max_product", None):
        record["max_product"] = error(max_product, rows, hidden)
    if isinstance(model, Circuit) and hidden.ndim == 1:
        record["hidden_leaf_regions"], record["leaf_regions"] = model.hidden_leaf_regions(hidden)
    return record
