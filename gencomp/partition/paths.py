"""The paths that annealing follows from a base, whose Z is known, to a machine."""

import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from gencomp.common.draws import bernoulli
from gencomp.gibbs.collapsed import Collapsed, sweep_cost
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.partition.route import Route

FREEZING_WEIGHT = 10.0  # beyond it, units freeze early on the path
STEPS_A_SEGMENT = 50
MOST_SEGMENTS = 40  # a run reports progress, can resume and measures its variance this many times


class Path(ABC):
    """With `given`, a row for each chain, the visible units are clamped wherever it is not NaN."""

    cost = 1.0  # of a step, in ordinary sweeps
    least_segments = 4

    def __init__(self, machine: Machine, given: Tensor | None) -> None:
        self.machine, self.given = machine, given

    def count_segments(self, steps: int) -> int:
        multiple = max(1, steps // (STEPS_A_SEGMENT * self.least_segments))
        return min(MOST_SEGMENTS, self.least_segments * multiple)

    def affordable(self, sweeps: int) -> int:
        """The steps that take about as long as that many sweeps."""
        return max(min(sweeps, 20), round(sweeps / self.cost))

    @abstractmethod
    def first_schedule(self, steps: int) -> np.ndarray:
        """The β of each step, before any run has shown where they are needed."""

    @abstractmethod
    def start(self, n: int, generator: torch.Generator) -> Tensor:
        """`n` states drawn from the base."""

    @abstractmethod
    def base_log_partition(self) -> Tensor: ...

    @abstractmethod
    def __call__(
        self, states: Tensor, betas: np.ndarray, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Carry states along a stretch of β. Return them with the log weights gained on the way.

        At β = 1 they are the machine's ordinary states, whatever the path keeps in between.
        """


def largest_weight(machine: Machine) -> float:
    return max(float(tensor.abs().max()) for tensor in machine if tensor.ndim == 2)


def _geometric(steps: int, growth: float) -> np.ndarray:
    """From 0 to 1, with the last step e^growth times the first."""
    even = np.linspace(0, 1, steps + 1)
    return np.expm1(growth * even) / np.expm1(growth * even)[-1] if growth > 0 else even


class Tempering(Path):
    """The weights and links grow with β while the biases follow a route.

    A route of one base gives the usual base^(1-β) · machine^β. Each stretch cuts straight across
    the knots inside it, which is a valid path too.
    """

    def __init__(
        self, machine: Machine, route: Route, sweeps: int = 1, given: Tensor | None = None
    ) -> None:
        super().__init__(machine, given)
        self.base, self.sweeps = route[0], sweeps
        self.held = None if given is None else ~given.isnan()
        self.least_segments = max(len(route), self.least_segments if given is None else 1)
        self.knots = [
            Base(*(bias.double() for bias in biases)) for biases in (*route, machine.biases)
        ]

    def first_schedule(self, steps: int) -> np.ndarray:
        """Even, unless some weights are so large that their units freeze almost at once."""
        return _geometric(
            steps, 2 * math.log(max(1, largest_weight(self.machine) / FREEZING_WEIGHT))
        )

    def start(self, n: int, generator: torch.Generator) -> Tensor:
        machine, biases = self.machine, self.base[: 1 if self.machine.is_restricted else 2]
        drawn = [
            layer.draw(layer.means(bias).expand(n, -1), generator)
            for layer, bias in zip((machine.visible, machine.hidden), biases, strict=False)
        ]
        if self.given is not None:
            drawn[0] = drawn[0].where(self.given.isnan(), self.given)
        return torch.cat(drawn, dim=1)

    def base_log_partition(self) -> Tensor:
        return self.base.log_partition(self.machine.visible, self.given)

    def __call__(
        self, states: Tensor, betas: np.ndarray, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        first, last = self._biases(betas[0]), self._biases(betas[-1])
        at_zero, at_one = (
            Base(
                *map(Tensor.float, first.towards(last, (beta - betas[0]) / (betas[-1] - betas[0])))
            )
            for beta in (0, 1)
        )
        sampler = make_sampler(self.machine.with_biases(at_one), at_zero)
        swept = sampler.run(states, generator, self.sweeps, betas.tolist(), self.held)

        def rounding_gain(states: Tensor) -> Tensor:
            """The sampler rounds the weights. One more importance step ends at the real ones."""
            rounded, real = sampler.sampled_machine(), self.machine.double()
            return rounded.state_energy(states) - real.state_energy(states)

        log_weights = swept.log_weights
        if betas[0] == 1:
            log_weights = log_weights - rounding_gain(states.to(swept.states))
        if betas[-1] == 1:
            log_weights = log_weights + rounding_gain(swept.states)
        return swept.states, log_weights

    def _biases(self, beta: float) -> Base:
        place = beta * (len(self.knots) - 1)
        before = min(int(place), len(self.knots) - 2)
        return self.knots[before].towards(self.knots[before + 1], place - before)


class CollapsedTempering(Path):
    """Tempers the hidden units' own distribution, with the visible ones summed out at β = 1.

    A step costs more, but crosses the barriers that a few hidden units with many weights put up.
    """

    def __init__(self, machine: Machine, base: Base, given: Tensor | None = None) -> None:
        super().__init__(machine, given)
        self.bias, self.collapsed = base.hidden_bias, Collapsed(machine, given)
        self.cost = max(1, sweep_cost(machine) / 2)  # such a sweep is worth two at least

    def first_schedule(self, steps: int) -> np.ndarray:
        largest_change = float(self.machine.weights.abs().sum(dim=0).max())
        return _geometric(steps, math.log1p(largest_change / 4))

    def start(self, n: int, generator: torch.Generator) -> Tensor:
        return bernoulli(self.bias.sigmoid().expand(n, -1), generator)

    def base_log_partition(self) -> Tensor:
        return self.machine.hidden.log_normaliser(self.bias.double())

    def __call__(
        self, states: Tensor, betas: np.ndarray, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        hidden = self.collapsed.hidden_of(states, generator) if betas[0] == 1 else states
        hidden, log_weights = self.collapsed.anneal(hidden, self.bias, betas.tolist(), generator)
        return self.collapsed.states(hidden, generator) if betas[-1] == 1 else hidden, log_weights
