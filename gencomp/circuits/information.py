"""How the variables depend on one another in the training rows."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import chunks
from gencomp.common.seeds import stream
from gencomp.common.settings import UnsuitedError
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

MOST_VARIABLES = 10_000  # the matrices below are square in them
ROWS_FOR_STRUCTURE = 50_000
RIDGE = 0.01


def as_bits(rows: Batch, schema: Schema) -> Batch:
    """Rows that show how the variables depend on one another: whether each is above its mean."""
    if schema.is_binary:
        return rows
    values = rows.floats()
    return Batch((values > values.nanmean(dim=0)).to(torch.uint8), rows.observed)


def _pair_rates(rows: Batch) -> tuple[Tensor, Tensor]:
    """P(x_i = 1) and P(x_i = 1, x_j = 1). A missing value counts as its variable's rate."""
    if rows.shape[1] > MOST_VARIABLES:
        raise UnsuitedError(
            f"A graph is learned over at most {MOST_VARIABLES:,} variables; use random."
        )
    single = rows.rates(alpha=0)
    both = torch.zeros(len(single), len(single), dtype=torch.float64)
    for chunk in chunks(rows):
        values = chunk.filled(single)
        both += values.T @ values
    both /= len(rows)
    both.diagonal().copy_(single)
    return single.double(), both


def entropies(rows: Batch) -> np.ndarray:
    """Each variable's, in bits."""
    p = rows.rates().double()
    return np.asarray((torch.special.entr(p) + torch.special.entr(1 - p)).numpy() / np.log(2))


def mutual_information(rows: Batch) -> np.ndarray:
    """I(x_i; x_j) of each pair, in nats."""
    on, both = _pair_rates(rows)
    cells = (both, on[:, None] - both, on - both, 1 - on[:, None] - on + both)
    joint = sum(torch.special.entr(cell.clamp(min=0)) for cell in cells)
    single = torch.special.entr(on) + torch.special.entr(1 - on)
    return np.asarray((single[:, None] + single - joint).clamp(min=0).fill_diagonal_(0).numpy())


def conditional_information(rows: Batch) -> np.ndarray:
    """I(x_i; x_j | all others) = -½ log(1 - ρ²), from the partial correlation ρ, as for Gaussians.

    Plain mutual information ties together all that one hidden cause moves, such as a garment's
    class. This keeps the direct ties, and so finds a pixel's neighbours.
    """
    on, both = _pair_rates(rows)
    covariance = both - on[:, None] * on
    covariance.diagonal().add_(RIDGE)
    precision = torch.cholesky_inverse(torch.linalg.cholesky(covariance))
    scale = precision.diagonal().rsqrt()
    partial = (precision * scale * scale[:, None]).fill_diagonal_(0)
    return np.asarray((-0.5 * (-partial.square()).log1p()).numpy())


def resamples(rows: Batch, n: int, seed: int) -> Iterator[Batch]:
    """Rows to learn each of `n` graphs from. Bootstrap samples make the graphs differ."""
    size = min(len(rows), ROWS_FOR_STRUCTURE)
    for index in range(n):
        generator = stream(seed, "graph", index)
        if n == 1:
            yield rows[torch.randperm(len(rows), generator=generator)[:size]]
        else:
            yield rows[torch.randint(len(rows), (size,), generator=generator)]
