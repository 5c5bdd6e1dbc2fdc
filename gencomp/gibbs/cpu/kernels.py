"""The compiled Gibbs sweep: draws, and the importance weights of annealing."""

import math
from typing import Any

import numpy as np
from numba import get_num_threads, prange
from numba.cpython.unsafe.numbers import trailing_zeros

from gencomp.gibbs.cpu.fields import biases_at, excess_at
from gencomp.gibbs.cpu.inputs import follow_link, make_scratch, propagate
from gencomp.gibbs.cpu.potts import make_shares, resample_tiles
from gencomp.gibbs.cpu.state import BLOCK, WORD, Chains, Ends, Layer, Sweeps
from gencomp.simd.functions import exp2, stream_key, uniforms
from gencomp.simd.jit import aligned, helper, kernel, leaf, part, serial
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

_TO_TOP_BIT = np.arange(WORD - 1, -1, -1, dtype=np.uint32)


@helper
def _inverse_probability(layer: Any, chains: Any, chain: int, unit: int, beta: float) -> Any:
    against = excess_at(layer, chains, chain, unit) * -beta - biases_at(layer.base, chain, unit)
    return exp2(against) + 1.0


@helper
def _draw_in_turn(
    layer: Any, chains: Any, chain: int, unit: int, beta: float, noise: Any, free: int
) -> Any:
    """A word of linked units. Return it, and the inverse probabilities after its last flip."""
    new = np.int64(chains.bits[np.uint64(chain), np.uint64(unit // WORD)])
    while True:
        inverse_probability = _inverse_probability(layer, chains, chain, unit, beta)
        changed = (bits_below(noise * inverse_probability, 1.0) ^ new) & free
        if not changed:
            return new, inverse_probability
        # Up to the first flip, this is what drawing in turn gives. Later units must see it.
        bit = trailing_zeros(changed)
        new, free = new ^ (1 << bit), free & (-2 << bit)
        follow_link(layer, chains.inputs, chain, unit + bit, new >> bit & 1)


@leaf
def _resample(
    layer: Any, chains: Any, size: int, beta: float, key: Any, first: int, means: Any
) -> None:
    """Draw `size` binary units. The chains have every second stream of the key, from `first` on."""
    for chain in range(len(chains.bits)):
        chain_key = stream_key(key, first + 2 * chain)
        for unit in range(0, size, WORD):
            at = np.uint64(chain), np.uint64(unit // WORD)
            held = np.int64(chains.held[at])
            if held == 2**WORD - 1:
                continue
            noise = uniforms(chain_key, unit)
            if len(layer.links):
                free = 2**WORD - 1 - held
                new, inverse = _draw_in_turn(layer, chains, chain, unit, beta, noise, free)
            else:
                inverse = _inverse_probability(layer, chains, chain, unit, beta)
                new = bits_below(noise * inverse, 1.0) & ~held | chains.bits[at] & held
            chains.bits[at] = new
            if means.size:
                place = chain * means.shape[1] + unit
                store(means, place, load(means, place, WORD) + 1.0 / inverse)


@helper
def _softplus_change(layer: Any, chains: Any, chain: int, before: float, after: float) -> float:
    """How the log2 of the sum over this layer's states changes from one β to the next."""
    change, ratio = 0.0, 1.0
    for unit in range(0, layer.size, WORD):
        excess, base = excess_at(layer, chains, chain, unit), biases_at(layer.base, chain, unit)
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
        bias = biases_at(layer.excess, chain, unit)
        terms += to_float(on) * (
            bias + (excess_at(layer, chains, chain, unit) - bias) * input_share
        )
    return total(terms)


@helper
def _pack(flags: Any, words: Any) -> None:
    for chain in range(len(words)):
        for first in range(0, flags.shape[1], WORD):
            word, units = np.int64(0), flags[chain, first : first + WORD]
            for bit in range(len(units)):
                word |= np.int64(units[bit] != 0) << bit
            words[chain, first // WORD] = word


@helper
def _unpack(words: Any, states: Any) -> None:
    for chain in range(len(words)):
        for first in range(0, states.shape[1], WORD):
            word, units = words[chain, first // WORD], states[chain, first : first + WORD]
            for bit in range(len(units)):
                units[bit] = word >> bit & 1


@serial
def _start(layer: Layer, states: Any, held: Any, rows: slice) -> tuple[Layer, Chains]:
    """Some chains' share of a layer, with inputs from the links within it alone."""
    n, width = len(states), len(layer.idle_input)
    words = np.zeros((3, n, width // WORD), np.uint32)
    inputs = aligned(np.empty((n + 1) * width, layer.idle_input.dtype))[: n * width]
    chains = Chains(words[0], words[1], words[2], inputs.reshape(n, width))
    _pack(states, chains.bits)
    _pack(held, chains.held)
    for chain in range(n):
        for unit in range(0, width, BLOCK):
            store(inputs, chain * width + unit, load(layer.idle_input, unit, BLOCK))
        for unit in range(layer.size // WORD * WORD, width, WORD):
            chains.held[chain, unit // WORD] |= -1 << max(0, layer.size - unit)
        for unit in range(len(layer.links)):
            if states[chain, unit]:
                follow_link(layer, chains.inputs, chain, unit, True)
    bias_rows = rows if len(layer.base) > 1 else slice(0, 1)
    biases = layer.base[bias_rows], layer.excess[bias_rows], layer.offset[bias_rows]
    return Layer(*layer[:3], *biases, layer.step, layer.size), chains


@helper
def _write_field(layer: Any, chains: Any, field: Any) -> None:
    for chain in range(len(field)):
        for unit in range(0, field.shape[1], WORD):
            log2_odds = excess_at(layer, chains, chain, unit) + biases_at(layer.base, chain, unit)
            store(field, chain * field.shape[1] + unit, log2_odds * math.log(2))


@serial
def _run_group(
    rows: slice, visible_layer: Layer, hidden_layer: Layer, tiles: Any, job: Sweeps, ends: Ends
) -> None:
    """For each of `betas[1:]`: add the importance weight of the step to it, then sweep there.

    A binary layer has None for `tiles`, and Numba then compiles none of the code for them.
    """
    states, held, size = job.states[rows], job.held[rows], visible_layer.size
    visible_layer, visible = _start(visible_layer, states[:, :size], held[:, :size], rows)
    hidden_layer, hidden = _start(hidden_layer, states[:, size:], held[:, size:], rows)
    log_weights, means, stream = ends.log_weights[rows], ends.means[rows], 2 * rows.start
    most_units = max(visible.inputs.shape[1], hidden.inputs.shape[1])
    scratch = make_scratch(len(states), most_units, visible.inputs.dtype)
    n_binary = size
    if tiles is not None:
        n_binary, shares = tiles[0, 0], make_shares(tiles)
    linked = len(hidden_layer.links) + len(visible_layer.links) > 0
    propagate(visible, size, hidden_layer, hidden.inputs, scratch)
    if linked:
        propagate(hidden, hidden_layer.size, visible_layer, visible.inputs, scratch)

    for step in range(1, len(job.betas)):
        before, beta = job.betas[step - 1], job.betas[step]
        for chain in range(len(states) if beta != before else 0):
            # Each coupling is in the inputs of both its ends, unless one of them is summed out.
            gain, rate = 0.0, _energy_share(visible_layer, visible, chain, 0.5 * linked)
            if linked:
                rate += _energy_share(hidden_layer, hidden, chain, 0.5)
            else:
                gain = _softplus_change(hidden_layer, hidden, chain, before, beta)
            log_weights[chain] += (gain + (np.float64(beta) - before) * rate) * math.log(2)
        for sweep in range(job.sweeps):
            key = stream_key(job.seed, step * job.sweeps + sweep)
            _resample(hidden_layer, hidden, hidden_layer.size, beta, key, stream, means[:0])
            propagate(hidden, hidden_layer.size, visible_layer, visible.inputs, scratch)
            _resample(visible_layer, visible, n_binary, beta, key, stream + 1, means)
            if tiles is not None:
                resample_tiles(visible_layer, visible, tiles, beta, key, stream + 1, shares, means)
            propagate(visible, size, hidden_layer, hidden.inputs, scratch)

    _unpack(visible.bits, ends.states[rows, :size])
    _unpack(hidden.bits, ends.states[rows, size:])
    _write_field(hidden_layer, hidden, ends.hidden_field[rows])


@kernel
def _run_groups(
    groups: int, visible_layer: Layer, hidden_layer: Layer, tiles: Any, job: Sweeps, ends: Ends
) -> None:
    for group in prange(groups):
        first, last = part(group, groups, len(job.states))
        _run_group(slice(first, last), visible_layer, hidden_layer, tiles, job, ends)


def run_chains(
    groups: int, visible_layer: Layer, hidden_layer: Layer, tiles: Any, job: Sweeps, ends: Ends
) -> None:
    if get_num_threads() > 1:
        _run_groups(groups, visible_layer, hidden_layer, tiles, job, ends)
        return
    n = len(job.states)
    for group in range(groups):  # the parallel loop takes half as long again to compile
        rows = slice(n * group // groups, n * (group + 1) // groups)
        _run_group(rows, visible_layer, hidden_layer, tiles, job, ends)
