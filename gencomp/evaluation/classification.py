"""Accuracy, calibration, and how well a score tells outliers apart."""

from typing import Any

import torch
from torch import Tensor

BINS = 15


def reliability(probabilities: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
    """(3, bins of confidence): the rows in each, and their summed confidence and correctness."""
    confidence, predicted = probabilities.double().max(dim=1)
    terms = torch.stack([torch.ones_like(confidence), confidence, (predicted == labels).double()])
    bins = (confidence * BINS).long().clamp(max=BINS - 1)
    return terms.new_zeros(3, BINS).index_add_(
        1, bins, terms if weights is None else terms * weights
    )


def classification(
    probabilities: Tensor, labels: Tensor, weights: Tensor | None = None
) -> dict[str, Any]:
    """The calibration error is the mean gap between confidence and accuracy, bin by bin."""
    rows, confidence, correct = reliability(probabilities, labels, weights)
    losses = -probabilities[torch.arange(len(labels)), labels].double().clamp(min=1e-30).log()
    return {
        "accuracy": float(correct.sum() / rows.sum()),
        "cross_entropy": float(
            (losses if weights is None else losses * weights).sum() / rows.sum()
        ),
        "calibration_error": float((confidence - correct).abs().sum() / rows.sum()),
    }


def auroc(inliers: Tensor, outliers: Tensor) -> float:
    """The probability that an inlier scores above an outlier; a tie counts half."""
    ordered = outliers.sort().values
    below = sum(torch.searchsorted(ordered, inliers, right=right) for right in (False, True))
    return float(torch.as_tensor(below).double().mean()) / (2 * len(outliers))
