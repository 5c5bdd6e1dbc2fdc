"""Queries on a Boltzmann machine by annealing, with each row's observed values clamped."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.draws import choose, draw_seed
from gencomp.common.settings import InputError
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.partition.annealing import Tempering, anneal
from gencomp.partition.route import Route
from gencomp.partition.weights import evened_shares, log_mean_exp
from gencomp.rows.batch import Batch


class Effort(NamedTuple):
    chains: int  # for each row
    steps: int  # temperatures on the way to the model
    sweeps: int  # at the model, averaged for marginals

    @classmethod
    def for_means(cls, machine: Machine, effort: float) -> "Effort":
        return cls._scaled(machine, effort, 4, 110, 150)

    @classmethod
    def for_sums(cls, machine: Machine, effort: float) -> "Effort":
        # Weights are noisier where the hidden units cannot be summed out.
        return cls._scaled(machine, effort, 2 if machine.hidden_links is None else 4, 500, 0)

    @classmethod
    def for_hidden_sums(cls, machine: Machine, effort: float) -> "Effort":
        return cls._scaled(machine, effort, 4, 30, 0)

    @classmethod
    def _scaled(cls, machine: Machine, effort: float, chains: int, *lengths: int) -> "Effort":
        """These counts are for the paper's size. A smaller machine affords more chains."""
        if not effort > 0:
            raise InputError(f"effort={effort}: it must be positive.")
        smaller = min(8, max(1, 1684 // (sum(machine.weights.shape) + 128)))
        share = math.sqrt(effort)
        return cls(*(math.ceil(share * count) for count in (chains * smaller, *lengths)))


def schedule(steps: int) -> np.ndarray:
    """Slower near the model, where modes part."""
    return np.asarray(1 - np.linspace(1, 0, steps + 1) ** 2)


class Conditioned:
    """Weighted chains for each row, drawn from the model given the row's observed values."""

    def __init__(
        self,
        machine: Machine,
        route: Route | None,
        rows: Batch,
        effort: Effort,
        generator: torch.Generator,
    ) -> None:
        """`rows` hold codes. Without a route they are complete, and start from their mean field."""
        self.rows = rows = machine.visible.expanded(rows)
        self.shape, self.effort, self.generator = (len(rows), effort.chains), effort, generator
        repeated = rows.map(lambda tensor: tensor.repeat_interleave(effort.chains, dim=0))
        segments = 10
        if route is None:
            fields = machine.mean_field(rows.values).repeat_interleave(effort.chains, dim=0)
            route, segments = [Base(machine.visible_bias, fields)], 1
        self.path = Tempering(machine, route, held=~repeated.missing)
        self.log_z0 = self.path.base_log_partition(repeated.floats())[:: effort.chains]
        states = self.path.start(len(repeated), generator)
        machine.visible_of(states).copy_(repeated.filled(machine.visible_of(states)))
        annealed = anneal(
            self.path, states, schedule(effort.steps), draw_seed(generator), segments=segments
        )
        self.states = annealed.states
        self.log_weights = annealed.log_weights.view(self.shape).to(rows.values.device)

    def log_sums(self) -> Tensor:
        """log Σ exp(-E(v, h)) over the hidden units and each row's missing values."""
        return self.log_z0 + log_mean_exp(self.log_weights)

    def draw(self) -> Tensor:
        """One visible state for each row."""
        chosen = choose(self.log_weights.softmax(dim=1), self.generator)
        visible = self.path.machine.visible_of(self.states)
        return visible.unflatten(0, self.shape)[torch.arange(len(chosen)), chosen]

    def means(self) -> Tensor:
        """Each unit's mean given the row, over further clamped sweeps and the weighted chains."""
        swept = make_sampler(self.path.machine).run(
            self.states, self.generator, self.effort.sweeps, held=self.path.held, average=True
        )
        assert swept.means is not None
        shares = evened_shares(self.log_weights, 1.8 * math.sqrt(self.effort.chains)).float()
        means = (swept.means.unflatten(0, self.shape) * shares[:, :, None]).sum(dim=1)
        return self.rows.filled(means.clamp_(0, 1))
