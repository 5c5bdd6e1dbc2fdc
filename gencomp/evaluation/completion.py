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
    predict: Callable[[Batch], Tensor],
    rows: Batch,
    hidden: Tensor | None,
    name: str = "",
    counted: Tensor | None = None,
) -> float | None:
    """Of the likeliest values: over the `hidden` ones, or all if None, and by the rows' weights.

    Only the variables in `counted`, and values that the data has, count. With nothing to count,
    the answer is None.
    """
    wrong, asked = 0.0, 0.0
    masks = torch.tensor(True) if hidden is None else hidden
    width = rows.shape[1] * max(
        1, int(rows.values[:, slice(None) if counted is None else counted].max())
    )
    pieces = list(zip(chunks(rows, width), chunks(masks.expand(rows.shape), width), strict=True))
    for truth, mask in progress_bar(pieces, name, len(pieces)):
        answers = predict(truth if hidden is None else truth.hide(mask))
        likeliest = answers.argmax(dim=2) if answers.ndim == 3 else answers.round()
        mask = mask & ~truth.missing & (True if counted is None else counted)
        mistakes = (likeliest != truth.values) & mask
        wrong += truth.mean(mistakes.count_nonzero(dim=1).double()) * truth.total_weight
        asked += truth.mean(mask.count_nonzero(dim=1).double()) * truth.total_weight
    return 100 * wrong / asked if asked else None


def discrete_variables(model: Model[Any]) -> Tensor:
    """A share of wrong values says nothing of real ones."""
    return torch.tensor(model.schema.sizes) > 0


def completion(model: Model[Any], rows: Batch, hidden: Tensor, name: str) -> dict[str, Any]:
    counted = discrete_variables(model)
    record: dict[str, Any] = {
        "marginals": error(model.marginals, rows, hidden, f"{name} mask", counted)
    }
    if model.can(MaxProduct):
        record["max_product"] = error(model.max_product, rows, hidden, counted=counted)
    if model.can(LeafRegions) and hidden.ndim == 1:
        scopes, mask = model.require(LeafRegions).leaf_regions(), hidden.numpy()
        record["hidden_leaf_regions"] = sum(bool(mask[scope].all()) for scope in scopes)
        record["leaf_regions"] = len(scopes)
    return record
