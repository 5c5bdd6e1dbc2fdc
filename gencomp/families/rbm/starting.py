"""The weights and chains that training starts from."""

from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import softplus

from gencomp.common.chunks import spread
from gencomp.common.memory import require_memory
from gencomp.families.rbm.distribution import RestrictedMachine
from gencomp.families.rbm.options import RBMOptions
from gencomp.gibbs.devices import make_sampler
from gencomp.rows.batch import Batch

COPY_WEIGHT = 4.0  # between a unit that is on half the time and its copy
MOST_CANDIDATES = 4096  # visible units, whose correlations are held at once
ROWS_FOR_CORRELATIONS = 2048

AnyMachine = TypeVar("AnyMachine", bound=RestrictedMachine)


def started(
    distribution: AnyMachine, rows: Batch, options: RBMOptions, generator: torch.Generator
) -> AnyMachine:
    """Close to independent variables at the rows' own rates, with chains that are burnt in."""
    n_units = options.n_chains * sum(distribution.weights.shape)
    require_memory(32 * n_units, f"{options.n_chains:,} chains")
    distribution.training_rows, layer = rows, distribution.layer
    rates = distribution.visible_rates.copy_(layer.rates(rows))
    distribution.weights.normal_(std=options.weight_scale, generator=generator)
    distribution.visible_bias.copy_(layer.biases(rates))
    distribution.hidden_bias.fill_(options.hidden_bias)
    distribution.hidden_rates.copy_(distribution.hidden_bias.sigmoid())
    if n_copies := min(round(options.copies * options.n_hidden), layer.n_units, MOST_CANDIDATES):
        some = layer.expanded(spread(rows, ROWS_FOR_CORRELATIONS)).filled(rates).float()
        _copy(distribution, _most_telling(some, rates, n_copies))
    machine = distribution.machine
    states = machine.states_for(
        layer.draw(rates.expand(options.n_chains, -1), generator), generator
    )
    distribution.chains = make_sampler(machine).run(states, generator, options.burn_in).states
    return distribution


def _most_telling(states: Tensor, rates: Tensor, n: int) -> Tensor:
    """`n` visible units, each of which tells most about the rest beyond the earlier ones."""
    entropies = torch.special.entr(rates) + torch.special.entr(1 - rates)
    candidates = entropies.argsort(descending=True, stable=True)[:MOST_CANDIDATES]
    if n == len(candidates):
        return candidates
    shared = states[:, candidates].T.corrcoef().nan_to_num_().square_()
    gains, novelty, chosen = shared @ entropies[candidates], torch.ones(len(shared)), []
    for _ in range(n):
        chosen.append(best := int((gains * novelty).where(novelty >= 0, -1).argmax()))
        novelty = novelty.minimum((1 - shared[best]).relu())
        novelty[best] = -1
    return candidates[chosen]


def _copy(distribution: RestrictedMachine, units: Tensor) -> None:
    """Make the first hidden units follow the rarer state of these visible ones.

    A copy's other weights then act as links between visible units, and get a gradient at once.
    From random weights alone, a machine seldom learns that two values exclude each other.
    """
    rates, copies = distribution.visible_rates[units], torch.arange(len(units))
    rarity, is_flipped = rates.logit().abs(), rates > 0.5
    size = COPY_WEIGHT + rarity
    weights, bias = size.where(~is_flipped, -size), size * is_flipped - COPY_WEIGHT / 2 - rarity
    distribution.weights[:, copies] *= 0.1
    distribution.weights[units, copies] = weights
    distribution.hidden_bias[copies] = bias
    distribution.hidden_rates[copies] = bias.sigmoid().lerp((bias + weights).sigmoid(), rates)
    distribution.visible_bias[units] -= softplus(bias + weights) - softplus(bias)
