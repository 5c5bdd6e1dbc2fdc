"""What follows for a distribution that can sum out any of its variables."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from gencomp.common.chunks import by_chunks
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Summable(nn.Module, ABC):
    """It scores and completes rows with gaps, so a sample is the completion of a blank row."""

    row_width = 0  # floats that a query holds for each row, if more than one a variable

    def __init__(self, schema: Schema) -> None:
        super().__init__()
        self.schema = schema

    @abstractmethod
    def log_prob(self, rows: Batch) -> Tensor:
        """Of each row's observed values."""

    @abstractmethod
    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor: ...

    def marginal_log_prob(self, rows: Batch) -> Tensor:
        return self.log_prob(rows)

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        shape, device = (1, len(self.schema)), next(self.parameters()).device
        nothing = torch.zeros(shape, dtype=torch.uint8, device=device)
        blanks = Batch(nothing.expand(n, -1), nothing.bool().expand(n, -1))
        return by_chunks(
            lambda part: self.draw(part.map(Tensor.contiguous), generator).cpu(),
            blanks,
            self.row_width,
        )


class Exact(Summable):
    """Its variables are independent given its latent states."""

    @abstractmethod
    def reconstruct(self, rows: Batch) -> Tensor:
        """Each variable's mean under the posterior over the latent states."""

    def marginals(self, rows: Batch) -> Tensor:
        return with_observed(self.reconstruct(rows), rows, self.schema)


def with_observed(means: Tensor, rows: Batch, schema: Schema) -> Tensor:
    """Marginals, from means that are right for the gaps."""
    if means.ndim == 2:
        return rows.filled(means)
    values, places = rows.values[:, :, None], torch.arange(means.shape[2], device=means.device)
    is_real = torch.tensor(schema.sizes, device=means.device)[:, None] == 0
    certain = values.to(means).where(is_real, (values == places).to(means))
    return means.where(rows.missing[:, :, None], certain)
