"""The Boltzmann machine with links inside its layers."""

import math
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.common.draws import bernoulli, uniform_like
from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import as_tensor
from gencomp.families.bm.distribution import LinkedMachine
from gencomp.families.bm.options import BMOptions
from gencomp.families.rbm.contrastive import ContrastiveDivergence
from gencomp.families.rbm.defaults import contrastive_defaults, contrastive_search
from gencomp.families.rbm.distribution import given_machine
from gencomp.families.rbm.starting import started
from gencomp.fitting.base import Fitting
from gencomp.gibbs.gradients import Phase
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.sampler import Sampler, Swept
from gencomp.gibbs.units import Units, units_of
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class BM(Model[BMOptions]):
    """p(v) = Σ_h exp(a·v + b·h + v·W·h + ½ h·V·h + ½ v·U·v) / Z.

    bound = gencomp.fit(gencomp.BM(n_hidden=50), x).likelihood_bound(x)
    """

    family = "bm"
    options_class = BMOptions
    kinds = ("binary", "categorical")
    starts_from_weights = True

    @classmethod
    @single_precision()
    def from_weights(
        cls,
        weights: Any,
        visible_bias: Any,
        hidden_bias: Any,
        hidden_links: Any,
        visible_links: Any = None,
    ) -> Self:
        """Anyone's machine over units of 0 and 1, with `weights` of shape (visible, hidden)."""
        machine = given_machine(weights, visible_bias, hidden_bias)
        model = cls(n_hidden=len(machine.hidden_bias), visible_links=visible_links is not None)
        model.schema = Schema.of_sizes([2] * len(machine.weights))
        model.distribution = model.build()
        links = map(_given_links, (hidden_links, visible_links), model.distribution.linked)
        model.distribution.set_machine(Machine(*machine, *links))
        return model

    def sizing(self, problem: Problem, asked: BMOptions) -> dict[str, Any]:
        n = problem.width
        spare = problem.ceiling - n - units_of(problem.schema.sizes).n_links * asked.visible_links
        # The largest H with H·(n + 1) + H·(H - 1) / 2 ≤ spare.
        most = (math.isqrt((2 * n + 1) ** 2 + 8 * max(0, spare)) - 2 * n - 1) // 2
        n_hidden = asked.unless_set("n_hidden", max(1, most))
        n_listed = math.inf if asked.visible_links else 2**n_hidden
        sized = contrastive_defaults(problem, n_hidden, asked, n_listed)
        return sized | {"collapsed_sweeps": 0} if asked.visible_links else sized

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return contrastive_search(problem)

    def build(self, n_chains: int = 0) -> LinkedMachine:
        return LinkedMachine(self.schema, self.options, self.seed, n_chains)

    def start(self, rows: Batch) -> LinkedMachine:
        return started(self.build(), rows, self.options, stream(self.seed, "start"))

    def restore(self, state: Mapping[str, Tensor]) -> LinkedMachine:
        return self.build(len(state["chains"]))

    def fitting(self) -> Fitting:
        return MeanFieldDivergence(self.options)


def _given_links(values: Any, layer: Units) -> Tensor:
    links, size = as_tensor(values), layer.n_units
    fits = links.shape == (size, size) and links.isfinite().all()
    if not fits or links.diagonal().any() or not torch.allclose(links, links.T):
        raise InputError(f"Links must be a symmetric {size}×{size} with a zero diagonal.")
    return links


class MeanFieldDivergence(ContrastiveDivergence):
    """Linked hidden units have no closed posterior, so the positive phase is by mean field."""

    options: BMOptions

    def __init__(self, options: BMOptions) -> None:
        link_rate = options.link_rate * options.learning_rate
        super().__init__(options, (link_rate,) * (1 + options.visible_links))

    def positive_phase(
        self, sampler: Sampler, visible: Tensor, generator: torch.Generator
    ) -> Phase:
        hidden = sampler.machine.mean_field(visible, passes=self.options.mean_field_passes)
        return Phase(torch.cat([visible, bernoulli(hidden.sigmoid_(), generator)], dim=1), hidden)

    def advance(self, sampler: Sampler, states: Tensor, generator: torch.Generator) -> Swept:
        options, machine = self.options, sampler.machine
        if options.sites is None or options.sites >= options.n_hidden:
            return super().advance(sampler, states, generator)
        order = uniform_like(machine.hidden_bias.expand(options.k, -1), generator).argsort(dim=1)
        for skipped in pad(order >= options.sites, (len(machine.weights), 0)):
            swept = sampler.run(states, generator, held=skipped.expand_as(states))
            states = swept.states
        return swept
