"""A mixture of Bernoullis as tensor functions: p(x) = Σ_k π_k Π_i μ_ki^x_i (1 - μ_ki)^(1 - x_i)."""

import torch
from torch import Tensor

from gencomp.common.chunks import chunks
from gencomp.rows.batch import Batch
from gencomp.simd.products import add_sparse_product, binary_product
from gencomp.simd.softmax import normalise

MEAN_MARGIN = 1e-7  # keeps an unsmoothed mixture from scoring -∞
NEGLIGIBLE = 2e-9  # responsibilities below this are left out of the counts
EMPTY = 1e-3  # rows' worth of responsibility
FEWEST_FOR_KERNEL = 2**13  # scores; fewer would not repay loading it


class Components:
    def __init__(self, log_weights: Tensor, means: Tensor) -> None:
        self.log_off = means.neg().log1p().T  # (variables, components)
        self.logits = (means.log().T - self.log_off).contiguous()
        self.bias = log_weights + self.log_off.sum(dim=0)

    def scores(self, rows: Batch) -> Tensor:
        """(rows, components): log p(observed values, k), less the `bias`."""
        scores = binary_product(rows.values.view(torch.bool), self.logits)
        return scores.sub_(binary_product(rows.missing, self.log_off)) if rows.has_gaps else scores

    def posterior(self, rows: Batch) -> tuple[Tensor, Tensor]:
        """Responsibilities, and each row's log-probability in float64."""
        scores = self.scores(rows)
        if scores.numel() >= FEWEST_FOR_KERNEL:
            return normalise(scores, self.bias)
        joint = (scores + self.bias).double()
        return joint.softmax(dim=1).float(), joint.logsumexp(dim=1)


def _add_counts(sums: Tensor, shares: Tensor, bits: Tensor) -> None:
    """sums += shares.T @ bits. On images a row has one or two components, and a sparse sum wins."""
    if not shares.is_cuda and (shares[:64] > NEGLIGIBLE).float().mean() < 0.1:
        add_sparse_product(sums, shares, NEGLIGIBLE, bits)
    else:
        sums += shares.T @ bits.float()


def e_step(log_weights: Tensor, means: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Counts (components, 1 + 2·variables) of rows, ones and missing values; and log p."""
    components, log_probs = Components(log_weights, means), []
    rows = means.new_zeros(len(means), 1, dtype=torch.float64)
    ones, missing = means.new_zeros(2, *means.shape, dtype=torch.float64)
    for chunk in chunks(batch, len(means)):
        shares, log_prob = components.posterior(chunk)
        log_probs.append(log_prob)
        if chunk.weights is not None:
            shares *= chunk.weights[:, None]
        rows += shares.sum(dim=0)[:, None]
        if chunk.has_gaps:
            _add_counts(missing, shares, chunk.missing)
        _add_counts(ones, shares, chunk.values.view(torch.bool))
    return torch.cat([rows, ones, missing], dim=1), torch.cat(log_probs)


def _columns(counts: Tensor) -> tuple[Tensor, ...]:
    return tuple(counts.tensor_split([1, 1 + counts.shape[1] // 2], dim=1))


def m_step(
    counts: Tensor, alpha: float, generator: torch.Generator, keep_empty: bool = False
) -> tuple[Tensor, Tensor]:
    """π = n / N and μ = (c + α) / (n + 2α). An empty component takes half of a large one."""
    rows, ones, missing = _columns(counts)
    observed = (rows - missing).clamp(min=1e-12)
    means = ((ones + alpha) / (observed + 2 * alpha)).float()
    log_weights, empty, large = shares_after_splitting(rows[:, 0], keep_empty)
    halved = means[large]
    jitter = torch.rand(halved.shape, generator=generator).to(means) - 0.5
    jitter *= 0.1 * halved * (1 - halved)
    means[empty], means[large] = halved + jitter, halved - jitter
    return log_weights.float(), means.clamp_(MEAN_MARGIN, 1 - MEAN_MARGIN)


def shares_after_splitting(sizes: Tensor, keep_empty: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The log weights; and the empty components, each with the large one that it takes half of."""
    sizes = sizes.clamp(min=1e-12)
    empty = (sizes < (0 if keep_empty else EMPTY)).nonzero()[:, 0]
    large = empty
    if len(empty):
        large = sizes.argsort(descending=True, stable=True)[
            : min(len(empty), int((sizes >= 2).sum()))
        ]
        empty = empty[: len(large)]
        sizes[empty] = sizes[large] = sizes[large] / 2
    return (sizes / sizes.sum()).log(), empty, large


def log_prior(means: Tensor, alpha: float) -> float:
    """The Beta(1 + α, 1 + α) density under which add-α smoothing is the mode, up to a constant."""
    return alpha * float((means * (1 - means)).log().sum(dtype=torch.float64))
