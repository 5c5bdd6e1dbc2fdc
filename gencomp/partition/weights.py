"""What a set of importance weights says about their mean."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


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


def variance_of_log_mean(log_weights: Tensor) -> Tensor:
    """By the delta method. Chains lie along the last dimension, here and below."""
    return log_weights.shape[-1] * log_weights.softmax(dim=-1).var(dim=-1)


def jackknife_bias(log_weights: Tensor) -> Tensor:
    """How far the log of the mean is too low. It is large if one chain outweighs all the rest."""
    n, ordered = log_weights.shape[-1], log_weights.sort(dim=-1).values
    total = ordered.logsumexp(dim=-1, keepdim=True)
    without_best = ordered[..., :-1].logsumexp(dim=-1) - total[..., 0]
    drops = (-(ordered[..., :-1] - total).exp()).log1p().sum(dim=-1) + without_best
    return -(n - 1) * (drops / n + math.log(n / (n - 1)))


def bennett(forward: Tensor, reverse: Tensor) -> Tensor:
    """log Z by Bennett's ratio, from single chains' estimates of it in each direction.

    It is right if the reverse runs start from the model's own samples. Unlike their harmonic mean,
    it is not upset by forward chains that end in modes of no mass.
    """
    guess = log_mean_exp(forward)[..., None]
    overlap = log_mean_exp(forward + logsigmoid(guess - forward))
    return overlap - log_mean_exp(logsigmoid(guess - reverse))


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
