"""A mixture of Bernoullis."""

import torch
from torch import Tensor, nn

from gencomp.common.draws import bernoulli, choose
from gencomp.em import mixture
from gencomp.families.mixture.options import MixtureOptions
from gencomp.models.exact import Exact
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class BernoulliMixture(Exact):
    """p(x) = Σ_k π_k Π_i μ_ki^x_i (1 - μ_ki)^(1 - x_i)."""

    def __init__(self, schema: Schema, options: MixtureOptions) -> None:
        super().__init__(schema)
        self.options, self.row_width = options, options.n_components
        self.log_weights = nn.Parameter(torch.empty(options.n_components))
        self.means = nn.Parameter(torch.empty(options.n_components, len(schema)))

    # EM.

    def initialise(self, rows: Batch, generator: torch.Generator) -> None:
        noise = torch.rand(self.means.shape, generator=generator).to(self.means.device)
        means = 0.25 + 0.5 * noise
        if self.options.start == "rows":
            order = torch.randperm(max(len(rows), len(means)), generator=generator)
            overall = rows.rates()
            chosen = rows[order[: len(means)] % len(rows)].filled(overall)
            means = 0.49 * (chosen + overall) + 0.02 * noise  # the noise parts equal rows
        self.means.copy_(means)
        self.log_weights.copy_(torch.zeros(len(means)).log_softmax(dim=0))

    def e_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return mixture.e_step(self.log_weights, self.means, batch)

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None:
        options = self.options
        log_weights, means = mixture.m_step(counts, options.alpha, generator, options.keep_empty)
        self.log_weights.copy_(log_weights)
        self.means.copy_(means)

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        return counts.clamp_(min=floors)

    def log_prior(self) -> float:
        return mixture.log_prior(self.means, self.options.alpha)

    # Queries.

    @property
    def _components(self) -> mixture.Components:
        """Valid even after the user's own gradient steps."""
        means = self.means.clamp(mixture.MEAN_MARGIN, 1 - mixture.MEAN_MARGIN)
        return mixture.Components(self.log_weights.log_softmax(dim=0), means)

    def log_prob(self, rows: Batch) -> Tensor:
        return self._components.posterior(rows)[1]

    def differentiable_log_prob(self, rows: Batch) -> Tensor:
        components = self._components
        ones, gaps = rows.values.float(), rows.missing.float()
        scores = ones @ components.logits - gaps @ components.log_off + components.bias
        return scores.double().logsumexp(dim=1)

    def memberships(self, rows: Batch) -> Tensor:
        return self._components.posterior(rows)[0]

    def reconstruct(self, rows: Batch) -> Tensor:
        return (self.memberships(rows) @ self.means).clamp_(0, 1)

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return bernoulli(self.means[choose(self.memberships(rows), generator)], generator)

    def max_product(self, rows: Batch) -> Tensor:
        best, components = torch.maximum(self.means, 1 - self.means).log(), self._components
        scores = components.scores(rows) + components.bias + rows.missing.float() @ best.T
        return self.means[scores.argmax(dim=1)].round()

    def count_free_parameters(self) -> int:
        return self.means.numel() + len(self.means) - 1

    def filters(self) -> Tensor:
        return self.means.detach()[self.log_weights.argsort(descending=True)]
