"""The weights of a Boltzmann machine, and what follows from them without sampling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gencomp.common.draws import bernoulli
from gencomp.simd.products import binary_product

MEAN_FIELD_PASSES = 20
MEAN_FIELD_BLOCKS = 4  # updated in turn; all units at once can oscillate


@dataclass(frozen=True)
class Machine:
    """p(v, h) ∝ exp(a·v + b·h + v·W·h + ½ h·V·h + ½ v·U·v).

    The links V and U are symmetric with a zero diagonal, and a restricted machine has none. The
    state of a chain is then its visible units; with links, the hidden ones follow them.
    """

    weights: Tensor  # (visible, hidden)
    visible_bias: Tensor
    hidden_bias: Tensor
    hidden_links: Tensor | None = None
    visible_links: Tensor | None = None

    def __iter__(self) -> Iterator[Tensor]:
        return (tensor for tensor in vars(self).values() if tensor is not None)

    @property
    def biases(self) -> "Base":
        return Base(self.visible_bias, self.hidden_bias)

    @property
    def is_restricted(self) -> bool:
        return self.hidden_links is None and self.visible_links is None

    @property
    def state_width(self) -> int:
        return len(self.weights) if self.is_restricted else sum(self.weights.shape)

    def visible_of(self, states: Tensor) -> Tensor:
        return states[:, : len(self.weights)]

    def hidden_of(self, states: Tensor) -> Tensor | None:
        return None if self.is_restricted else states[:, len(self.weights) :]

    def states_for(self, visible: Tensor, generator: torch.Generator) -> Tensor:
        """Where chains start from these rows."""
        if self.is_restricted:
            return visible
        hidden = bernoulli(self.mean_field(visible).sigmoid_(), generator)
        return torch.cat([visible.to(hidden), hidden], dim=1)

    def hidden_field(self, visible: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Each hidden unit's log-odds given the others. Without `hidden`, they are all off."""
        if (visible.dtype, self.weights.dtype) == (torch.uint8, torch.float32):
            field = binary_product(visible.view(torch.bool), self.weights).add_(self.hidden_bias)
        else:
            field = torch.addmm(self.hidden_bias, visible.to(self.weights), self.weights)
        if self.hidden_links is None or hidden is None:
            return field
        return field.addmm_(hidden.to(field), self.hidden_links)

    def mean_field(
        self, visible: Tensor, hidden: Tensor | None = None, passes: int = MEAN_FIELD_PASSES
    ) -> Tensor:
        """The log-odds of a factorised q(h) near p(h | v), ascended from the means `hidden`."""
        drive = self.hidden_field(visible)
        if self.hidden_links is None:
            return drive
        drive = drive.T.contiguous()  # so that a block of units is contiguous
        field, means = torch.empty_like(drive), drive.sigmoid()
        if hidden is not None:
            means.copy_(hidden.T)
        tensors = (drive, self.hidden_links, field, means)
        blocks = list(zip(*(tensor.chunk(MEAN_FIELD_BLOCKS) for tensor in tensors), strict=True))
        for own_drive, own_links, own_field, own_means in blocks * passes:
            torch.addmm(own_drive, own_links, means, out=own_field)
            torch.sigmoid(own_field, out=own_means)
        return field.T.contiguous()

    def free_energy(self, visible: Tensor, field: Tensor | None = None) -> Tensor:
        """F(v) in float64, where log p(v) = -F(v) - log Z and -F(v) = a·v + Σ softplus(b + v·W).

        With hidden links it is the mean-field upper bound E_q[E(v, h)] - H(q), where `field`
        holds the log-odds of q if they are known.
        """
        if self.hidden_links is None:
            hidden_term = softplus(self.hidden_field(visible)).sum(dim=1, dtype=torch.float64)
            return -self._own_term(visible) - hidden_term
        field = self.mean_field(visible) if field is None else field
        return self.energy(visible, field.sigmoid()) - entropy(field)

    def energy(self, visible: Tensor, hidden: Tensor) -> Tensor:
        """E(v, h) in float64. At the means of a factorised distribution, it is the mean energy."""
        between = ((visible.to(self.weights) @ self.weights) * hidden).sum(1, dtype=torch.float64)
        return -between - self._own_term(visible) - self.transposed()._own_term(hidden)

    def state_energy(self, states: Tensor) -> Tensor:
        hidden = self.hidden_of(states)
        if hidden is None:
            return self.free_energy(states)
        return self.energy(self.visible_of(states), hidden)

    def _own_term(self, visible: Tensor) -> Tensor:
        field = self.visible_bias.double()
        if self.visible_links is not None:
            field = field + visible.to(self.weights) @ self.visible_links / 2
        return (visible.double() * field).sum(dim=1)

    def transposed(self) -> "Machine":
        """The same joint distribution with the layers' roles swapped."""
        return Machine(
            self.weights.T, self.hidden_bias, self.visible_bias, self.visible_links,
            self.hidden_links,
        )  # fmt: skip

    def map(self, function: Callable[[Tensor], Tensor]) -> "Machine":
        tensors = vars(self).items()
        return replace(self, **{name: function(own) for name, own in tensors if own is not None})

    def double(self) -> "Machine":
        return self.map(Tensor.double)

    def with_biases(self, biases: Sequence[Tensor], beta: float = 1.0) -> "Machine":
        """Other biases, and β times the weights and links."""
        scaled = self if beta == 1 else self.map(lambda tensor: beta * tensor)
        return replace(scaled, visible_bias=biases[0], hidden_bias=biases[1])


class Base(NamedTuple):
    """A machine without weights, where annealing starts. Each chain may have its own biases."""

    visible_bias: Tensor
    hidden_bias: Tensor

    def towards(self, other: "Base", share: float) -> "Base":
        return Base(*(a.lerp(b, share) for a, b in zip(self, other, strict=True)))

    def log_partition(self, given: Tensor | None = None) -> Tensor:
        """log Z, or for each row of `given` the log of the sum over its NaN entries alone."""
        bias = self.visible_bias.double()
        visible = softplus(bias)
        if given is not None:
            visible = torch.where(given.isnan(), visible, given * bias)
        return visible.sum(dim=-1) + softplus(self.hidden_bias.double()).sum(dim=-1)


def entropy(log_odds: Tensor) -> Tensor:
    """Of each row's independent units, in float64."""
    size = log_odds.abs()
    return (softplus(-size) + size * (-size).sigmoid()).sum(dim=1, dtype=torch.float64)
