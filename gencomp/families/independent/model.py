"""Independent variables: the baseline."""

import torch
from torch import Tensor, nn

from gencomp.common.draws import bernoulli
from gencomp.em.mixture import MEAN_MARGIN
from gencomp.families.independent.options import IndependentOptions
from gencomp.fitting.base import ClosedForm, Fitting
from gencomp.models.exact import Exact
from gencomp.models.model import Model
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Bernoullis(Exact):
    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.means = nn.Parameter(torch.full((len(schema),), 0.5))

    def log_prob(self, rows: Batch) -> Tensor:
        means, ones = self.means.clamp(MEAN_MARGIN, 1 - MEAN_MARGIN).double(), rows.values.double()
        return ones @ means.log() + ((~rows.missing).double() - ones) @ (-means).log1p()

    differentiable_log_prob = log_prob

    def reconstruct(self, rows: Batch) -> Tensor:
        return self.means.expand(len(rows), -1)

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return bernoulli(self.reconstruct(rows), generator)

    def max_product(self, rows: Batch) -> Tensor:
        return self.reconstruct(rows).round()


class Independent(Model[IndependentOptions]):
    """p(x) = Π_i μ_i^x_i (1 - μ_i)^(1 - x_i), with μ = (ones + α) / (rows + 2α) in closed form.

    baseline = gencomp.fit(gencomp.Independent(), x)
    """

    family = "independent"
    options_class = IndependentOptions
    kinds = ("binary",)

    def build(self) -> Bernoullis:
        return Bernoullis(self.schema)

    def start(self, rows: Batch) -> Bernoullis:
        fitted = self.build()
        fitted.means.copy_(rows.rates(self.options.alpha).clamp(MEAN_MARGIN, 1 - MEAN_MARGIN))
        return fitted

    def fitting(self) -> Fitting:
        return ClosedForm()
