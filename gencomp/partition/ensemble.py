"""Annealing along several paths, so that Z is a sum over the modes that any of them reaches.

A reverse run from a state x measures how often a path's forward chains end at x, relative to the
mass of x. Every chain is run back along the other paths, and weighs one over the sum of the rates.
This is the balance heuristic of multiple importance sampling, applied to whole trajectories.
With one path it is plain annealed importance sampling.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.seeds import stream
from gencomp.partition.annealing import Annealed, anneal, fitted_schedule
from gencomp.partition.journal import Journal
from gencomp.partition.paths import Path


@dataclass
class Member:
    name: str
    path: Path
    n_chains: int
    pilot: Annealed | None = None  # its schedule follows this run, and is frozen before the next

    def schedule(self, sweeps: int) -> np.ndarray:
        steps = self.path.affordable(sweeps)
        return fitted_schedule(self.pilot, steps) if self.pilot else self.path.first_schedule(steps)


class Forward(NamedTuple):
    runs: list[Annealed]  # of each member
    terms: Tensor  # (chains,): the logarithm of each one's part of Z

    @property
    def states(self) -> Tensor:
        return torch.cat([run.states for run in self.runs])

    @property
    def log_z(self) -> float:
        return float(self.terms.logsumexp(dim=0))

    @property
    def shares(self) -> tuple[Tensor, ...]:
        """Of Z, for each member's chains."""
        return self.terms.softmax(dim=0).split([len(run.states) for run in self.runs])

    @property
    def standard_error(self) -> float:
        return math.sqrt(sum(len(own) * float(own.var()) for own in self.shares))


class Ensemble:
    def __init__(self, members: list[Member], seed: int, journal: Journal) -> None:
        self.members, self.seed, self.journal = members, seed, journal

    def _anneal(self, member: Member, states: Tensor, betas: np.ndarray, name: str) -> Annealed:
        name = f"{name}, {member.name} {len(self.members)}, {len(betas) - 1:,} temperatures"
        return anneal(member.path, states, betas, self.seed, name, self.journal)

    def run(self, member: Member, betas: np.ndarray, name: str = "forward") -> Annealed:
        generator = stream(self.seed, "base", name, member.name, len(self.members), len(betas))
        return self._anneal(member, member.path.start(member.n_chains, generator), betas, name)

    def rates(self, member: Member, states: Tensor, betas: np.ndarray, name: str) -> Tensor:
        """log (the member's chains that end at each state / the state's mass), by reverse runs."""
        log_weights = self._anneal(member, states, betas[::-1], name).log_weights
        return log_weights + _log_density(member)

    def forward(self, schedules: list[np.ndarray]) -> Forward:
        runs = [*map(self.run, self.members, schedules)]
        states = torch.cat([run.states for run in runs])
        owners = torch.repeat_interleave(torch.tensor([len(run.states) for run in runs]))
        rates = torch.empty(len(runs), len(states), dtype=torch.float64)
        for place, (member, betas) in enumerate(zip(self.members, schedules, strict=True)):
            rates[place, owners == place] = _log_density(member) - runs[place].log_weights
            if (others := owners != place).any():
                crossing = states[others.to(states.device)]
                rates[place, others] = self.rates(member, crossing, betas, "crossing")
        return Forward(runs, -rates.logsumexp(dim=0))

    def reverse(self, states: Tensor, schedules: list[np.ndarray], name: str = "reverse") -> Tensor:
        """The term that a forward chain would get if it ended at each of the states."""
        pairs = zip(self.members, schedules, strict=True)
        rates = [self.rates(member, states, betas, name) for member, betas in pairs]
        return -torch.stack(rates).logsumexp(dim=0)


def _log_density(member: Member) -> float:
    return math.log(member.n_chains) - float(member.path.base_log_partition())
