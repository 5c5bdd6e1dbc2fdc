"""Gibbs sweeps of the hidden units alone, with the visible ones summed out.

A hidden unit with strong weights holds its visible units in place, and they hold it. With those
summed out, it flips as readily as its marginal probability allows.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.common.draws import bernoulli, draw_seed, generator_on, uniform_like
from gencomp.gibbs.machine import Machine

LOG2_E = 1 / math.log(2)
CLAMPED = 1e6  # a field that no weight can overturn
LARGEST_EXPONENT = 100  # to base 2, of any product that a lane of the compiled sweep holds


def _is_compiled(machine: Machine) -> bool:
    return machine.weights.is_cpu and machine.visible.is_binary


def is_collapsible(machine: Machine) -> bool:
    """Whether such sweeps are worth trying. Plain torch takes a call for each hidden unit."""
    is_quick = _is_compiled(machine) or len(machine.hidden_bias) <= 24
    return is_quick and machine.visible_links is None


def sweep_cost(machine: Machine) -> float:
    """Of a collapsed sweep, in ordinary ones."""
    n_visible, n_hidden = machine.weights.shape
    flip = 32 + n_visible / 16 if _is_compiled(machine) else 256 + 2 * n_visible
    return n_hidden * flip / machine.sweep_work


class Collapsed:
    """Sweeps of exp(base·h)^(1-β) · p*(h)^β, for a machine without visible links.

    p*(h) sums exp(-E(v, h)) over all visible states, or over those that agree with a chain's row of
    `given` wherever it is not NaN.
    """

    def __init__(self, machine: Machine, given: Tensor | None = None) -> None:
        assert machine.visible_links is None
        self.machine, self.given = machine, given

    def log_marginal(self, hidden: Tensor) -> Tensor:
        """log p*(h), in float64."""
        machine, hidden = self.machine.double(), hidden.double()
        field = torch.addmm(machine.visible_bias, hidden, machine.weights.T)
        drive = machine.hidden_bias
        if machine.hidden_links is not None:
            drive = drive + hidden @ machine.hidden_links / 2
        return machine.visible.log_normaliser(field, self.given) + (hidden * drive).sum(dim=1)

    def visible_field(self, hidden: Tensor) -> Tensor:
        field = self.machine.transposed().hidden_field(hidden)
        if self.given is None:
            return field
        return field.where(self.given.isnan(), CLAMPED * (2 * self.given - 1))

    def hidden_of(self, states: Tensor, generator: torch.Generator) -> Tensor:
        """Of ordinary chains, which hold them only if they are linked."""
        hidden = self.machine.hidden_of(states)
        if hidden is None:
            return bernoulli(self.machine.hidden_field(states).sigmoid_(), generator)
        return hidden

    def states(self, hidden: Tensor, generator: torch.Generator) -> Tensor:
        """The states of ordinary chains, with the visible units drawn."""
        layer = self.machine.visible
        visible = layer.draw(layer.means(self.visible_field(hidden)), generator)
        return visible if self.machine.is_restricted else torch.cat([visible, hidden], dim=1)

    def sweep(self, hidden: Tensor, generator: torch.Generator, sweeps: int = 1) -> Tensor:
        return self._run(hidden, torch.zeros_like(hidden), [1.0] * (sweeps + 1), generator)[0]

    def anneal(
        self, hidden: Tensor, base: Tensor, betas: Sequence[float], generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Step to each of `betas[1:]` and sweep there. Return the states and their log weights."""
        base = base.expand_as(hidden)
        lead = self.log_marginal(hidden) - (hidden * base.double()).sum(dim=1)
        hidden, gains = self._run(hidden, base, betas, generator)
        return hidden, gains + (betas[-1] - betas[0]) * lead

    def _run(
        self, hidden: Tensor, base: Tensor, betas: Sequence[float], generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """The gains are Σ Δβ · (how far log p*(h) - base·h has moved since the start)."""
        run = self._compiled if _is_compiled(self.machine) else self._in_torch
        return run(hidden, base, betas, generator)

    def _in_torch(
        self, hidden: Tensor, base: Tensor, betas: Sequence[float], generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        hidden, generator = hidden.clone(), generator_on(hidden.device, generator)
        machine, links = self.machine, self.machine.hidden_links
        field = machine.transposed().hidden_field(hidden)
        summed = machine.visible.log_normaliser(field, self.given)
        gains, moved = torch.zeros_like(summed), torch.zeros_like(summed)
        for before, beta in pairwise(betas):
            gains += (beta - before) * moved
            thresholds = uniform_like(hidden, generator).logit_()
            for unit, weights in enumerate(machine.weights.T):
                sign = 1 - 2 * hidden[:, unit]
                flipped = machine.visible.log_normaliser(field.addr(sign, weights), self.given)
                drive = machine.hidden_bias[unit] + (0 if links is None else hidden @ links[unit])
                change = flipped - summed + sign * (drive - base[:, unit])
                flips = thresholds[:, unit] < beta * change + sign * base[:, unit]
                hidden[:, unit] += sign * flips
                field.addr_(sign * flips, weights)
                summed, moved = flipped.where(flips, summed), moved + change * flips
        return hidden, gains

    def _compiled(
        self, hidden: Tensor, base: Tensor, betas: Sequence[float], generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        from gencomp.gibbs.cpu.collapsed import LANES, Tables, Walkers, sweep_collapsed
        from gencomp.simd.jit import use_torch_threads

        def in_bits(values: Tensor, padding: int = 0) -> Any:
            return pad(LOG2_E * values, (0, padding)).contiguous().numpy()

        machine, links = self.machine, self.machine.hidden_links
        padding, drive = -len(machine.weights) % LANES, machine.hidden_bias.expand_as(hidden)
        weights = torch.from_numpy(in_bits(machine.weights.T, padding))
        tables = Tables(
            weights.numpy(),
            weights.exp2().numpy(),
            weights.sum(dim=1).numpy(),
            in_bits(weights[:0] if links is None else links),
            LANES * int(LARGEST_EXPONENT / max(0.1, float(weights.abs().max()))),
        )
        walkers = Walkers(
            hidden.numpy().copy(),
            in_bits(self.visible_field(hidden), padding),
            in_bits(drive if links is None else drive + hidden @ links),
            in_bits(base),
            np.zeros(len(hidden)),
        )
        use_torch_threads()
        sweep_collapsed(tables, walkers, np.asarray(betas, np.float64), draw_seed(generator))
        return torch.from_numpy(walkers.hidden), torch.from_numpy(walkers.gains) / LOG2_E
