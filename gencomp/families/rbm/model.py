"""The restricted Boltzmann machine."""

import math
from collections.abc import Mapping
from typing import Any, Self

from torch import Tensor

from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.families.rbm.contrastive import ContrastiveDivergence
from gencomp.families.rbm.defaults import contrastive_defaults, contrastive_search
from gencomp.families.rbm.distribution import RestrictedMachine, given_machine
from gencomp.families.rbm.options import RBMOptions
from gencomp.families.rbm.starting import started
from gencomp.fitting.base import Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class RBM(Model[RBMOptions]):
    """p(v) = Σ_h exp(a·v + b·h + v·W·h) / Z.

    features = gencomp.fit(gencomp.RBM(n_hidden=50), x).hidden_features(x)
    """

    family = "rbm"
    options_class = RBMOptions
    kinds = ("binary", "categorical")
    starts_from_weights = True

    @classmethod
    @single_precision()
    def from_weights(cls, weights: Any, visible_bias: Any, hidden_bias: Any) -> Self:
        """Anyone's RBM over units of 0 and 1, with `weights` of shape (visible, hidden)."""
        machine = given_machine(weights, visible_bias, hidden_bias)
        model = cls(n_hidden=len(machine.hidden_bias))
        model.schema = Schema.of_sizes([2] * len(machine.weights))
        model.distribution = model.build()
        model.distribution.set_machine(machine)
        return model

    def sizing(self, problem: Problem, asked: RBMOptions) -> dict[str, Any]:
        most = (problem.ceiling - problem.width) // (problem.width + 1)
        n_hidden = asked.unless_set("n_hidden", max(1, most))
        n_listed = min(2**n_hidden, math.prod(problem.schema.sizes))
        return contrastive_defaults(problem, n_hidden, asked, n_listed)

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return contrastive_search(problem)

    def build(self, n_chains: int = 0) -> RestrictedMachine:
        return RestrictedMachine(self.schema, self.options.n_hidden, self.seed, n_chains)

    def start(self, rows: Batch) -> RestrictedMachine:
        return started(self.build(), rows, self.options, stream(self.seed, "start"))

    def restore(self, state: Mapping[str, Tensor]) -> RestrictedMachine:
        return self.build(len(state["chains"]))

    def fitting(self) -> Fitting:
        return ContrastiveDivergence(self.options)
