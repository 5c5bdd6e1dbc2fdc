"""A mean over rows, and its standard error."""

import math

import numpy as np


def mean_and_error(values: np.ndarray, weights: np.ndarray | None = None) -> tuple[float, float]:
    """With weights, the error is that of a ratio estimate, as for a survey's sampling weights."""
    n = len(values)
    if not n:
        return math.nan, math.nan
    mean = float(np.average(values, weights=weights))
    if n < 2 or not math.isfinite(mean):
        return mean, math.nan
    shares = 1 / n if weights is None else weights / weights.sum()
    return mean, math.sqrt(n / (n - 1) * float(np.square(shares * (values - mean)).sum()))
