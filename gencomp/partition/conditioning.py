"""Queries on a Boltzmann machine by annealing, with each row's observed values clamped."""

import math
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.draws import choose, draw_seed
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.partition.annealing import anneal
from gencomp.partition.paths import CollapsedTempering, Path, Tempering
from gencomp.partition.route import Route, difficulty, uniform_base
from gencomp.partition.weights import bennett, evened_shares, jackknife_bias, log_mean_exp
from gencomp.rows.batch import Batch

# Where chains start: the route's base, for either kind of path; coin flips, which favour no mode;
# or, for a complete row, its mean-field posterior.
Way = Literal["route", "collapsed", "uniform", "mean field"]


class Effort(NamedTuple):
    chains: int  # for each row
    steps: int  # temperatures on the way to the model
    sweeps: int  # at the model, averaged for marginals

    @classmethod
    def for_means(cls, machine: Machine, effort: float) -> "Effort":
        return cls._scaled(effort, 4 * _more_chains(machine), 110, 150)

    @classmethod
    def for_sums(cls, machine: Machine, effort: float, way: Way = "route") -> "Effort":
        hardness = difficulty(machine)
        # Weights are noisier where the hidden units cannot be summed out.
        chains = 2 if machine.hidden_links is None and way != "mean field" else 4
        chains *= min(_more_chains(machine), max(8 // chains, round(8 * hardness)))
        return cls._scaled(effort, chains, 30 if way == "mean field" else 500 * hardness, 0)

    @classmethod
    def _scaled(cls, effort: float, chains: int, *lengths: float) -> "Effort":
        share = math.sqrt(effort)
        return cls(max(2, math.ceil(share * chains)), *(math.ceil(share * n) for n in lengths))

    def work(self, machine: Machine) -> int:
        """For one row, in updates of a unit."""
        return self.chains * (self.steps + self.sweeps) * machine.sweep_work


def _more_chains(machine: Machine) -> int:
    """The counts are for the paper's size. A smaller machine affords more chains."""
    return min(8, max(1, 1684 // machine.sweep_work))


def _softened(base: Base) -> Base:
    """A row's own values may turn on a unit that is hardly ever on otherwise."""
    return base._replace(hidden_bias=base.hidden_bias.clamp(-2, 2))


class Conditioned:
    """Weighted chains for each row, drawn from the model given the row's observed values."""

    def __init__(
        self,
        machine: Machine,
        route: Route,
        rows: Batch,
        effort: Effort,
        generator: torch.Generator,
        way: Way = "route",
    ) -> None:
        """`rows` hold codes."""
        self.machine, self.rows = machine, machine.visible.expanded(rows)
        self.shape, self.effort, self.generator = (len(rows), effort.chains), effort, generator
        self.given = self.rows.floats().repeat_interleave(effort.chains, dim=0)
        self.path: Path
        if way == "collapsed":
            self.path = CollapsedTempering(machine, _softened(route[0]), self.given)
        else:
            if way == "mean field":
                fields = machine.mean_field(self.rows.values).repeat_interleave(effort.chains, 0)
                route = [Base(machine.visible_bias, fields)]
            elif way == "uniform":
                route = [uniform_base(machine)]
            self.path = Tempering(machine, route, given=self.given)
        steps = self.path.affordable(effort.steps)
        self.betas = self.path.first_schedule(steps)
        if way != "collapsed":  # slower near the model, where modes part
            even = np.linspace(0, 1, steps + 1)
            self.betas = np.interp(1 - (1 - even) ** 2, even, self.betas)
        self.states, self.log_weights = self._anneal(self.path.start(len(self.given), generator), 1)

    def _anneal(self, states: Tensor, direction: int) -> tuple[Tensor, Tensor]:
        """The end states, and each chain's own estimate of its row's log sum."""
        segments = min(10, self.path.least_segments)
        seed, betas = draw_seed(self.generator), self.betas[::direction]
        run = anneal(self.path, states, betas, seed, segments=segments)
        estimates = self.path.base_log_partition() + direction * run.log_weights.to(states.device)
        return run.states, estimates.view(self.shape)

    def _drawn(self, n: int) -> Tensor:
        """(rows · n, state width): end states, by weight."""
        chosen = choose(self.log_weights.softmax(dim=1).repeat_interleave(n, dim=0), self.generator)
        firsts = torch.arange(len(chosen), device=chosen.device) // n * self.effort.chains
        return self.states[firsts + chosen]

    def log_sums(self) -> Tensor:
        """log Σ exp(-E(v, h)) over the hidden units and each row's missing values."""
        return log_mean_exp(self.log_weights)

    def reverse_log_sums(self) -> Tensor:
        """The same with runs back from the end states. It errs high where `log_sums` errs low."""
        return bennett(self.log_weights, self._anneal(self._drawn(self.effort.chains), -1)[1])

    def draw(self) -> tuple[Tensor, Tensor]:
        """One visible state for each row, and about how many nats its distribution is off."""
        return self.machine.visible_of(self._drawn(1)), jackknife_bias(self.log_weights)

    def means(self) -> tuple[Tensor, Tensor]:
        """Each unit's mean given the row, over further sweeps; and each row's mean error."""
        swept = make_sampler(self.machine).run(
            self.states, self.generator, self.effort.sweeps, held=~self.given.isnan(), average=True
        )
        assert swept.means is not None
        chains = swept.means.unflatten(0, self.shape)
        shares = evened_shares(self.log_weights, 1.8 * math.sqrt(self.effort.chains)).float()
        means = shares[:, None] @ chains
        variances = shares.square()[:, None] @ (chains - means).square()
        biases = self.log_weights.softmax(dim=1).float()[:, None] @ chains - means  # of evening
        errors = (variances + biases.square()).sqrt()[:, 0] * self.rows.missing
        n_missing = self.rows.missing.sum(dim=1).clamp(min=1)
        return self.rows.filled(means[:, 0].clamp_(0, 1)), errors.sum(dim=1) / n_missing
