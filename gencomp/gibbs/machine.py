"""The weights of a Boltzmann machine, and what follows from them without sampling."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gencomp.common.draws import bernoulli
from gencomp.gibbs.units import Units, binary_units, units_of
from gencomp.simd.products import binary_product

MEAN_FIELD_PASSES = 20
MEAN_FIELD_BLOCKS = 4  # updated in turn; all units at once can oscillate


@dataclass(frozen=True)
class Machine:
    """p(v, h) ∝ exp(a·v + b·h + v·W·h + ½ h·V·h + ½ v·U·v).

    The links V and U are symmetric with a zero diagonal, and a restricted machine has none. The
    state of a chain is then its visible units; with links, the hidden ones follow them.

    `visible_sizes` gives each visible variable's number of values, and makes this a Potts machine
    if one exceeds 2; see `Units`. U is then zero between the units of one variable.
    """

    weights: Tensor  # (visible, hidden)
    visible_bias: Tensor
    hidden_bias: Tensor
    hidden_links: Tensor | None = None
    visible_links: Tensor | None = None
    _: KW_ONLY
    visible_sizes: tuple[int, ...] | None = None  # None if every variable is binary
    hidden_sizes: tuple[int, ...] | None = None  # for `transposed`; samplers need them binary

    def __post_init__(self) -> None:
        if self.visible_sizes and self.visible.n_units != len(self.weights):
            raise ValueError(
                f"These sizes make {self.visible.n_units} visible units, and the weights have "
                f"{len(self.weights)} rows."
            )

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.named_tensors.values())

    @property
    def named_tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}

    @property
    def visible(self) -> Units:
        sizes = self.visible_sizes
        return units_of(sizes) if sizes else binary_units(self.weights.shape[0])

    @property
    def hidden(self) -> Units:
        sizes = self.hidden_sizes
        return units_of(sizes) if sizes else binary_units(self.weights.shape[1])

    @property
    def biases(self) -> "Base":
        return Base(self.visible_bias, self.hidden_bias)

    @property
    def is_restricted(self) -> bool:
        return self.hidden_links is None and self.visible_links is None

    @property
    def state_width(self) -> int:
        return len(self.weights) if self.is_restricted else sum(self.weights.shape)

    @property
    def sweep_work(self) -> int:
        """What a sweep of one chain costs, in updates of a unit."""
        return sum(self.weights.shape) + 128

    def visible_of(self, states: Tensor) -> Tensor:
        return states[:, : len(self.weights)]

    def hidden_of(self, states: Tensor) -> Tensor | None:
        return None if self.is_restricted else states[:, len(self.weights) :]

    def states_for(self, visible: Tensor, generator: torch.Generator) -> Tensor:
        """Where chains start from these visible states."""
        if self.is_restricted:
            return visible
        hidden = bernoulli(self.mean_field(visible).sigmoid_(), generator)
        return torch.cat([visible.to(hidden), hidden], dim=1)

    def hidden_field(self, visible: Tensor, hidden: Tensor | None = None) -> Tensor:
        """Each hidden unit's field given the others. Without `hidden`, they are all off."""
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
        """The field of a factorised q(h) near p(h | v), ascended from the means `hidden`."""
        drive = self.hidden_field(visible)
        if self.hidden_links is None:
            return drive
        drive = drive.T.contiguous()  # so that a block of units is contiguous
        layer, field, means = self.hidden, torch.empty_like(drive), torch.empty_like(drive)
        if hidden is None:
            layer.means(drive.T, out=means.T)
        else:
            means.copy_(hidden.T)
        blocks = [
            (part, drive[at], self.hidden_links[at], field[at], means[at].T)
            for at, part in layer.split(-(-len(layer.sizes) // MEAN_FIELD_BLOCKS))
        ]
        for part, part_drive, part_links, part_field, part_means in blocks * passes:
            torch.addmm(part_drive, part_links, means, out=part_field)
            part.means(part_field.T, out=part_means)
        return field.T.contiguous()

    def free_energy(self, visible: Tensor, field: Tensor | None = None) -> Tensor:
        """F(v) in float64, where log p(v) = -F(v) - log Z and -F(v) = a·v + Σ softplus(b + v·W).

        With hidden links it is the mean-field upper bound E_q[E(v, h)] - H(q), where `field`
        is that of q if it is known.
        """
        if self.hidden_links is None:
            hidden_term = self.hidden.log_normaliser(self.hidden_field(visible))
            return -self.visible_term(visible) - hidden_term
        field = self.mean_field(visible) if field is None else field
        return self.energy(visible, self.hidden.means(field)) - self.hidden.entropy(field)

    def energy(self, visible: Tensor, hidden: Tensor) -> Tensor:
        """E(v, h) in float64. At the means of a factorised distribution, it is the mean energy."""
        between = ((visible.to(self.weights) @ self.weights) * hidden).sum(1, dtype=torch.float64)
        return -between - self.visible_term(visible) - self.transposed().visible_term(hidden)

    def state_energy(self, states: Tensor) -> Tensor:
        hidden = self.hidden_of(states)
        if hidden is None:
            return self.free_energy(states)
        return self.energy(self.visible_of(states), hidden)

    def visible_term(self, visible: Tensor) -> Tensor:
        """a·v + ½ v·U·v, in float64."""
        field = self.visible_bias.double()
        if self.visible_links is not None:
            field = field + visible.to(self.weights) @ self.visible_links / 2
        return (visible.double() * field).sum(dim=1)

    def transposed(self) -> "Machine":
        """The same joint distribution with the layers' roles swapped."""
        return Machine(
            self.weights.T, self.hidden_bias, self.visible_bias, self.visible_links,
            self.hidden_links, visible_sizes=self.hidden_sizes, hidden_sizes=self.visible_sizes,
        )  # fmt: skip

    def map(self, function: Callable[[Tensor], Tensor]) -> "Machine":
        mapped: Any = {name: function(tensor) for name, tensor in self.named_tensors.items()}
        return replace(self, **mapped)

    def double(self) -> "Machine":
        return self.map(Tensor.double)

    def with_biases(self, biases: Sequence[Tensor], beta: float = 1.0) -> "Machine":
        """Other biases, and β times the weights and links."""
        scaled = self if beta == 1 else self.map(lambda tensor: beta * tensor)
        return replace(scaled, visible_bias=biases[0], hidden_bias=biases[1])


class Base(NamedTuple):
    """A machine without weights, where annealing starts. Each chain may have other biases."""

    visible_bias: Tensor
    hidden_bias: Tensor

    def towards(self, other: "Base", share: float) -> "Base":
        return Base(*(a.lerp(b, share) for a, b in zip(self, other, strict=True)))

    def log_partition(self, visible: Units | None = None, given: Tensor | None = None) -> Tensor:
        """log Z, or for each row of `given` the log of the sum over its NaN units alone.

        Without `visible`, that layer is binary.
        """
        visible_bias, hidden_bias = (bias.double() for bias in self)
        visible = visible or binary_units(visible_bias.shape[-1])
        hidden = binary_units(hidden_bias.shape[-1])
        return visible.log_normaliser(visible_bias, given) + hidden.log_normaliser(hidden_bias)
