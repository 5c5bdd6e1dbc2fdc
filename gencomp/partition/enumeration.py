"""Sums over every state of a small layer."""

import torch
from torch import Tensor

from gencomp.gibbs.machine import Machine

CELLS_AT_ONCE = 2**17  # fits in cache


def _oriented(machine: Machine) -> Machine:
    """A machine with the same Z, whose visible layer is small and whose hidden one sums out."""
    if machine.hidden_links is None:
        n_visible, n_hidden = machine.weights.shape
        return machine.transposed() if machine.is_restricted and n_hidden < n_visible else machine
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
    return Machine(biases.new_zeros(len(biases), 1), biases, never_on, visible_links=links)


def enumeration_cost(machine: Machine) -> int:
    listed, summed = _oriented(machine).weights.shape
    return int(2**listed * (summed if machine.is_restricted else summed + listed))


def all_states(n: int) -> Tensor:
    """(2**n, n): every binary vector."""
    return (torch.arange(2**n)[:, None] >> torch.arange(n) & 1).float()


def exact_log_partition(machine: Machine) -> float:
    """Z = Σ_v exp(a·v + ½ v·U·v) Π_j (1 + exp(b_j + v·W_j))."""
    machine = _oriented(machine).double()
    weights, bias, other_bias, *_ = machine
    links = machine.visible_links
    links = weights.new_zeros(len(weights), len(weights)) if links is None else links
    n_low = min(len(weights), max(1, (CELLS_AT_ONCE // max(weights.shape)).bit_length()))
    low, high = (all_states(n).to(weights) for n in (n_low, len(weights) - n_low))
    low_field = low @ weights[:n_low] + other_bias
    low_terms = (low * (bias[:n_low] + low @ links[:n_low, :n_low] / 2)).sum(dim=1)
    terms = (high * (bias[n_low:] + high @ links[n_low:, n_low:] / 2)).sum(dim=1)
    for term, state in zip(terms, high, strict=True):
        field = low_field + state @ weights[n_low:]
        softplus_sum = field.relu().sum(dim=1) + _log_product(field.abs_().neg_().exp_().add_(1))
        term += (softplus_sum + low_terms + low @ (state @ links[n_low:, :n_low])).logsumexp(dim=0)
    return float(terms.logsumexp(dim=0))


def exact_hidden_sums(machine: Machine, visible: Tensor) -> Tensor:
    """log Σ_h exp(-E(v, h)) of each row."""
    machine, visible = machine.double(), visible.double()
    hidden = all_states(len(machine.hidden_bias)).to(visible)
    hidden_alone = machine.energy(visible.new_zeros(len(hidden), visible.shape[1]), hidden)
    visible_alone = machine.energy(visible, hidden[:1])
    return (visible @ machine.weights @ hidden.T - hidden_alone).logsumexp(dim=1) - visible_alone


def _log_product(factors: Tensor) -> Tensor:
    """One logarithm for each thousand factors, which lie in [1, 2] and so cannot overflow."""
    return torch.stack([part.prod(dim=1).log() for part in factors.split(1000, dim=1)]).sum(dim=0)
