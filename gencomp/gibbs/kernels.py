"""The compiled Gibbs sweep.

Few units of a trained machine change in a sweep. Each chain therefore keeps every unit's input
as an integer, and adds only the weight rows of the units that flipped. Integer sums never drift,
however long a chain runs. States are bits, 32 to a word.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange

from gencomp.simd.functions import exp2, stream_key, uniforms
from gencomp.simd.jit import helper, kernel, serial
from gencomp.simd.lanes import bits_below, load, maximum, minimum, product, store, to_float, total

WORD = 32
BLOCK = 64  # units whose inputs are summed in registers; their weights stay in L2 across chains

_SET_BITS = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint32
)
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


class Layer(NamedTuple):
    """A unit's log2-odds at inverse temperature β are base + β·(step·input + excess)."""

    weights: np.ndarray  # (blocks, units of the other layer, BLOCK), whole steps
    idle_input: np.ndarray  # the input while the other layer is all off; centres the integer range
    base: np.ndarray
    excess: np.ndarray
    step: float
    size: int


class Chains(NamedTuple):
    """One layer's state in every chain."""

    bits: np.ndarray  # (chains, words)
    held: np.ndarray  # (chains, words): clamped units and padding
    inputs: np.ndarray  # (chains, padded units)


@helper
def _list_units(flips: Any, at: int, byte: Any, first_unit: int) -> int:
    store(flips, at, (load(_SET_BITS, 8 * byte, 8) + first_unit) * BLOCK)
    return at + _BIT_COUNTS[byte]


@helper
def _list_flips(flips: Any, on_end: int, off_end: int, old: Any, new: Any, unit: int) -> Any:
    """Append the weight-row offsets of a word's flipped units, with no branch to mispredict."""
    turned_on, turned_off = np.int64(new & ~old), np.int64(old & ~new)
    for shift in range(0, WORD, 8):
        on_end = _list_units(flips, on_end, (turned_on >> shift) & 255, unit + shift)
        off_end = _list_units(flips, off_end, (turned_off >> shift) & 255, unit + shift)
    return on_end, off_end


@helper
def _excess(layer: Any, chains: Any, chain: int, unit: int) -> Any:
    inputs = load(chains.inputs, chain * chains.inputs.shape[1] + unit, WORD)
    return to_float(inputs) * layer.step + load(layer.excess, unit, WORD)


