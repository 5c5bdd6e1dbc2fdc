"""The sweep primitive behind training, annealing, completion and sampling."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.gibbs.machine import Base, Machine


class Swept(NamedTuple):
    states: Tensor  # (chains, the machine's state width)
    log_weights: Tensor  # (chains,), float64: Σ log p*(state; next β) - log p*(state; β)
    means: Tensor | None  # P(v = 1 | the rest) of free units, averaged over the sweeps, if asked
    hidden_field: Tensor  # (chains, hidden): the machine's log-odds given the rest of the state


class Sampler(ABC):
    """Sweeps of base^(1-β) · machine^β: the hidden units, then the visible ones.

    Variables that are linked are drawn one after another, in a fixed order.
    """

    def __init__(self, machine: Machine, base: Base | None = None) -> None:
        self.machine, self.base = machine, base or machine.biases

    @abstractmethod
    def sampled_machine(self) -> Machine:
        """The machine that chains at β = 1 follow, in float64: its weights are rounded."""

    @abstractmethod
    def run(
        self,
        states: Tensor,
        generator: torch.Generator,
        sweeps: int = 1,
        betas: Sequence[float] = (1.0, 1.0),
        held: Tensor | None = None,
        average: bool = False,
    ) -> Swept:
        """Step to each of `betas[1:]` and sweep there.

        `held` marks, among the first units of each state, those that stay as they are. A variable's
        units are held together or not at all.
        """
