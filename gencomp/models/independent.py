"""Independent Bernoulli variables: the baseline."""

from typing import Any

import torch
from torch import Tensor, nn

from gencomp.codes import rates
from gencomp.draws import bernoulli
from gencomp.em.mixture import MEAN_MARGIN
from gencomp.models.base import Model, Problem
from gencomp.models.options import IndependentOptions


class Independent(Model[IndependentOptions]):
    """p(x) = Π_i μ_i^x_i (1 - μ_i)^(1 - x_i), with μ = (ones + α) / (rows + 2α) in closed form."""

    family = "independent"
    options_class = IndependentOptions

    def defaults(self, problem: Problem) -> dict[str, Any]:
        return {}

    def build(self, rows: Tensor) -> None:
        self.allocate({})
        self.means.copy_(rates(rows, self.options.alpha).clamp(MEAN_MARGIN, 1 - MEAN_MARGIN))

    def allocate(self, state: dict[str, Tensor]) -> None:
        self.means = nn.Parameter(torch.empty(self.n_variables), requires_grad=False)

    def _log_prob(self, codes: Tensor) -> Tensor:
        means = self.means.double()
        return (codes == 1).double() @ means.log() + (codes == 0).double() @ (-means).log1p()

    def _means(self, codes: Tensor) -> Tensor:
        return self.means.expand(len(codes), -1)

    def _draw(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        return bernoulli(self._means(codes), generator)

    def max_product(self, x: Any) -> Tensor:
        """The most probable completion of each row, which here is exact."""
        return self.marginals(x).round()
