"""The annealing loop, the path that it follows, and its schedules."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import make_sampler
from gencomp.partition.journal import Journal
from gencomp.partition.route import Route
from gencomp.seeds import stream

SEGMENTS = 40  # a run reports progress, can resume and measures its variance this many times


class Annealed(NamedTuple):
    visible: Tensor  # (chains, visible), the end states
    gains: Tensor  # (segments, chains), log weights in float64
    knots: np.ndarray  # (segments + 1,), β where the segments meet

    @property
    def log_weights(self) -> Tensor:
        return self.gains.sum(dim=0)


def anneal(
    path: "Tempering",
    visible: Tensor,
    betas: np.ndarray,
    seed: int,
    name: str = "",
    journal: Journal | None = None,
    segments: int = SEGMENTS,
) -> Annealed:
    """Annealed importance sampling in either direction: E[weight] = Z(last β) / Z(first β)."""
    journal = journal or Journal()
    cuts = np.unique(np.linspace(0, len(betas) - 1, segments + 1).round().astype(int))
    visible, gains = journal.recall(name) or (visible, [])
    for first, last in journal.progress(list(pairwise(cuts)), len(gains), name):
        visible, gain = path(visible, betas[first : last + 1], stream(seed, name, int(first)))
        gains.append(gain.cpu())
        journal.record(name, visible, gains)
    return Annealed(visible, torch.stack(gains), betas[cuts])


class Tempering:
    """The path on which the weights grow as β·W while the biases follow a route.

    A route of one base gives the usual base^(1-β) · machine^β. Each stretch cuts straight across
    the knots inside it, which is a valid path too.
    """

    def __init__(
        self, machine: Machine, route: Route, sweeps: int = 1, held: Tensor | None = None
    ) -> None:
        self.machine, self.base, self.sweeps, self.held = machine, route[0], sweeps, held
        self.knots = torch.stack([torch.cat(biases) for biases in (*route, machine[1:])]).double()

    def __call__(
        self, visible: Tensor, betas: np.ndarray, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Carry states along a stretch of β. Return them with the log weights gained on the way."""
        first, last = self._biases(betas[0]), self._biases(betas[-1])
        slope = (last - first) / (betas[-1] - betas[0])
        at_zero, at_one = (
            (first + (beta - betas[0]) * slope).float().split(list(self.machine.weights.shape))
            for beta in (0, 1)
        )
        sampler = make_sampler(Machine(self.machine.weights, *at_one), Base(*at_zero))
        swept = sampler.run(visible, generator, self.sweeps, betas.tolist(), self.held)

        def rounding_gain(states: Tensor) -> Tensor:
            """The sampler may round the weights. One more importance step ends at the real ones."""
            rounded, real = sampler.sampled_machine().double(), self.machine.double()
            return rounded.free_energy(states) - real.free_energy(states)

        log_weights = swept.log_weights
        if betas[0] == 1:
            log_weights = log_weights - rounding_gain(visible)
        if betas[-1] == 1:
            log_weights = log_weights + rounding_gain(swept.visible)
        return swept.visible, log_weights

    def _biases(self, beta: float) -> Tensor:
        place = beta * (len(self.knots) - 1)
        before = min(int(place), len(self.knots) - 2)
        return self.knots[before].lerp(self.knots[before + 1], place - before)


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
