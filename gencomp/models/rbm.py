"""The restricted Boltzmann machine."""

from typing import Any, Self

from gencomp.models.base import Problem
from gencomp.models.contrastive import ContrastiveModel
from gencomp.models.options import ContrastiveOptions


class RBM(ContrastiveModel[ContrastiveOptions]):
    """p(v) = Σ_h exp(a·v + b·h + v·W·h) / Z."""

    family = "rbm"
    options_class = ContrastiveOptions

    @classmethod
    def from_weights(cls, weights: Any, visible_bias: Any, hidden_bias: Any) -> Self:
        """Anyone's RBM over units of 0 and 1, with `weights` of shape (visible, hidden)."""
        return cls._holding(weights, visible_bias, hidden_bias)

    def most_hidden(self, problem: Problem) -> int:
        return (problem.ceiling - problem.n_variables) // (problem.n_variables + 1)
