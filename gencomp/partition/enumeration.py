"""log Z by summing over every state of the smaller layer."""

import torch
from torch import Tensor

from gencomp.gibbs.machine import Machine

CELLS_AT_ONCE = 2**17  # fits in cache


def enumeration_cost(machine: Machine) -> int:
    smaller, larger = sorted(machine.weights.shape)
    return int(2**smaller * larger)


def all_states(n: int) -> Tensor:
    """(2**n, n): every binary vector."""
    return (torch.arange(2**n)[:, None] >> torch.arange(n) & 1).float()


def exact_log_partition(machine: Machine) -> float:
    """Z = Σ_v exp(a·v) Π_j (1 + exp(b_j + v·W_j)), with v the smaller layer."""
    n_visible, n_hidden = machine.weights.shape
    weights, bias, other_bias = (
        machine if n_visible <= n_hidden else machine.transposed()
    ).double()
    n_low = min(len(weights), max(1, (CELLS_AT_ONCE // len(other_bias)).bit_length()))
    low, high = (all_states(n).to(weights) for n in (n_low, len(weights) - n_low))
    low_field, low_bias = low @ weights[:n_low] + other_bias, low @ bias[:n_low]
    terms = []
    for state in high:
        field = low_field + state @ weights[n_low:]
        softplus_sum = field.relu().sum(dim=1) + _log_product(field.abs_().neg_().exp_().add_(1))
        terms.append(float((softplus_sum + low_bias).logsumexp(dim=0) + state @ bias[n_low:]))
    return float(torch.tensor(terms, dtype=torch.float64).logsumexp(dim=0))


def _log_product(factors: Tensor) -> Tensor:
    """One logarithm for each thousand factors, which lie in [1, 2] and so cannot overflow."""
    return torch.stack([part.prod(dim=1).log() for part in factors.split(1000, dim=1)]).sum(dim=0)
