"""log Z of a machine in training, by annealing along its trajectory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gencomp.gibbs.machine import Base, Machine
from gencomp.partition.annealing import Interpolation, Tempering, anneal, linear_schedule
from gencomp.partition.weights import summarise
from gencomp.seeds import stream

CHAINS = 64
SWEEPS_A_STEP = 10  # a step between machines costs about as much as ten sweeps


@dataclass
class Tracker:
    """Weighted chains that follow one snapshot of the weights to the next.

    Its errors add up and it is not checked: it draws a curve, and no reported figure rests on it.
    """

    machine: list[Tensor]
    visible: Tensor
    log_weights: Tensor  # their mean, exponentiated, estimates Z
    moves: int = 0

    @classmethod
    def start(cls, machine: Machine, base: Base, seed: int) -> "Tracker":
        visible = base.sample(CHAINS, stream(seed, "tracker"))
        annealed = anneal(
            Tempering(machine, [base]), visible, linear_schedule(200), seed, segments=1
        )
        log_weights = annealed.log_weights + float(base.log_partition())
        return cls([tensor.clone() for tensor in machine], annealed.visible, log_weights)

    def follow(self, machine: Machine, steps: int, seed: int) -> float:
        """Move on to `machine`, and return the estimate of its log Z."""
        self.moves += 1
        start = Machine(*(tensor.to(machine.weights) for tensor in self.machine))
        path, visible = (
            Interpolation(start, machine, SWEEPS_A_STEP),
            self.visible.to(machine.weights),
        )
        annealed = anneal(
            path, visible, linear_schedule(steps), seed, f"move {self.moves}", segments=1
        )
        self.machine, self.visible = [tensor.clone() for tensor in machine], annealed.visible
        self.log_weights = self.log_weights + annealed.log_weights
        log_z, _, ess = summarise(self.log_weights)
        if ess < 0.5:
            shares, generator = (
                self.log_weights.softmax(dim=0),
                stream(seed, "resample", self.moves),
            )
            self.visible = self.visible[
                torch.multinomial(shares, CHAINS, True, generator=generator)
            ]
            self.log_weights = torch.full_like(self.log_weights, log_z)
        return log_z
