"""What a set of importance weights says about their mean."""

import math
from typing import NamedTuple

import torch
from torch import Tensor


class WeightSummary(NamedTuple):
    log_mean: float
    standard_error: float  # of log_mean, by the delta method
    ess: float  # (Σw)² / Σw², as a fraction of the chains


def log_mean_exp(log_weights: Tensor) -> Tensor:
    return log_weights.logsumexp(dim=-1) - math.log(log_weights.shape[-1])


def summarise(log_weights: Tensor) -> WeightSummary:
    log_mean = log_mean_exp(log_weights)
    relative = (log_weights - log_mean).exp()
    error = relative.std() / math.sqrt(len(relative))
    return WeightSummary(float(log_mean), float(error), float(1 / relative.square().mean()))


def evened_shares(log_weights: Tensor, least: float) -> Tensor:
    """Normalised weights, flattened until about `least` chains of each row carry them.

    The weights of short runs are mostly noise, and would hand everything to one chain. With
    enough chains nothing is flattened.
    """
    for _ in range(50):
        shares = log_weights.softmax(dim=-1)
        uneven = shares.square().sum(dim=-1, keepdim=True) > 1 / least
        if not uneven.any():
            break
        log_weights = torch.where(uneven, 0.8 * log_weights, log_weights)
    return shares
