"""Samples from annealed chains. Plain Gibbs chains would stay in their first mode."""

import math

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks
from gencomp.common.draws import draw_seed, resampled
from gencomp.gibbs.collapsed import is_collapsible
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Machine
from gencomp.partition.annealing import anneal
from gencomp.partition.listing import Listing
from gencomp.partition.paths import CollapsedTempering, Path, Tempering
from gencomp.partition.queries import MOST_WORK_ON_STATES, RAISE, Answers, are_cheap
from gencomp.partition.result import LEAST_ESS, LogPartition
from gencomp.partition.route import Route
from gencomp.partition.weights import evened_shares, summarise
from gencomp.rows.batch import Batch

POOL_UNITS = 2**21  # chains · units
MOST_MISSED = 1.0  # nats of Z that the pool may lack


def listed_samples(
    machine: Machine, n: int, effort: float, generator: torch.Generator
) -> Tensor | None:
    """Exact ones, if the machine is small enough."""
    blank = machine.weights.new_zeros(1, len(machine.visible.sizes), dtype=torch.uint8)
    listing = Listing(machine, Batch(blank, blank.bool()))
    if not are_cheap(listing, effort):
        return None
    width = len(machine.weights) // 8
    return by_chunks(lambda part: listing.draws(len(part), generator)[0], torch.empty(n, 0), width)


def annealed_samples(
    machine: Machine,
    route: Route,
    n: int,
    steps: int,
    generator: torch.Generator,
    log_z: LogPartition | None = None,
) -> Answers:
    """Anneal a pool of chains, draw from it by weight, and let repeated draws drift apart.

    A pool with uneven weights, or with less mass than `log_z`, is tried again as work allows.
    """
    n_units = sum(machine.weights.shape)
    size = max(256, min(4 * n, POOL_UNITS // n_units))
    paths: list[Path] = [Tempering(machine, route)]
    if is_collapsible(machine):
        paths.append(CollapsedTempering(machine, route[0]))
    pools, least_log_z = [], log_z.value if log_z else -math.inf
    for turn in range(4):
        path, sweeps = paths[turn % len(paths)], steps * RAISE ** (turn // len(paths))
        if turn and size * sweeps * machine.sweep_work > MOST_WORK_ON_STATES / 2:
            break
        betas = path.first_schedule(path.affordable(sweeps))
        pool = anneal(path, path.start(size, generator), betas, draw_seed(generator))
        found, _, ess = summarise(pool.log_weights + float(path.base_log_partition()))
        pools.append((found, ess, pool))
        least_log_z = max(least_log_z, found)
        found, ess, pool = max(pools, key=lambda own: (own[0] > least_log_z - MOST_MISSED, own[1]))
        if not (failure := _failure(least_log_z - found, ess)):
            break
    shares = evened_shares(pool.log_weights, min(n, size * LEAST_ESS))
    chosen, sampler = resampled(shares, n, generator), make_sampler(machine)

    def spread_out(part: Tensor) -> Tensor:
        swept = sampler.run(pool.states[part[:, 0]], generator, steps // 10)
        return machine.visible_of(swept.states).cpu()

    return Answers(by_chunks(spread_out, chosen[:, None], n_units), failure)


def _failure(missed: float, ess: float) -> str | None:
    if missed > MOST_MISSED:
        return f"their chains miss modes that hold {-math.expm1(-missed):.0%} of the mass"
    if ess < LEAST_ESS / 2:
        return f"the effective size of their pool is {ess:.1%}; raise the effort"
    return None
