"""Give each mode of a trained machine the share that it has in the data.

As the learning rate falls, persistent chains stop moving between modes. Nothing then holds the
modes' masses in place: they drift apart by several nats, and the likelihood loses as much.
Annealing sees those masses, and a small change of the biases puts them right.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from gencomp.common.chunks import by_chunks
from gencomp.common.draws import draw_seed
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Machine
from gencomp.partition.annealing import anneal, linear_schedule
from gencomp.partition.bounds import LIKELIEST, SAME_OPTIMUM, best_distinct, mean_field
from gencomp.partition.paths import Tempering
from gencomp.partition.route import KNOTS, balanced_route, drawn_from

CHAINS = 1024  # each way
DIRECTIONS = 48  # principal ones of the units' states; modes differ along these
RIDGE = 30.0
PEAKS_AT_ONCE, PEAK_ROUNDS = 128, 4
LEAST_PEAK_SHARE = 0.005  # any peak may hold this much
NEAR_A_PEAK = -15.0  # no row with a lower log-probability leads to a peak that matters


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
    fineness = (KNOTS // 2, CHAINS // 2) if steps < 700 else (KNOTS, CHAINS)
    route = balanced_route(machine, machine.visible_of(settled), generator, *fineness)
    path = Tempering(machine, route)
    betas, starts = linear_schedule(steps), settled[:CHAINS]
    reverse = anneal(path, starts, betas[::-1], draw_seed(generator), segments=len(route))
    forward = anneal(
        path, path.start(CHAINS, generator), betas, draw_seed(generator), segments=len(route)
    )

    states = torch.cat([forward.states, settled])
    visible = machine.visible_of(states)
    hidden = machine.hidden_field(visible, machine.hidden_of(states)).sigmoid()
    units = torch.cat([visible, hidden], dim=1).cpu()
    units -= (centre := units[CHAINS:].mean(dim=0))
    directions = _principal_directions(units, generator)  # with any mode that the data lacks
    offsets = torch.cat([forward.log_weights, -reverse.log_weights])
    slopes, evidence = _logistic_fit((units[: 2 * CHAINS] @ directions).double(), offsets)
    kept = 1 - len(slopes) / max(evidence, 1e-9)  # James and Stein's shrinkage
    if is_unbalanced := kept >= 0.4:
        machine = _shifted(machine, directions @ (kept * slopes).float())
        offsets += (units[: 2 * CHAINS] + centre) @ directions @ (kept * slopes).float()
    typical_log_z = float(path.base_log_partition()) + float(offsets[CHAINS:].median())
    for _ in range(PEAK_ROUNDS):
        if (change := _lowering(machine, rows, machine.visible_of(settled), typical_log_z)) is None:
            break
        machine, is_unbalanced = _shifted(machine, change[0]), True
        typical_log_z += change[1]
    return machine if is_unbalanced else None


def _shifted(machine: Machine, change: Tensor) -> Machine:
    biases = torch.cat(machine.biases) + change.to(machine.weights)
    return machine.with_biases(biases.split(list(machine.weights.shape)))


def _units(machine: Machine, visible: Tensor) -> Tensor:
    return torch.cat([visible.float(), machine.mean_field(visible).sigmoid()], dim=1)


def _lowering(
    machine: Machine, rows: Tensor, typical: Tensor, log_z: float
) -> tuple[Tensor, float] | None:
    """A change of the biases that lowers narrow peaks to their rows' share, and that of `log_z`.

    No chain climbs the peak of a few rare rows, so training raises it without end, and forward runs
    never see it. Its mean-field bound does. `log_z` is that of the modes of most rows.
    """
    scores = -by_chunks(machine.free_energy, rows, len(machine.hidden_bias))
    if scores.max() - log_z < NEAR_A_PEAK:
        return None
    likeliest = rows[scores.argsort(descending=True, stable=True)[: 16 * LIKELIEST]]
    likeliest = likeliest.to(torch.uint8).unique(dim=0)
    likeliest = likeliest[machine.free_energy(likeliest).argsort(stable=True)[:LIKELIEST]]
    peaks = best_distinct(mean_field(machine, likeliest), PEAKS_AT_ONCE)
    excesses = peaks.bounds - log_z
    if excesses.max() < math.log(LEAST_PEAK_SHARE) + 1:
        return None
    climbed = mean_field(machine, typical[:LIKELIEST]).visible
    is_there = torch.cdist(peaks.visible, climbed, p=torch.inf) <= SAME_OPTIMUM
    excesses -= (is_there.double().mean(dim=1) + LEAST_PEAK_SHARE).log()
    if not (is_high := excesses > 2).any():
        return None
    units = _units(machine, typical).double()
    apart = _units(machine, peaks.visible[is_high]).double() - units.mean(dim=0)
    # The change that costs the other rows least, were the units independent.
    scaled = apart / (units.var(dim=0) + 0.02)
    gram = scaled @ apart.T
    gram.diagonal().mul_(1.02)
    change = -torch.linalg.solve(gram, excesses[is_high]) @ scaled
    return change, float((units @ change).median())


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
