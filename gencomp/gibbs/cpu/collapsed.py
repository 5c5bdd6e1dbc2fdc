"""The compiled collapsed sweep, which needs no exponential to weigh a flip.

Turning hidden unit j on multiplies the sum over the visible units by Π_i (q_i + p_i · e^W_ij),
where p_i and q_i are the probabilities that unit i is now on and off. Logarithms are to base 2.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from gencomp.simd.functions import exp2, stream_key
from gencomp.simd.jit import helper, kernel, serial
from gencomp.simd.lanes import (
    flush_denormals,
    full,
    load,
    maximum,
    minimum,
    product,
    reinterpret,
    store,
    to_float,
    total,
)

LANES = 32
CHAINS_IN_GROUP = 4  # they share each row of factors


class Tables(NamedTuple):
    weights: np.ndarray  # (hidden, padded visible)
    factors: np.ndarray  # 2^weights
    totals: np.ndarray  # (hidden,): each row's sum of weights
    links: np.ndarray  # (hidden, hidden), or empty
    span: int  # visible units whose factors the lanes can multiply without overflow, or 0


class Walkers(NamedTuple):
    """The kernel changes all but the base in place."""

    hidden: np.ndarray  # (chains, hidden)
    visible_field: np.ndarray  # (chains, padded visible)
    drive: np.ndarray  # (chains, hidden): the bias, and the input from links
    base: np.ndarray  # (chains, hidden)
    gains: np.ndarray  # (chains,): Σ Δβ · (how far log p* - log base has moved since the start)


@helper
def _shift(field: Any, shares: Any, weights: Any, at: int, sign: float) -> None:
    """Add a row of weights to the field. `shares` become all of q, then all of p."""
    for unit in range(0, len(field), LANES):
        moved = load(field, unit, LANES) + load(weights, at + unit, LANES) * sign
        odds = exp2(moved)
        off = 1.0 / (1.0 + odds)
        store(field, unit, moved)
        store(shares, unit, off)
        store(shares, len(field) + unit, odds * off)


@helper
def _log_ratio(tables: Tables, shares: Any, unit: int, is_on: bool) -> Any:
    """What flipping the unit does to the sum over the visible units."""
    width = tables.weights.shape[1]
    plain = width if is_on else 0  # q + p / e^W = (p + q · e^W) / e^W
    mantissas, exponents = full(1, LANES), full(0, LANES)
    for first in range(0, width, tables.span):
        for at in range(first, min(width, first + tables.span), LANES):
            factors = load(tables.factors, unit * width + at, LANES)
            scaled = load(shares, width - plain + at, LANES) * factors
            mantissas *= load(shares, plain + at, LANES) + scaled
        bits = reinterpret(mantissas, np.uint32)
        exponent = (bits >> 23) - 127
        exponents += to_float(exponent)
        mantissas = reinterpret(bits - (exponent << 23), np.float32)
    return total(exponents) + math.log2(product(mantissas)) - is_on * tables.totals[unit]


@helper
def _log_ratio_of_fields(weights: Any, field: Any, unit: int, sign: float) -> Any:
    """The same for weights whose factors would overflow, as a change of Σ softplus(field)."""
    change = 0.0
    for at in range(0, len(field), LANES):
        old, step = load(field, at, LANES), load(weights, unit * len(field) + at, LANES) * sign
        new = old + step
        change += total(maximum(step + minimum(old, 0.0), 0.0 - maximum(old, 0.0)))
        new_tail, old_tail = exp2(minimum(new, 0.0 - new)), exp2(minimum(old, 0.0 - old))
        change += math.log2(product((new_tail + 1.0) / (old_tail + 1.0)))
    return change


@serial
def _sweep_group(tables: Tables, walkers: Walkers, betas: Any, seed: int, first: int) -> None:
    (n_hidden, width), n_chains = tables.weights.shape, len(walkers.hidden)
    size = min(CHAINS_IN_GROUP, n_chains - first)
    shares, moved = np.empty((size, 2 * width), np.float32), np.zeros(size)
    for own in range(size):
        _shift(walkers.visible_field[first + own], shares[own], tables.weights, 0, 0.0)
    for step in range(1, len(betas)):
        beta = betas[step]
        for own in range(size):
            walkers.gains[first + own] += (beta - betas[step - 1]) * moved[own]
        for unit in range(n_hidden):
            for own in range(size):
                chain = first + own
                is_on = walkers.hidden[chain, unit] > 0
                sign, base = -1.0 if is_on else 1.0, walkers.base[chain, unit]
                field = walkers.visible_field[chain]
                if tables.span:
                    change = _log_ratio(tables, shares[own], unit, is_on)
                else:
                    change = _log_ratio_of_fields(tables.weights, field, unit, sign)
                change += sign * (walkers.drive[chain, unit] - base)
                key = stream_key(seed, (step * n_hidden + unit) * n_chains + chain)
                chance = ((key >> np.uint64(12)) + 0.5) * 2.0**-52
                if chance < (1 - chance) * np.exp2(beta * change + sign * base):
                    walkers.hidden[chain, unit] = 0 if is_on else 1
                    moved[own] += change
                    _shift(field, shares[own], tables.weights, unit * width, sign)
                    for other in range(len(tables.links)):
                        walkers.drive[chain, other] += sign * tables.links[unit, other]


@kernel
def sweep_collapsed(tables: Tables, walkers: Walkers, betas: Any, seed: int) -> None:
    for group in prange(-(-len(walkers.hidden) // CHAINS_IN_GROUP)):
        was_flushing = flush_denormals(True)
        _sweep_group(tables, walkers, betas, seed, np.int64(group) * CHAINS_IN_GROUP)
        flush_denormals(was_flushing)
