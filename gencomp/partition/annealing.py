"""The annealing loop, the path that it follows, and its schedules."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.seeds import stream
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine
from gencomp.partition.journal import Journal
from gencomp.partition.route import Route

SEGMENTS = 40  # a run reports progress, can resume and measures its variance this many times


class Annealed(NamedTuple):
    states: Tensor  # where the chains ended
    gains: Tensor  # (segments, chains), log weights in float64
    knots: np.ndarray  # (segments + 1,), β where the segments meet

    @property
    def log_weights(self) -> Tensor:
        return self.gains.sum(dim=0)


def anneal(
    path: "Tempering",
    states: Tensor,
    betas: np.ndarray,
    seed: int,
    name: str = "",
    journal: Journal | None = None,
    segments: int = SEGMENTS,
) -> Annealed:
    """Annealed importance sampling in either direction: E[weight] = Z(last β) / Z(first β)."""
    journal = journal or Journal()
    cuts = np.unique(np.linspace(0, len(betas) - 1, segments + 1).round().astype(int))
    states, gains = journal.recall(name, states.device) or (states, [])
    for first, last in journal.progress(list(pairwise(cuts)), len(gains), name):
        states, gain = path(states, betas[first : last + 1], stream(seed, name, int(first)))
        gains.append(gain.cpu())
        journal.record(name, states, gains)
    return Annealed(states, torch.stack(gains), betas[cuts])


class Tempering:
    """The path on which the weights and links grow with β while the biases follow a route.

    A route of one base gives the usual base^(1-β) · machine^β. Each stretch cuts straight across
    the knots inside it, which is a valid path too.
    """

    def __init__(
        self, machine: Machine, route: Route, sweeps: int = 1, held: Tensor | None = None
    ) -> None:
        self.machine, self.base, self.sweeps, self.held = machine, route[0], sweeps, held
        self.knots = [
            Base(*(bias.double() for bias in biases)) for biases in (*route, machine.biases)
        ]

    def start(self, n: int, generator: torch.Generator) -> Tensor:
        """`n` states drawn from the base."""
        machine, biases = self.machine, self.base[: 1 if self.machine.is_restricted else 2]
        drawn = [
            layer.draw(layer.means(bias).expand(n, -1), generator)
            for layer, bias in zip((machine.visible, machine.hidden), biases, strict=False)
        ]
        return torch.cat(drawn, dim=1)

    def base_log_partition(self, given: Tensor | None = None) -> Tensor:
        return self.base.log_partition(self.machine.visible, given)

    def __call__(
        self, states: Tensor, betas: np.ndarray, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Carry states along a stretch of β. Return them with the log weights gained on the way."""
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


def linear_schedule(steps: int) -> np.ndarray:
    return np.linspace(0, 1, steps + 1)


def fitted_schedule(pilot: Annealed, steps: int) -> np.ndarray:
    """Spend temperatures where a forward pilot run's weights spread out.

    A segment's variance falls as one over its steps, so the total is least when each gets steps
    in proportion to the root of variance · steps in the pilot, whose segments are equally long.
    A tenth stays evenly spread, for what the pilot missed.
    """
    spread = pilot.gains.std(dim=1).numpy() + 1e-12
    shares = 0.9 * spread / spread.sum() + 0.1 * np.diff(pilot.knots)
    passed = np.concatenate([[0], shares.cumsum()])
    return np.asarray(np.interp(np.linspace(0, 1, steps + 1), passed / passed[-1], pilot.knots))
