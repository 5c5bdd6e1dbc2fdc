"""A mixture of Bernoullis as tensor functions: p(x) = Σ_k π_k Π_i μ_ki^x_i (1 - μ_ki)^(1 - x_i)."""

import math

import torch
from torch import Tensor

from gencomp.codes import MISSING, any_missing, chunks

MEAN_MARGIN = 1e-7  # keeps an unsmoothed mixture from scoring -∞
NEGLIGIBLE = -20.0  # responsibilities below exp of this are left out of the counts
EMPTY = 1e-3  # rows' worth of responsibility


class Components:
    def __init__(self, log_weights: Tensor, means: Tensor) -> None:
        self.log_off = means.double().neg().log1p().float()  # (components, variables)
        self.logits = means.log() - self.log_off
        self.bias = log_weights + self.log_off.sum(dim=1)

    def log_joint(self, codes: Tensor) -> Tensor:
        """(rows, components): log p(observed values, k)."""
        if not any_missing(codes):
            return torch.addmm(self.bias, codes.float(), self.logits.T)
        joint = torch.addmm(self.bias, (codes == 1).float(), self.logits.T)
        return joint.addmm_((codes == MISSING).float(), self.log_off.T, alpha=-1)


def normalise(log_joint: Tensor) -> tuple[Tensor, Tensor]:
    """Responsibilities, written over `log_joint`, and each row's log-probability in float64."""
    top = log_joint.amax(dim=1, keepdim=True)
    # exp of very negative numbers is slow, so they are clamped first and zeroed after.
    shares = log_joint.sub_(top).clamp_(min=NEGLIGIBLE - 1).exp_()
    torch.threshold_(shares, math.exp(NEGLIGIBLE), 0.0)
    total = shares.sum(dim=1, keepdim=True)
    return shares.div_(total), (top.double() + total.log()).squeeze(1)


def weighted_sums(shares: Tensor, values: Tensor) -> Tensor:
    """shares @ values. On images a row has one or two components, and a sparse product wins."""
    if (
        not shares.is_cuda
        and shares.numel() > 2**16
        and shares.count_nonzero() < 0.02 * shares.numel()
    ):
        return torch.sparse.mm(shares.to_sparse(), values)
    return shares @ values


def e_step(log_weights: Tensor, means: Tensor, codes: Tensor) -> tuple[Tensor, Tensor]:
    """Counts (components, 1 + 2·variables) of rows, ones and missing values; and log p."""
    components = Components(log_weights, means)
    counts = means.new_zeros(len(means), 1 + 2 * means.shape[1], dtype=torch.float64)
    rows, ones, missing = _columns(counts)
    log_probs = []
    for chunk in chunks(codes, len(means)):
        shares, log_prob = normalise(components.log_joint(chunk))
        log_probs.append(log_prob)
        rows += shares.sum(dim=0)[:, None]
        ones += weighted_sums(shares.T, (chunk == 1).float())
        if any_missing(chunk):
            missing += weighted_sums(shares.T, (chunk == MISSING).float())
    return counts, torch.cat(log_probs)


def _columns(counts: Tensor) -> tuple[Tensor, ...]:
    return tuple(counts.tensor_split([1, 1 + counts.shape[1] // 2], dim=1))


def m_step(counts: Tensor, alpha: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """π = n / N and μ = (c + α) / (n + 2α). An empty component takes half of a large one."""
    rows, ones, missing = _columns(counts)
    observed = (rows - missing).clamp(min=1e-12)
    means = ((ones + alpha) / (observed + 2 * alpha)).float()
    sizes = rows[:, 0].clamp(min=1e-12)
    empty = (sizes < EMPTY).nonzero()[:, 0]
    large = sizes.argsort(descending=True, stable=True)[: min(len(empty), int((sizes >= 2).sum()))]
    empty, halved = empty[: len(large)], means[large]
    jitter = torch.rand(halved.shape, generator=generator).to(means) - 0.5
    jitter *= 0.1 * halved * (1 - halved)
    means[empty], means[large] = halved + jitter, halved - jitter
    sizes[empty] = sizes[large] = sizes[large] / 2
    return (sizes / sizes.sum()).log().float(), means.clamp_(MEAN_MARGIN, 1 - MEAN_MARGIN)


def log_prior(means: Tensor, alpha: float) -> float:
    """The Beta(1 + α, 1 + α) density under which add-α smoothing is the mode, up to a constant."""
    return alpha * float((means * (1 - means)).log().sum(dtype=torch.float64))
