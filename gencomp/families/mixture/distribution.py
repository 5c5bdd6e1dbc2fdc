"""Mixtures: of Bernoullis, which is the fast case, and of any variables."""

from typing import Any

import torch
from torch import Tensor, nn

from gencomp.common.draws import bernoulli, choose
from gencomp.em import mixture
from gencomp.em.accelerated import Climb
from gencomp.families.mixture.classes import LatentClasses
from gencomp.families.mixture.options import MixtureOptions
from gencomp.families.mixture.products import Products
from gencomp.models.exact import Exact
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

MOST_KEPT = 2**26  # features of the training rows


class BernoulliMixture(LatentClasses, Exact):
    """p(x) = Σ_k π_k Π_i μ_ki^x_i (1 - μ_ki)^(1 - x_i)."""

    takes_weights = True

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
            overall = self._kept(rows, Batch.rates)
            chosen = rows[order[: len(means)] % len(rows)].filled(overall)
            means = 0.49 * (chosen + overall) + 0.02 * noise  # the noise parts equal rows
        self.means.copy_(means)
        self.log_weights.copy_(torch.zeros(len(means)).log_softmax(dim=0))

    def e_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return mixture.e_step(self.log_weights, self.means, batch)

    def climb(self, rows: Batch, iterations: int, tolerance: float) -> tuple[Tensor, Climb]:
        probabilities = torch.stack([1 - self.means, self.means], dim=2).flatten(start_dim=1)
        climb = self._climb(rows, probabilities, iterations, tolerance)
        return torch.cat([climb.rows, climb.values[:, 1::2], climb.gaps], dim=1), climb

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None:
        options = self.options
        log_weights, means = mixture.m_step(counts, options.alpha, generator, options.keep_empty)
        self.log_weights.copy_(log_weights)
        self.means.copy_(means)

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

    def profiles(self) -> Tensor:
        return self.means.detach().cpu()

    def filters(self) -> Tensor:
        return self.means.detach()[self.log_weights.argsort(descending=True)]


class MixtureOfProducts(LatentClasses, Products):
    def __init__(self, schema: Schema, options: MixtureOptions) -> None:
        super().__init__(schema, options.n_components, options.alpha)
        self.options, self.log_weights = options, nn.Parameter(self.log_weights)

    def _pieces(self, rows: Batch) -> Any:
        if len(rows) * self.row_width > MOST_KEPT:
            return super()._pieces(rows)
        return self._kept(rows, self._all_pieces)

    def _all_pieces(self, rows: Batch) -> Any:
        return list(super()._pieces(rows))

    def initialise(self, rows: Batch, generator: torch.Generator) -> None:
        n_components, features = len(self.log_weights), self.features
        overall = self._kept(rows, features.overall)
        noise = torch.rand(n_components, len(overall), generator=generator).to(overall)
        if self.options.start == "rows":
            order = torch.randperm(max(len(rows), n_components), generator=generator)
            sums = features.expand(rows[order[:n_components] % len(rows)]) + overall * (
                0.8 + 0.4 * noise
            )
        else:
            sums = 0.25 + 0.5 * noise
        self.fit_leaves(sums, alpha=0.01)
        self.log_weights.zero_()

    def climb(self, rows: Batch, iterations: int, tolerance: float) -> tuple[Tensor, Climb]:
        climb = self._climb(rows, self._tables()[0], iterations, tolerance)
        return torch.cat([climb.rows, climb.values], dim=1), climb

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None:
        log_weights, empty, large = mixture.shares_after_splitting(
            counts[:, 0], self.options.keep_empty
        )
        self.log_weights.copy_(log_weights)
        self.fit_leaves(counts[:, 1:], self.alpha)
        for leaves in self.leaves if len(empty) else ():
            halved = leaves[large]
            jitter = 0.1 * (torch.rand(halved.shape, generator=generator).to(leaves) - 0.5)
            leaves[empty], leaves[large] = halved + jitter, halved - jitter

    def log_prior(self) -> float:
        """The density under which the pseudo-counts give the mode, up to a constant."""
        if not self.alpha:
            return 0.0
        groups = zip(self.features.families, self.features.split(self._tables()[1]), strict=True)
        terms = (
            (part.double() @ part.new_tensor(family.neutral).double()).sum()
            for family, part in groups
        )
        return self.alpha * float(sum(terms))

    def memberships(self, rows: Batch) -> Tensor:
        return self._posterior(rows).float()

    @torch.no_grad()
    def profiles(self) -> Tensor:
        return self.features.summarise(self._tables()[0].float()).cpu()
