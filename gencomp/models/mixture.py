"""A mixture of Bernoullis, trained by EM."""

import math
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from gencomp.callbacks.em import ExpectationMaximisation
from gencomp.common.draws import bernoulli, choose
from gencomp.common.seeds import stream
from gencomp.em import mixture
from gencomp.em.loop import Schedule
from gencomp.models.base import Model, Problem
from gencomp.models.options import MixtureOptions
from gencomp.rows.batch import Batch


class Mixture(Model[MixtureOptions]):
    """p(x) = Σ_k π_k Π_i μ_ki^x_i (1 - μ_ki)^(1 - x_i)."""

    family = "mixture"
    options_class = MixtureOptions

    @classmethod
    def alternatives(cls, problem: Problem) -> list[dict[str, Any]]:
        return [{"alpha": alpha} for alpha in (0.01, 0.1, 1.0)]

    def defaults(self, problem: Problem) -> dict[str, Any]:
        fitting = max(1, min(problem.ceiling // (problem.n_variables + 1), problem.n_rows))
        n_components = self.given.get("n_components", 800 if problem.paper_sizes else fitting)
        work = problem.n_rows * problem.n_variables * n_components
        tuned = {
            "n_components": n_components,
            "epochs": 1000 if work < 1e7 else 200,
            "tolerance": 1e-7 if work < 1e7 else 1e-3 if work < 1e10 else 1e-2,
            "restarts": min(10, max(1, int(1e8 / work))),
        }
        if problem.recipe == "paper":
            alpha = 0.01 if problem.name == "mnist" else 0.1
            return tuned | {"start": "uniform", "restarts": 1, "alpha": alpha, "keep_empty": True}
        if problem.recipe == "quick":
            epochs = min(100, max(6, int(1e9 / work)))
            return tuned | {"epochs": epochs, "tolerance": 0.0, "restarts": 1}
        return tuned

    def build(self, rows: Batch) -> None:
        self.allocate({})
        self.initialise(rows, stream(self.seed, "start"))

    def allocate(self, state: dict[str, Tensor]) -> None:
        n_components = self.options.n_components
        self._require_room(n_components * (self.n_variables + 1))
        self.log_weights = nn.Parameter(torch.empty(n_components), requires_grad=False)
        self.means = nn.Parameter(torch.empty(n_components, self.n_variables), requires_grad=False)

    @property
    def row_width(self) -> int:
        return self.options.n_components

    @property
    def schedule(self) -> Schedule:
        options = self.options
        steps = (0.5, 0.02) if options.batch_size else (1.0, 1.0)
        return Schedule(
            options.epochs, *steps, tolerance=options.tolerance, restarts=options.restarts
        )

    def configure_callbacks(self) -> list[Callback]:
        return [*super().configure_callbacks(), ExpectationMaximisation(self.schedule, self.seed)]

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

    def bic(self, x: Any) -> float:
        """-2 log L + free parameters · log rows, of the training rows `x`. Lower is better."""
        scores = self.log_prob(x)
        return -2 * float(scores.sum()) + (self.n_parameters - 1) * math.log(len(scores))

    def memberships(self, x: Any) -> Tensor:
        """(rows, components): the posterior probability of each component."""
        return self._query(self._memberships, self.encode(x))

    def max_product(self, x: Any) -> Tensor:
        """Complete each row from its best component: an approximate most probable explanation."""
        best, components = torch.maximum(self.means, 1 - self.means).log(), self._components

        def complete(rows: Batch) -> Tensor:
            scores = components.scores(rows) + components.bias + rows.missing.float() @ best.T
            return self.means[scores.argmax(dim=1)].round()

        return self._completed_by(complete, x)

    @property
    def _components(self) -> mixture.Components:
        return mixture.Components(self.log_weights, self.means)

    def _memberships(self, rows: Batch) -> Tensor:
        return self._components.posterior(rows)[0]

    def _log_prob(self, rows: Batch) -> Tensor:
        return self._components.posterior(rows)[1]

    def _means(self, rows: Batch) -> Tensor:
        return (self._memberships(rows) @ self.means).clamp_(0, 1)

    def _draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return bernoulli(self.means[choose(self._memberships(rows), generator)], generator)
