"""The weights of a restricted Boltzmann machine, and what follows from them in closed form."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gencomp.draws import bernoulli


class Machine(NamedTuple):
    """p(v, h) ∝ exp(a·v + b·h + v·W·h)."""

    weights: Tensor  # (visible, hidden)
    visible_bias: Tensor
    hidden_bias: Tensor

    def hidden_field(self, visible: Tensor) -> Tensor:
        return torch.addmm(self.hidden_bias, visible.to(self.weights), self.weights)

    def visible_field(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.visible_bias, hidden.to(self.weights), self.weights.T)

    def free_energy(self, visible: Tensor) -> Tensor:
        """F(v) = -a·v - Σ_j softplus(b_j + v·W_j), so that log p(v) = -F(v) - log Z. In float64."""
        hidden_term = softplus(self.hidden_field(visible)).sum(dim=1, dtype=torch.float64)
        return -(visible.double() @ self.visible_bias.double()) - hidden_term

    def transposed(self) -> "Machine":
        """The same joint distribution with the layers' roles swapped."""
        return Machine(self.weights.T, self.hidden_bias, self.visible_bias)

    def double(self) -> "Machine":
        return Machine(*(tensor.double() for tensor in self))

    def towards(self, other: "Machine", share: float) -> "Machine":
        return Machine(*(a.lerp(b, share) for a, b in zip(self, other, strict=True)))


class Base(NamedTuple):
    """A machine without weights, where annealing starts: every unit is independent."""

    visible_bias: Tensor
    hidden_bias: Tensor

    def sample(self, n: int, generator: torch.Generator) -> Tensor:
        return bernoulli(self.visible_bias.sigmoid().expand(n, -1), generator)

    def log_partition(self, given: Tensor | None = None) -> Tensor:
        """log Z, or for each row of `given` the log of the sum over its NaN entries alone."""
        bias = self.visible_bias.double()
        visible = softplus(bias)
        if given is not None:
            visible = torch.where(given.isnan(), visible, given * bias)
        return visible.sum(dim=-1) + softplus(self.hidden_bias.double()).sum()
