"""The annealing loop and its schedules."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.seeds import stream
from gencomp.partition.journal import Journal
from gencomp.partition.paths import Path


class Annealed(NamedTuple):
    states: Tensor  # where the chains ended
    gains: Tensor  # (segments, chains), log weights in float64
    knots: np.ndarray  # (segments + 1,), β where the segments meet

    @property
    def log_weights(self) -> Tensor:
        return self.gains.sum(dim=0)


def anneal(
    path: Path,
    states: Tensor,
    betas: np.ndarray,
    seed: int,
    name: str = "",
    journal: Journal | None = None,
    segments: int | None = None,
) -> Annealed:
    """Annealed importance sampling in either direction: E[weight] = Z(last β) / Z(first β)."""
    journal, segments = journal or Journal(), segments or path.count_segments(len(betas) - 1)
    cuts = np.unique(np.linspace(0, len(betas) - 1, segments + 1).round().astype(int))
    states, gains = journal.recall(name, states.device) or (states, [])
    for first, last in journal.progress(list(pairwise(cuts)), len(gains), name):
        states, gain = path(states, betas[first : last + 1], stream(seed, name, int(first)))
        gains.append(gain.cpu())
        journal.record(name, states, gains)
    return Annealed(states, torch.stack(gains), betas[cuts])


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
