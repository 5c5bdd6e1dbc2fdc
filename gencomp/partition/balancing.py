"""Give each mode of a trained machine the share that it has in the data.

As the learning rate falls, persistent chains stop moving between modes. Nothing then holds the
modes' masses in place: they drift apart by several nats, and the likelihood loses as much.
Annealing sees those masses, and a small change of the biases puts them right.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.common.draws import draw_seed
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Machine
from gencomp.partition.annealing import Tempering, anneal, linear_schedule
from gencomp.partition.route import KNOTS, balanced_route, drawn_from

CHAINS = 1024  # each way
DIRECTIONS = 48  # principal ones of the units' states; modes differ along these
RIDGE = 30.0


def rebalanced(
    machine: Machine,
    rows: Tensor,
    generator: torch.Generator,
    weights: Tensor | None = None,
    steps: int = 1000,
) -> Machine | None:
    """One correction, or None if the imbalance is within the noise of its estimate.

    By Crooks's theorem, the log-odds that an annealing run went backwards from a data row v, not
    forwards from the base, are its log weight + log p_data(v) - log p*(v) + a constant. So a
    logistic regression with the log weight as offset finds what the biases lack.

    `rows` are visible states, each of which counts by its entry of `weights`.
    """
    sampler, drawn = make_sampler(machine), drawn_from(rows, 4 * CHAINS, generator, weights)
    settled = sampler.run(machine.states_for(drawn, generator), generator, 20).states
    path = Tempering(machine, balanced_route(machine, machine.visible_of(settled), generator))
    betas, starts = linear_schedule(steps), settled[:CHAINS]
    reverse = anneal(path, starts, betas[::-1], draw_seed(generator), segments=KNOTS)
    forward = anneal(
        path, path.start(CHAINS, generator), betas, draw_seed(generator), segments=KNOTS
    )

    states = torch.cat([forward.states, settled])
    visible = machine.visible_of(states)
    hidden = machine.hidden_field(visible, machine.hidden_of(states)).sigmoid()
    units = torch.cat([visible, hidden], dim=1).cpu()
    units -= units[CHAINS:].mean(dim=0)
    directions = _principal_directions(units, generator)  # with any mode that the data lacks
    offsets = torch.cat([forward.log_weights, -reverse.log_weights])
    slopes, evidence = _logistic_fit((units[: 2 * CHAINS] @ directions).double(), offsets)
    kept = 1 - len(slopes) / max(evidence, 1e-9)  # James and Stein's shrinkage
    if kept < 0.4:
        return None
    change = (directions @ (kept * slopes).float()).to(machine.weights)
    biases = torch.cat(machine.biases) + change
    return machine.with_biases(biases.split(list(machine.weights.shape)))


def _principal_directions(centred: Tensor, generator: torch.Generator) -> Tensor:
    basis = torch.randn(centred.shape[1], min(DIRECTIONS, centred.shape[1]), generator=generator)
    for _ in range(4):
        basis = torch.linalg.qr(centred.T @ (centred @ basis)).Q
    return basis


def _logistic_fit(features: Tensor, offsets: Tensor) -> tuple[Tensor, float]:
    """Slopes that separate the second half of the rows from the first, and their Wald statistic."""
    x, offsets = pad(features, (1, 0), value=1.0), offsets - offsets.median()
    labels = (torch.arange(len(x)) >= len(x) // 2).double()
    penalty = pad(torch.full((features.shape[1],), RIDGE), (1, 0)).double().diag()
    coefficients = torch.zeros(x.shape[1], dtype=torch.float64)
    for _ in range(200):
        p = (x @ coefficients + offsets).sigmoid()
        # The added curvature damps Newton's steps, which overshoot where p is near 0 or 1.
        curvature = (x.T * (p * (1 - p) + 0.02)) @ x + penalty
        coefficients += torch.linalg.solve(curvature, x.T @ (labels - p) - penalty @ coefficients)
    slopes = coefficients[1:]
    return slopes, float(slopes @ curvature[1:, 1:] @ slopes)
