"""The Gibbs sweep in plain torch: it runs on any device, and the kernel is tested against it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.draws import bernoulli
from gencomp.gibbs.machine import Base, Machine


class Swept(NamedTuple):
    visible: Tensor  # (chains, visible)
    log_weights: Tensor  # (chains,), float64: Σ log p*(v; next β) - log p*(v; β)
    means: Tensor | None  # P(v = 1 | h) of the free units, averaged over the sweeps, if asked for
    hidden_field: Tensor  # (chains, hidden): the machine's log-odds given the last visible states


class TorchSampler:
    """Sweeps of base^(1-β) · machine^β. A sweep is one v → h → v."""

    def __init__(self, machine: Machine, base: Base | None = None) -> None:
        self.machine = machine
        self.base = base or Base(machine.visible_bias, machine.hidden_bias)

    def sampled_machine(self) -> Machine:
        """The machine that chains at β = 1 follow."""
        return self.machine

    def run(
        self,
        visible: Tensor,
        generator: torch.Generator,
        sweeps: int = 1,
        betas: Sequence[float] = (1.0, 1.0),
        held: Tensor | None = None,
        average: bool = False,
    ) -> Swept:
        """Step to each of `betas[1:]` and sweep there, leaving the `held` units as they are."""
        visible = visible.to(self.machine.weights)
        log_weights = visible.new_zeros(len(visible), dtype=torch.float64)
        means = torch.zeros_like(visible)
        unweighted = Machine(torch.zeros_like(self.machine.weights), *self.base)
        tempered = unweighted.towards(self.machine, betas[0])
        for before, beta in pairwise(betas):
            if beta != before:
                log_weights += tempered.free_energy(visible)
                tempered = unweighted.towards(self.machine, beta)
                log_weights -= tempered.free_energy(visible)
            for _ in range(sweeps):
                hidden = bernoulli(tempered.hidden_field(visible).sigmoid(), generator)
                probabilities = tempered.visible_field(hidden).sigmoid()
                drawn = bernoulli(probabilities, generator)
                visible = drawn if held is None else torch.where(held, visible, drawn)
                means += probabilities / (sweeps * (len(betas) - 1))
        field = self.machine.hidden_field(visible)
        return Swept(visible, log_weights, means if average else None, field)
