"""The distributions at a circuit's leaves.

Each log-density is linear in a few features of its variable, and the features of a missing value
are all zero. So the passes need only matrix products, and their counts are sufficient statistics.
Tensors have features, or parameters, on their last axis.
"""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor

from gencomp.common.draws import choose, generator_on

LOGIT_LIMIT = 16.0  # keeps probabilities inside [1e-7, 1 - 1e-7]
LEAST_DEVIATION = 0.05  # of a standardised variable; a constant one would have infinite density
LOG2_E = 1 / math.log(2)
LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Family(ABC):
    n_features: int
    n_parameters: int
    neutral: tuple[float, ...]  # the features that a pseudo-count adds
    observed: tuple[float, ...]  # weighted by this, the features add up to 1 unless missing

    @abstractmethod
    def features(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def table(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        """The expected features, and the coefficients of the log2-density."""

    @abstractmethod
    def fitted(self, counts: Tensor) -> Tensor:
        """The likeliest parameters for these sums of features."""

    @abstractmethod
    def gradient(self, counts: Tensor, means: Tensor, parameters: Tensor) -> Tensor: ...

    @abstractmethod
    def peaks(self, log2s: Tensor) -> Tensor:
        """The highest log2-density."""

    @abstractmethod
    def pick(self, means: Tensor, generator: torch.Generator | None) -> Tensor:
        """A draw from the leaf with these expected features; without a generator, its mode."""

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        return counts.clamp(min=floors)

    def common_term(self, values: Tensor) -> Tensor | None:
        """A part of the log-density that all leaves share, and that `table` leaves out."""
        return None


class Categorical(Family):
    def __init__(self, size: int) -> None:
        self.n_features = self.n_parameters = size
        self.neutral = self.observed = (1.0,) * size

    def features(self, values: Tensor) -> Tensor:
        return (values[..., None] == torch.arange(self.n_features, device=values.device)).float()

    def table(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        lowest = parameters.amax(dim=-1, keepdim=True) - LOGIT_LIMIT
        means = parameters.maximum(lowest).softmax(dim=-1)
        return means, means.log2()

    def fitted(self, counts: Tensor) -> Tensor:
        logs = counts.log()
        return logs - logs.mean(dim=-1, keepdim=True)

    def gradient(self, counts: Tensor, means: Tensor, parameters: Tensor) -> Tensor:
        return counts - means * counts.sum(dim=-1, keepdim=True)

    def peaks(self, log2s: Tensor) -> Tensor:
        return log2s.amax(dim=-1)

    def pick(self, means: Tensor, generator: torch.Generator | None) -> Tensor:
        if generator is None:
            return means.argmax(dim=-1).float()
        return choose(means.flatten(end_dim=-2), generator).view(means.shape[:-1]).float()


class Bernoulli(Categorical):
    def __init__(self) -> None:
        super().__init__(2)
        self.n_parameters = 1

    def features(self, values: Tensor) -> Tensor:
        return torch.stack([1 - values, values], dim=-1).nan_to_num()

    def table(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        logits = parameters[..., 0].clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        means = torch.view_as_real(torch.complex(-logits, logits)).sigmoid_()  # a fast interleave
        return means, means.log2()

    def fitted(self, counts: Tensor) -> Tensor:
        logs = counts.log()
        return (logs[..., 1] - logs[..., 0])[..., None]

    def gradient(self, counts: Tensor, means: Tensor, parameters: Tensor) -> Tensor:
        return (counts[..., 1:] * means[..., :1]).addcmul_(
            counts[..., :1], means[..., 1:], value=-1
        )


class Gaussian(Family):
    """Features 1, x and x²; the parameters are the mean and the log of the deviation."""

    n_features, n_parameters = 3, 2
    neutral: tuple[float, ...] = (1.0, 0.0, 1.0)
    observed: tuple[float, ...] = (1.0, 0.0, 0.0)

    def features(self, values: Tensor) -> Tensor:
        x = values.nan_to_num()
        return torch.stack([values.isfinite().float(), x, x * x][: self.n_features], dim=-1)

    def table(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = parameters[..., 0], self._log_deviation(parameters)
        variance = (2 * log_deviation).exp()
        constant = -mean * mean / (2 * variance) - log_deviation - LOG_ROOT_TWO_PI
        means = torch.stack([torch.ones_like(mean), mean, mean * mean + variance], dim=-1)
        return means, torch.stack([constant, mean / variance, -0.5 / variance], dim=-1) * LOG2_E

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        """Σx has a sign, and means nothing apart from n and Σx², so the three are held together."""
        return floors.where((counts < floors)[..., ::2].any(dim=-1, keepdim=True), counts)

    def _log_deviation(self, parameters: Tensor) -> Tensor:
        return parameters[..., 1].clamp(min=math.log(LEAST_DEVIATION))

    def fitted(self, counts: Tensor) -> Tensor:
        mean = counts[..., 1] / counts[..., 0]
        variance = (counts[..., 2] / counts[..., 0] - mean * mean).clamp(min=LEAST_DEVIATION**2)
        return torch.stack([mean, variance.log() / 2], dim=-1)

    def gradient(self, counts: Tensor, means: Tensor, parameters: Tensor) -> Tensor:
        (n, total, squares), mean = counts.unbind(dim=-1), parameters[..., 0]
        precision = (-2 * self._log_deviation(parameters)).exp()
        spread = (squares - 2 * mean * total + n * mean * mean) * precision - n
        spread = spread.where(parameters[..., 1] > math.log(LEAST_DEVIATION), spread.relu())
        return torch.stack([(total - n * mean) * precision, spread], dim=-1)

    def peaks(self, log2s: Tensor) -> Tensor:
        return log2s[..., 0] - log2s[..., 1] ** 2 / (4 * log2s[..., 2])

    def pick(self, means: Tensor, generator: torch.Generator | None) -> Tensor:
        mean, device = means[..., 1], means.device
        if generator is None:
            return mean
        noise = torch.randn(mean.shape, generator=generator_on(device, generator), device=device)
        return mean + noise * self._deviation(means)

    def _deviation(self, means: Tensor) -> Tensor | float:
        return (means[..., 2] - means[..., 1] ** 2).clamp(min=LEAST_DEVIATION**2).sqrt()


class UnitGaussian(Gaussian):
    """With the variance fixed at 1, x² is the same in every leaf and needs no feature."""

    n_features, n_parameters = 2, 1
    neutral = observed = (1.0, 0.0)

    def table(self, parameters: Tensor) -> tuple[Tensor, Tensor]:
        mean = parameters[..., 0]
        pairs = (torch.ones_like(mean), mean), (-0.5 * LOG2_E * mean * mean, LOG2_E * mean)
        means, log2s = (torch.view_as_real(torch.complex(*pair)) for pair in pairs)
        return means, log2s

    def common_term(self, values: Tensor) -> Tensor:
        return (-values.double().square() / 2 - LOG_ROOT_TWO_PI).nansum(dim=-1)

    def fitted(self, counts: Tensor) -> Tensor:
        return counts[..., 1:] / counts[..., :1]

    def gradient(self, counts: Tensor, means: Tensor, parameters: Tensor) -> Tensor:
        return counts[..., 1:] - counts[..., :1] * parameters

    def peaks(self, log2s: Tensor) -> Tensor:
        return torch.zeros_like(log2s[..., 0])

    def _deviation(self, means: Tensor) -> float:
        return 1.0


def family_of(size: int, unit_variance: bool = False) -> Family:
    """For a variable with that many categories, where 0 stands for a real one."""
    if size:
        return Bernoulli() if size == 2 else Categorical(size)
    return UnitGaussian() if unit_variance else Gaussian()
