"""Independent Bernoulli variables: the baseline."""

from typing import Any

import torch
from torch import Tensor, nn

from gencomp.common.draws import bernoulli
from gencomp.em.mixture import MEAN_MARGIN
from gencomp.models.base import Model, Problem
from gencomp.models.options import IndependentOptions
from gencomp.rows.batch import Batch


class Independent(Model[IndependentOptions]):
    """p(x) = Π_i μ_i^x_i (1 - μ_i)^(1 - x_i), with μ = (ones + α) / (rows + 2α) in closed form."""

    family = "independent"
    options_class = IndependentOptions

    def defaults(self, problem: Problem) -> dict[str, Any]:
        return {}

    def build(self, rows: Batch) -> None:
        self.allocate({})
        self.means.copy_(rows.rates(self.options.alpha).clamp(MEAN_MARGIN, 1 - MEAN_MARGIN))

    def allocate(self, state: dict[str, Tensor]) -> None:
        self.means = nn.Parameter(torch.empty(self.n_variables), requires_grad=False)

    def _log_prob(self, rows: Batch) -> Tensor:
        means = self.means.double()
        return (
            rows.values.double() @ means.log()
            + (~rows.missing & (rows.values == 0)).double() @ (-means).log1p()
        )

    def _means(self, rows: Batch) -> Tensor:
        return self.means.expand(len(rows), -1)

    def _draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return bernoulli(self._means(rows), generator)

    def max_product(self, x: Any) -> Tensor:
        """The most probable completion of each row, which here is exact."""
        return self._completed_by(lambda rows: self._means(rows).round(), x)
