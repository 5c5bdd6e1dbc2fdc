"""The compiled Gibbs sweep.

Few units of a trained machine change in a sweep. Each chain therefore keeps every unit's input
as an integer, and adds only the weight rows of the units that flipped. Integer sums never drift,
however long a chain runs. States are bits, 32 to a word.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from gencomp.simd.functions import exp2, stream_key, uniforms
from gencomp.simd.jit import helper, kernel, serial
from gencomp.simd.lanes import (
    bits_below,
    full,
    load,
    maximum,
    minimum,
    product,
    store,
    to_float,
    total,
)

WORD = 32
BLOCK = 64  # units whose inputs are summed in registers; their weights stay in L2 across chains

_SET_BITS = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint32
)
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)
_TO_TOP_BIT = np.arange(WORD - 1, -1, -1, dtype=np.uint32)


class Layer(NamedTuple):
    """A unit's log2-odds at inverse temperature β are base + β·(step·input + offset).

    The biases have one row, or one for each chain.
    """

    weights: np.ndarray  # (blocks, units of the other layer, BLOCK), whole steps
    links: np.ndarray  # (units, padded units) in whole steps, or empty
    idle_input: np.ndarray  # the input while all units are off; centres the integer range
    base: np.ndarray
    excess: np.ndarray  # of the machine's bias over the base's
    offset: np.ndarray  # the excess, less the idle input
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
def _biases(array: Any, chain: int, unit: int) -> Any:
    return load(array, (chain if len(array) > 1 else 0) * array.shape[1] + unit, WORD)


@helper
def _excess(layer: Any, chains: Any, chain: int, unit: int) -> Any:
    """By how much the machine's log2-odds exceed the base's."""
    inputs = load(chains.inputs, chain * chains.inputs.shape[1] + unit, WORD)
    return to_float(inputs) * layer.step + _biases(layer.offset, chain, unit)


@helper
def _inverse_probability(layer: Any, chains: Any, chain: int, unit: int, beta: float) -> Any:
    against = _excess(layer, chains, chain, unit) * -beta - _biases(layer.base, chain, unit)
    return exp2(against) + 1.0


@helper
def _follow_link(layer: Any, chains: Any, chain: int, unit: int, turned_on: bool) -> None:
    width = chains.inputs.shape[1]
    for first in range(0, width, BLOCK):
        at = chain * width + first
        inputs, row = load(chains.inputs, at, BLOCK), load(layer.links, unit * width + first, BLOCK)
        store(chains.inputs, at, inputs + row if turned_on else inputs - row)


@helper
def _resample(
    layer: Any, chains: Any, chain: int, beta: float, key: Any, flips: Any, ends: Any, means: Any
) -> None:
    """Draw one layer of one chain, and list the units that flipped."""
    on_end, off_end = 0, flips.size // 2
    for unit in range(0, layer.size, WORD):
        word = np.uint64(unit // WORD)
        old, free = np.int64(chains.bits[chain, word]), 2**WORD - 1 - chains.held[chain, word]
        if not free:
            continue
        noise, new = uniforms(key, unit), old
        while True:
            inverse_probability = _inverse_probability(layer, chains, chain, unit, beta)
            changed = (bits_below(noise * inverse_probability, 1.0) ^ new) & free
            if not (len(layer.links) and changed):
                new ^= changed
                break
            # Up to the first flip, this is what drawing in turn gives. Later units must see it.
            bit = trailing_zeros(changed)
            new, free = new ^ (1 << bit), free & (-2 << bit)
            _follow_link(layer, chains, chain, unit + bit, new >> bit & 1)
        chains.bits[chain, word] = new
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
        excess, base = _excess(layer, chains, chain, unit), _biases(layer.base, chain, unit)
        old, new = excess * before + base, excess * after + base
        change += total(maximum(new, 0.0) - maximum(old, 0.0))
        new_tail, old_tail = exp2(minimum(new, 0.0 - new)), exp2(minimum(old, 0.0 - old))
        ratio *= product((new_tail + 1.0) / (old_tail + 1.0))
        if not 1e-200 < ratio < 1e200:
            change, ratio = change + math.log2(ratio), 1.0
    return change + math.log2(ratio)


@helper
def _energy_share(layer: Any, chains: Any, chain: int, input_share: float) -> float:
    """Σ x · (excess bias + input_share · input) over a layer's units, in log2."""
    terms = full(0, WORD)
    for unit in range(0, layer.size, WORD):
        on = (chains.bits[chain, np.uint64(unit // WORD)] << load(_TO_TOP_BIT, 0, WORD)) >> 31
        bias = _biases(layer.excess, chain, unit)
        terms += to_float(on) * (bias + (_excess(layer, chains, chain, unit) - bias) * input_share)
    return total(terms)


@helper
def _announce(
    layer: Any, chains: Any, other_layer: Any, other: Any, first: int, last: int, flips: Any,
    ends: Any,
) -> None:  # fmt: skip
    """Add the units that start on to every input that they reach."""
    for chain in range(first, last):
        own, on_end, off_end = chain - first, 0, flips.shape[1] // 2
        for word in range(chains.bits.shape[1]):
            start = chains.bits[chain, word]
            on_end, off_end = _list_flips(flips[own], on_end, off_end, 0, start, word * WORD)
        ends[own, 0], ends[own, 1] = on_end, off_end
        for flip in range(on_end if len(layer.links) else 0):
            _follow_link(layer, chains, chain, flips[own, flip] // BLOCK, True)
    _propagate(other_layer, other, first, last, flips, ends)


@serial
def run_group(
    first: int,
    last: int,
    visible_layer: Layer,
    hidden_layer: Layer,
    visible: Chains,
    hidden: Chains,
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
    linked = len(hidden_layer.links) + len(visible_layer.links) > 0
    _announce(visible_layer, visible, hidden_layer, hidden, first, last, flips, ends)
    if linked:
        _announce(hidden_layer, hidden, visible_layer, visible, first, last, flips, ends)

    for step in range(1, len(betas)):
        before, beta = betas[step - 1], betas[step]
        for chain in range(first, last if beta != before else first):
            # Each coupling is in the inputs of both its ends, unless one of them is summed out.
            rate = _energy_share(visible_layer, visible, chain, 0.5 * linked)
            if linked:
                rate += _energy_share(hidden_layer, hidden, chain, 0.5)
            else:
                log2_weights[chain] += _softplus_change(hidden_layer, hidden, chain, before, beta)
            log2_weights[chain] += (np.float64(beta) - before) * rate
        for sweep in range(sweeps):
            sweep_key = stream_key(seed, step * sweeps + sweep)
            for chain in range(first, last):
                own, key = chain - first, stream_key(sweep_key, 2 * chain)
                _resample(hidden_layer, hidden, chain, beta, key, flips[own], ends[own], means[:0])
            _propagate(visible_layer, visible, first, last, flips, ends)
            for chain in range(first, last):
                own, key = chain - first, stream_key(sweep_key, 2 * chain + 1)
                _resample(visible_layer, visible, chain, beta, key, flips[own], ends[own], means)
            _propagate(hidden_layer, hidden, first, last, flips, ends)


@kernel
def run_chains(
    groups: int,
    visible_layer: Layer,
    hidden_layer: Layer,
    visible: Chains,
    hidden: Chains,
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
            first, last, visible_layer, hidden_layer, visible, hidden, betas, sweeps, seed,
            log2_weights, means,
        )  # fmt: skip
