"""Completion and reconstruction errors, as percentages of the predicted values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gencomp.common.chunks import chunks
from gencomp.common.progress import progress_bar
from gencomp.models.capabilities import LeafRegions, MaxProduct
from gencomp.models.model import Model
from gencomp.rows.batch import Batch


def error(
    predict: Callable[[Batch], Tensor], rows: Batch, hidden: Tensor | None, name: str = ""
) -> float | None:
    """Of the predictions thresholded at one half: over the `hidden` values, or all if None.

    Values that the data lacks are not counted; with nothing to count, the answer is None.
    """
    wrong, counted = 0, 0
    masks = torch.tensor(True) if hidden is None else hidden
    pieces = list(zip(chunks(rows), chunks(masks.expand(rows.shape)), strict=True))
    for truth, mask in progress_bar(pieces, name, len(pieces)):
        shown, asked = truth if hidden is None else truth.hide(mask), mask & ~truth.missing
        wrong += int((((predict(shown) > 0.5) != truth.values) & asked).count_nonzero())
        counted += int(asked.count_nonzero())
    return 100 * wrong / counted if counted else None


def completion(model: Model[Any], rows: Batch, hidden: Tensor, name: str) -> dict[str, Any]:
    record: dict[str, Any] = {"marginals": error(model.marginals, rows, hidden, f"{name} mask")}
    if model.can(MaxProduct):
        record["max_product"] = error(model.max_product, rows, hidden)
    if model.can(LeafRegions) and hidden.ndim == 1:
        scopes, mask = model.require(LeafRegions).leaf_regions(), hidden.numpy()
        record["hidden_leaf_regions"] = sum(bool(mask[scope].all()) for scope in scopes)
        record["leaf_regions"] = len(scopes)
    return record
