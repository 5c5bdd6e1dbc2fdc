"""Sums over every state of a small layer."""

from dataclasses import replace
from itertools import accumulate
from operator import mul

import torch
from torch import Tensor

from gencomp.common.chunks import chunks
from gencomp.common.memory import require_memory
from gencomp.gibbs.gradients import Phase
from gencomp.gibbs.machine import Machine
from gencomp.gibbs.units import Units, units_of

CELLS_AT_ONCE = 2**17  # fits in cache


def _oriented(machine: Machine) -> Machine:
    """A machine with the same Z, whose visible layer is small and whose hidden one sums out."""
    if machine.hidden_links is None:
        fewer_hidden = machine.hidden.n_states < machine.visible.n_states
        return machine.transposed() if machine.is_restricted and fewer_hidden else machine
    if machine.visible_links is None:
        return machine.transposed()
    weights, biases = machine.weights, torch.cat(machine.biases)
    links = torch.cat(
        [
            torch.cat([machine.visible_links, weights], 1),
            torch.cat([weights.T, machine.hidden_links], 1),
        ]
    )
    never_on = biases.new_full((1,), -1000)
    no_weights, sizes = (
        biases.new_zeros(len(biases), 1),
        machine.visible.sizes + machine.hidden.sizes,
    )
    return Machine(no_weights, biases, never_on, visible_links=links, visible_sizes=sizes)


def _largest_first(machine: Machine) -> Machine:
    """The same machine with its visible variables in order of falling size."""
    layer, links = machine.visible, machine.visible_links
    unit_sizes = layer.per_unit(layer.indices(machine.weights.device).sizes)
    order = unit_sizes.argsort(descending=True, stable=True)
    return replace(
        machine,
        weights=machine.weights[order],
        visible_bias=machine.visible_bias[order],
        visible_links=None if links is None else links[order][:, order],
        visible_sizes=tuple(sorted(layer.sizes, reverse=True)),
    )


def enumeration_cost(machine: Machine) -> int:
    oriented = _oriented(machine)
    listed, summed = oriented.weights.shape
    return oriented.visible.n_states * (summed if machine.is_restricted else summed + listed)


def numbered_states(layer: Units, numbers: Tensor) -> Tensor:
    """The states whose codes are the digits of `numbers`, a column, with the lowest first."""
    place_values = torch.tensor([1, *accumulate(layer.sizes, mul)])[:-1]
    return layer.states(numbers // place_values % layer.indices(numbers.device).sizes)


def all_states(layer: Units) -> Tensor:
    return numbered_states(layer, torch.arange(layer.n_states)[:, None])


def exact_log_partition(machine: Machine) -> float:
    """Z = Σ_v exp(a·v + ½ v·U·v) Σ_h exp((b + v·W)·h), where the inner sum factorises.

    The states of the first few variables, the low ones, form a block that fits in cache. It is
    combined with each state of the rest in turn.
    """
    machine = _largest_first(_oriented(machine)).double()
    weights, bias, other_bias, *_ = machine
    links, sizes = machine.visible_links, machine.visible.sizes
    links = weights.new_zeros(len(weights), len(weights)) if links is None else links
    most_states = 2 * (CELLS_AT_ONCE // max(weights.shape))
    cut = max(1, sum(n_states <= most_states for n_states in accumulate(sizes, mul)))
    low, high_layer = all_states(units_of(sizes[:cut])).to(weights), units_of(sizes[cut:])
    n_low = low.shape[1]
    low_field = low @ weights[:n_low] + other_bias
    low_terms = (low * (bias[:n_low] + low @ links[:n_low, :n_low] / 2)).sum(dim=1)

    def log_sums(numbers: Tensor) -> Tensor:
        high = numbered_states(high_layer, numbers).to(weights)
        terms = (high * (bias[n_low:] + high @ links[n_low:, n_low:] / 2)).sum(dim=1)
        for term, state in zip(terms, high, strict=True):
            block = machine.hidden.bulk_log_normaliser(low_field + state @ weights[n_low:])
            block += low_terms
            if machine.visible_links is not None:
                block += low @ (state @ links[n_low:, :n_low])
            term += block.logsumexp(dim=0)
        return terms

    parts = chunks(torch.arange(high_layer.n_states)[:, None], high_layer.n_units)
    return float(torch.cat([log_sums(numbers) for numbers in parts]).logsumexp(dim=0))


class ExactPhase:
    """The model's side of the likelihood gradient, as a sum over every state of one layer."""

    def __init__(self, machine: Machine) -> None:
        assert machine.visible_links is None
        fewer_hidden = machine.hidden.n_states < machine.visible.n_states
        self.lists_hidden = fewer_hidden or not machine.is_restricted
        layer = machine.hidden if self.lists_hidden else machine.visible
        n_cells = layer.n_states * sum(machine.weights.shape)
        require_memory(32 * n_cells, "The exact gradient", machine.weights.device)
        self.states = all_states(layer).to(machine.weights)

    def __call__(self, machine: Machine) -> Phase:
        listed = machine.transposed() if self.lists_hidden else machine
        field = listed.hidden_field(self.states)
        shares = (listed.visible_term(self.states) + listed.hidden.log_normaliser(field)).softmax(0)
        means = listed.hidden.means(field, out=field)
        if not self.lists_hidden:
            return Phase(self.states, means, shares)
        states = means if machine.is_restricted else torch.cat([means, self.states], dim=1)
        return Phase(states, self.states, shares, are_binary=False)