@helper
def _resample(
    layer: Any, chains: Any, chain: int, beta: float, key: Any, flips: Any, ends: Any, means: Any
) -> None:
    """Draw one layer of one chain, and list the units that flipped."""
    on_end, off_end = 0, flips.size // 2
    for unit in range(0, layer.size, WORD):
        old, held = chains.bits[chain, unit // WORD], chains.held[chain, unit // WORD]
        if held == 2**WORD - 1:
            continue
        log_odds = _excess(layer, chains, chain, unit) * beta + load(layer.base, unit, WORD)
        inverse_probability = exp2(0.0 - log_odds) + 1.0
        drawn = bits_below(uniforms(key, unit) * inverse_probability, 1.0)
        new = (drawn & ~held) | (old & held)
        chains.bits[chain, unit // WORD] = new
        on_end, off_end = _list_flips(flips, on_end, off_end, old, new, unit)
        if means.size:
            at = chain * means.shape[1] + unit
            store(means, at, load(means, at, WORD) + 1.0 / inverse_probability)
    ends[0], ends[1] = on_end, off_end


@helper
def _propagate(layer: Any, chains: Any, first: int, last: int, flips: Any, ends: Any) -> None:
    """Bring a layer's inputs up to date with the other layer's flips."""
    blocks, sources, _ = layer.weights.shape
    for block in range(blocks):
        rows = block * sources * BLOCK
        for chain in range(first, last):
            at, own = (chain * blocks + block) * BLOCK, chain - first
            inputs = load(chains.inputs, at, BLOCK)
            for flip in range(ends[own, 0]):
                inputs += load(layer.weights, rows + flips[own, np.uint64(flip)], BLOCK)
            for flip in range(flips.shape[1] // 2, ends[own, 1]):
                inputs -= load(layer.weights, rows + flips[own, np.uint64(flip)], BLOCK)
            store(chains.inputs, at, inputs)


@helper
def _softplus_change(layer: Any, chains: Any, chain: int, before: float, after: float) -> float:
    """How the log2 of the sum over this layer's states changes from one β to the next."""
    change, ratio = 0.0, 1.0
    for unit in range(0, layer.size, WORD):
        excess, base = _excess(layer, chains, chain, unit), load(layer.base, unit, WORD)
        old, new = excess * before + base, excess * after + base
        change += total(maximum(new, 0.0) - maximum(old, 0.0))
        new_tail, old_tail = exp2(minimum(new, 0.0 - new)), exp2(minimum(old, 0.0 - old))
        ratio *= product((new_tail + 1.0) / (old_tail + 1.0))
        if not 1e-200 < ratio < 1e200:
            change, ratio = change + math.log2(ratio), 1.0
    return change + math.log2(ratio)


@helper
def _flipped_sum(values: Any, flips: Any, ends: Any) -> float:
    change = 0.0
    for flip in range(ends[0]):
        change += values[flips[flip] // BLOCK]
    for flip in range(flips.size // 2, ends[1]):
        change -= values[flips[flip] // BLOCK]
    return change


@serial
def run_group(
    first: int,
    last: int,
    visible_layer: Layer,
    hidden_layer: Layer,
    visible: Chains,
    hidden: Chains,
    visible_excess: Any,
    betas: Any,
    sweeps: int,
    seed: int,
    log2_weights: Any,
    means: Any,
) -> None:
    """For each of `betas[1:]`: add the importance weight of the step to it, then sweep there."""
    room = max(visible.inputs.shape[1], hidden.inputs.shape[1]) + 8
    flips = np.empty((last - first, 2 * room), np.uint32)
    ends = np.empty((last - first, 2), np.int64)
    bias_terms = np.zeros(last - first)
    for chain in range(first, last):
        own, on_end, off_end = chain - first, 0, room
        for word in range(visible.bits.shape[1]):
            start = visible.bits[chain, word]
            on_end, off_end = _list_flips(flips[own], on_end, off_end, 0, start, word * WORD)
        ends[own, 0], ends[own, 1] = on_end, off_end
        bias_terms[own] = _flipped_sum(visible_excess, flips[own], ends[own])
    _propagate(hidden_layer, hidden, first, last, flips, ends)

    for step in range(1, len(betas)):
        before, beta = betas[step - 1], betas[step]
        for chain in range(first, last if beta != before else first):
            log2_weights[chain] += (np.float64(beta) - before) * bias_terms[chain - first]
            log2_weights[chain] += _softplus_change(hidden_layer, hidden, chain, before, beta)
        for sweep in range(sweeps):
            sweep_key = stream_key(seed, step * sweeps + sweep)
            for chain in range(first, last):
                own, key = chain - first, stream_key(sweep_key, 2 * chain)
                _resample(hidden_layer, hidden, chain, beta, key, flips[own], ends[own], means[:0])
            _propagate(visible_layer, visible, first, last, flips, ends)
            for chain in range(first, last):
                own, key = chain - first, stream_key(sweep_key, 2 * chain + 1)
                _resample(visible_layer, visible, chain, beta, key, flips[own], ends[own], means)
                bias_terms[own] += _flipped_sum(visible_excess, flips[own], ends[own])
            _propagate(hidden_layer, hidden, first, last, flips, ends)


@kernel
def run_chains(
    groups: int,
    visible_layer: Layer,
    hidden_layer: Layer,
    visible: Chains,
    hidden: Chains,
    visible_excess: Any,
    betas: Any,
    sweeps: int,
    seed: int,
    log2_weights: Any,
    means: Any,
) -> None:
    bounds = [group * len(log2_weights) // groups for group in range(groups + 1)]
    for group in prange(groups):
        first, last = bounds[np.int64(group)], bounds[np.int64(group) + 1]
        run_group(
            first, last, visible_layer, hidden_layer, visible, hidden, visible_excess, betas,
            sweeps, seed, log2_weights, means,
        )  # fmt: skip
