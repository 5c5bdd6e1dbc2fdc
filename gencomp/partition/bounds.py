"""Lower bounds on log Z, and a search for modes that annealing missed."""

from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks, chunks, spread
from gencomp.gibbs.machine import Machine
from gencomp.partition.weights import log_mean_exp

MEAN_FIELD_ITERATIONS = 40
MEAN_FIELD_WORK = 2**30  # starts · weights: 1,500 rows at the paper's size
LIKELIEST = 256
OPTIMA_KEPT = 16
SAME_OPTIMUM = 0.25  # the largest difference in any unit's mean


class MeanField(NamedTuple):
    """The factorised distribution that each start settles into."""

    visible: Tensor  # (starts, visible), means
    bounds: Tensor  # (starts,), float64


class Modes(NamedTuple):
    visible: Tensor  # (modes, visible), means
    log_masses: Tensor  # (modes,)


def mean_field(machine: Machine, starts: Tensor) -> MeanField:
    """log Z ≥ H(q) - E_q[E(v, h)] for any factorised q. Ascend it, a layer at a time."""
    visible, transposed = starts.to(machine.weights), machine.transposed()
    hidden_field = machine.mean_field(visible)
    for _ in range(MEAN_FIELD_ITERATIONS):
        hidden, before = hidden_field.sigmoid_(), visible
        field = transposed.mean_field(hidden, visible, passes=1)
        visible = machine.visible.means(field)
        hidden_field = machine.mean_field(visible, hidden, passes=1)
        if (visible - before).abs().max() < 1e-3:
            break
    field = field.double()
    energies = machine.double().free_energy(machine.visible.means(field), hidden_field.double())
    return MeanField(visible, machine.visible.entropy(field) - energies)


def evidence_against(machine: Machine, states: Tensor) -> float:
    """A lower bound on log Z from these visible states, and from the modes that they lead to."""
    listed = (-machine.double().free_energy(states.unique(dim=0))).logsumexp(dim=0)
    return float(max(listed, mean_field(machine, states).bounds.max()))


def mass_around(machine: Machine, means: Tensor, generator: torch.Generator) -> float:
    """log Σ exp(-F(v)) near a mean-field optimum, by importance sampling from it.

    The median of several estimates stays with this mode even if a rare draw lands in another.
    """
    means = means.clamp(1e-6, 1 - 1e-6)
    states = machine.visible.draw(means.expand(9 * 32, -1), generator)
    log_proposal = machine.visible.log_prob(states, means)
    return float(log_mean_exp((-machine.free_energy(states) - log_proposal).view(9, -1)).median())


class Bounds:
    """What rows, chains, other starts and the constant states show about log Z."""

    def __init__(self, machine: Machine, state_sets: list[Tensor], other_starts: Tensor) -> None:
        self.machine = machine
        layer, n_hidden = machine.visible, len(machine.hidden_bias)
        off_and_on = torch.tensor([[0.0], [1.0]]).to(machine.weights)
        first_and_last = layer.states(off_and_on * (off_and_on.new_tensor(layer.sizes) - 1))
        # A hidden unit may hold a narrow mode of its own, and the strongest are the likeliest to.
        strongest = machine.weights.norm(dim=0).argsort(descending=True, stable=True)[:LIKELIEST]
        starts = [
            layer.means(machine.visible_bias + machine.weights.T[strongest]),
            spread(other_starts, LIKELIEST),
            first_and_last,
            layer.means(machine.transposed().mean_field(off_and_on.expand(2, n_hidden))),
        ]
        n_starts = max(LIKELIEST, MEAN_FIELD_WORK // machine.weights.numel())
        self.likeliest, tops = [], []
        for states in state_sets:
            if not machine.is_restricted:  # each score is then a mean-field ascent
                states = spread(states, 4 * n_starts)
            scores = -by_chunks(machine.free_energy, states, n_hidden)
            self.likeliest.append(states[scores.argsort(stable=True)[-LIKELIEST:]].float())
            starts += [self.likeliest[-1], spread(states, n_starts)]
            tops.append(float(scores.max()))
        self.best_row = max(tops, default=None)
        # One ascent for all costs less than one for each set, where the sets are small.
        everything = torch.cat([states.to(machine.weights) for states in starts])
        found = [best_distinct(mean_field(machine, part)) for part in chunks(everything, n_hidden)]
        self.optima = best_distinct(MeanField(*map(torch.cat, zip(*found, strict=True))))

    def given(
        self, end_states: Tensor, generator: torch.Generator
    ) -> tuple[dict[str, float], Modes | None]:
        """The bounds once annealing has run, and the modes that it missed."""
        end_states = spread(end_states, 2048)
        reached = mean_field(self.machine, end_states)
        peaks = self.machine.visible.likeliest(torch.cat([reached.visible, self.optima.visible]))
        seen = [*self.likeliest, end_states, peaks]
        # Z ≥ Σ exp(-F(v)) over any distinct states.
        energies = self.machine.double().free_energy(torch.cat(seen).unique(dim=0))
        bounds = {
            "mean field": float(max(self.optima.bounds.max(), reached.bounds.max())),
            "best states": float((-energies).logsumexp(dim=0)),
        }
        distances = torch.cdist(self.optima.visible, reached.visible, p=torch.inf)
        missed = self.optima.visible[distances.amin(dim=1) > SAME_OPTIMUM]
        masses = [mass_around(self.machine, means, generator) for means in missed]
        return bounds, Modes(missed, torch.tensor(masses).double()) if masses else None


def best_distinct(found: MeanField, most: int = OPTIMA_KEPT) -> MeanField:
    kept: list[int] = []
    left = found.bounds.argsort(descending=True, stable=True)
    while len(left) and len(kept) < most:
        kept.append(int(left[0]))
        left = left[(found.visible[left] - found.visible[left[0]]).abs().amax(dim=1) > SAME_OPTIMUM]
    return MeanField(found.visible[kept], found.bounds[kept])
