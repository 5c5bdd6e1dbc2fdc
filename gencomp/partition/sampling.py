"""Samples from annealed chains. Plain Gibbs chains would stay in their first mode."""

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks
from gencomp.common.draws import draw_seed, resampled
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.machine import Machine
from gencomp.partition.annealing import Tempering, anneal, linear_schedule
from gencomp.partition.route import KNOTS, Route
from gencomp.partition.weights import evened_shares

POOL_UNITS = 2**21  # chains · units


def mixed_samples(
    machine: Machine, route: Route, n: int, steps: int, generator: torch.Generator
) -> Tensor:
    """Anneal a pool of chains, draw from it by weight, and let repeated draws drift apart."""
    path = Tempering(machine, route)
    n_units = sum(machine.weights.shape)
    size = max(256, min(4 * n, POOL_UNITS // n_units))
    start, betas = path.start(size, generator), linear_schedule(steps)
    pool = anneal(path, start, betas, draw_seed(generator), segments=KNOTS)
    shares = evened_shares(pool.log_weights, min(n, size / 4))
    chosen = resampled(shares, n, generator)
    sampler = make_sampler(machine)

    def spread_out(part: Tensor) -> Tensor:
        swept = sampler.run(pool.states[part[:, 0]], generator, steps // 10)
        return machine.visible_of(swept.states).cpu()

    return by_chunks(spread_out, chosen[:, None], n_units)
