"""Independent variables: the baseline."""

import torch
from torch import Tensor, nn

from gencomp.common.draws import bernoulli
from gencomp.em.mixture import MEAN_MARGIN
from gencomp.families.independent.options import IndependentOptions
from gencomp.families.mixture.products import Products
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
    """p(x) = Π_i p_i(x_i), where a value has the probability (count + α) / (rows + values·α).

    baseline = gencomp.fit(gencomp.Independent(), x)
    """

    family = "independent"
    options_class = IndependentOptions
    starts_from_weights = True

    def build(self) -> Bernoullis | Products:
        if self.schema.is_binary:
            return Bernoullis(self.schema)
        return Products(self.schema, 1, self.options.alpha)

    def start(self, rows: Batch) -> Bernoullis | Products:
        fitted, alpha = self.build(), self.options.alpha
        if isinstance(fitted, Bernoullis):
            fitted.means.copy_(rows.rates(alpha).clamp(MEAN_MARGIN, 1 - MEAN_MARGIN))
        else:
            fitted.features.standardise(rows, one_scale=self.schema.image_shape is not None)
            fitted.fit_leaves(fitted.e_step(rows)[0][:, 1:], alpha)
        return fitted

    def fitting(self) -> Fitting:
        return ClosedForm()
