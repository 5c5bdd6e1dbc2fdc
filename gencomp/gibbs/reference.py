"""The sweep in plain torch. It states the algorithm, and serves any machine on any device."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.common.draws import generator_on
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler, Swept


class TorchSampler(Sampler):
    """It rounds no weights, and never waits for the device."""

    def sampled_machine(self) -> Machine:
        return self.machine.double()

    def run(
        self,
        states: Tensor,
        generator: torch.Generator,
        sweeps: int = 1,
        betas: Sequence[float] = (1.0, 1.0),
        held: Tensor | None = None,
        average: bool = False,
    ) -> Swept:
        machine, sizes = self.machine, list(self.machine.weights.shape)
        generator = generator_on(machine.weights.device, generator)
        units = pad(states.to(machine.weights), (0, sum(sizes) - machine.state_width))
        states, (visible, hidden) = units[:, : machine.state_width], units.split(sizes, dim=1)
        clamped = torch.zeros_like(units, dtype=torch.bool)
        if held is not None:
            clamped[:, : held.shape[1]] = held
        visible_held, hidden_held = clamped.split(sizes, dim=1)
        log_weights, sums = units.new_zeros(len(units), dtype=torch.float64), 0 * visible
        precise = machine.double() if len(set(betas)) > 1 else machine

        for before, beta in pairwise(betas):
            if beta != before:
                old, new = (_tempered(precise, self.base, b) for b in (before, beta))
                log_weights += old.state_energy(states) - new.state_energy(states)
            tempered = _tempered(machine, self.base, beta)
            for _ in range(sweeps):
                _draw_hidden(tempered, visible, hidden, hidden_held, generator)
                sums += _draw_hidden(
                    tempered.transposed(), hidden, visible, visible_held, generator
                )

        means = sums / (sweeps * (len(betas) - 1)) if average else None
        field = machine.hidden_field(visible, hidden)
        return Swept(states.float().contiguous(), log_weights, means, field)


def _tempered(machine: Machine, base: Base, beta: float) -> Machine:
    base = Base(*(bias.to(machine.weights) for bias in base))
    return machine.with_biases(base.towards(machine.biases, beta), beta)


def _draw_hidden(
    machine: Machine, visible: Tensor, hidden: Tensor, held: Tensor, generator: torch.Generator
) -> Tensor:
    """Redraw `hidden` in place, and return the probabilities that it was drawn with."""
    layer, links = machine.hidden, machine.hidden_links
    drive, means = machine.hidden_field(visible), torch.empty_like(hidden)
    for at, part in layer.split(len(layer.sizes) if links is None else 1):
        field = drive[:, at] if links is None else drive[:, at] + hidden @ links[:, at]
        means[:, at] = part.means(field)
        hidden[:, at] = torch.where(held[:, at], hidden[:, at], part.draw(means[:, at], generator))
    return means
