"""Biases for each temperature that keep a machine's modes in proportion while it melts.

On the straight path from base to model, a mode's share changes with β by its entropy: by tens of
nats between kinds of image. Chains stop moving between modes well before β = 1, so they arrive in
the wrong ones, and their weights look even all the same. The biases are free along the way. A
mode's log mass changes at the rate of its mean of d(-E)/dβ = v·W·h + a'·v + b'·h, so we choose a'
and b' by regression to make that rate the same for all chains. This also lowers the variance of
the weights. It is the moment-averaging path of Grosse et al. (2013), traced without mixing.
"""

import torch
from torch import Tensor

from gencomp.common.chunks import spread
from gencomp.common.draws import resampled
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Base, Machine

KNOTS = 20
CHAINS = 1024
SWEEPS_A_KNOT = 10
RIDGE = 50.0

Route = list[Base]  # at β = 0, 1 / n, ..., (n - 1) / n; the machine's biases follow


def difficulty(machine: Machine) -> float:
    """From 0.1 to 1: the share of the usual annealing that a machine with few weak weights needs.

    The variance of a run's log weights grows with that of the energy, and so with Σ W².
    """
    squares = sum(float(tensor.square().sum()) for tensor in machine if tensor.ndim == 2)
    return round(min(1.0, max(0.1, squares / 1000)), 1)


def uniform_base(machine: Machine) -> Base:
    return Base(*map(torch.zeros_like, machine.biases))


def rate_base(machine: Machine, states: Tensor, kind: str = "matched") -> Base:
    """The states' rates for both layers, for the visible one (`data`) or for none (`uniform`)."""
    visible = machine.visible.biases(machine.visible.rates(states)).to(machine.weights)
    hidden = machine.mean_field(spread(states, 2048)).sigmoid().mean(dim=0).logit(eps=1e-3)
    return Base(visible * (kind != "uniform"), hidden * (kind not in ("uniform", "data")))


def balanced_route(
    machine: Machine,
    states: Tensor,
    generator: torch.Generator,
    knots: int | None = None,
    chains: int | None = None,
) -> Route:
    """Melt chains that start from visible `states`, fitting the biases' direction at each knot."""
    share = difficulty(machine)
    knots = knots or next(n for n in (2, 4, 10, KNOTS) if n >= share * KNOTS)
    chains, sizes = chains or max(256, round(share * CHAINS)), list(machine.weights.shape)
    goal, biases = torch.cat(rate_base(machine, states)), torch.cat(machine.biases)
    states, route = machine.states_for(drawn_from(states, chains, generator), generator), []
    unbiased = machine.with_biases(torch.zeros_like(biases).split(sizes))
    for knot in range(knots, 0, -1):
        beta = knot / knots
        tempered = machine.with_biases(biases.split(sizes), beta)
        swept = make_sampler(tempered).run(states, generator, SWEEPS_A_KNOT)
        states = swept.states
        visible, hidden = machine.visible_of(states), swept.hidden_field.sigmoid()
        coupling = -unbiased.energy(visible, hidden).float()
        units = torch.cat([visible, hidden], dim=1)
        straight = (biases - goal) / beta
        biases = biases - (straight - _ridge(units, coupling + units @ straight)) / knots
        route.append(Base(*biases.split(sizes)))
    return route[::-1]


def drawn_from(
    states: Tensor, n: int, generator: torch.Generator, weights: Tensor | None = None
) -> Tensor:
    """`n` of the states: by their weights, or else with none repeated before all are used."""
    if weights is not None:
        return states[resampled(weights / weights.double().sum(), n, generator)].float()
    return states[
        torch.randperm(max(n, len(states)), generator=generator)[:n] % len(states)
    ].float()


def _ridge(features: Tensor, target: Tensor) -> Tensor:
    x, y = features - features.mean(dim=0), (target - target.mean())[:, None]
    wide = x.shape[1] > len(x)
    gram = x @ x.T if wide else x.T @ x
    gram.diagonal().add_(RIDGE)
    solved = torch.cholesky_solve(y if wide else x.T @ y, torch.linalg.cholesky(gram))[:, 0]
    return solved @ x if wide else solved
