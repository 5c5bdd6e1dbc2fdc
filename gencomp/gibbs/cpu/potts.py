"""Softmax draws for the tiles that `layout` describes, by inverting the cumulative sum."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from gencomp.gibbs.cpu.fields import biases_at, excess_at
from gencomp.gibbs.cpu.inputs import follow_link
from gencomp.gibbs.cpu.state import WORD
from gencomp.simd.functions import exp2, stream_key, uniforms
from gencomp.simd.jit import aligned, helper, leaf, serial
from gencomp.simd.lanes import bits_below, full, largest, load, maximum, store

LOWEST = -100.0  # in log2, below a variable's best value; smaller shares would be denormal
_ONES_THEN_ZEROS = np.repeat(np.array([1, 0], np.float32), WORD)


@helper
def _first_lanes(count: int) -> Any:
    return load(_ONES_THEN_ZEROS, WORD - count, WORD)


@helper
def _read_bits(words: Any, chain: int, unit: int, count: int) -> Any:
    row, word, shift = np.uint64(chain), unit >> 5, unit & WORD - 1
    bits = np.int64(words[row, np.uint64(word)]) >> shift
    if shift + count > WORD:
        bits |= np.int64(words[row, np.uint64(word + 1)]) << WORD - shift
    return bits & (1 << count) - 1


@helper
def _flip_bits(words: Any, chain: int, unit: int, count: int, flips: int) -> None:
    row, word, shift = np.uint64(chain), unit >> 5, unit & WORD - 1
    words[row, np.uint64(word)] ^= flips << shift
    if shift + count > WORD:
        words[row, np.uint64(word + 1)] ^= flips >> WORD - shift


@helper
def _logits(layer: Any, chains: Any, chain: int, unit: int, beta: float) -> Any:
    return excess_at(layer, chains, chain, unit) * beta + biases_at(layer.base, chain, unit)


@helper
def _add_to_means(means: Any, chain: int, unit: int, probabilities: Any) -> None:
    place = chain * means.shape[1] + unit
    store(means, place, load(means, place, WORD) + probabilities)


@helper
def _draw_side_by_side(
    layer: Any, chains: Any, chain: int, tile: Any, beta: float, key: Any, shares: Any, means: Any
) -> None:
    """A lane for each variable."""
    first, count, size = tile
    free = _read_bits(chains.held, chain, first, count) ^ (1 << count) - 1
    if not free:
        return
    top, total = full(-np.inf, WORD), full(0, WORD)
    for value in range(size):
        logits = _logits(layer, chains, chain, first + value * count, beta)
        store(shares, value * WORD, logits)
        top = maximum(top, logits)
    for value in range(size):
        share = exp2(maximum(load(shares, value * WORD, WORD) - top, LOWEST))
        store(shares, value * WORD, share)
        total += share
    # Summing in the same order ends at `total` exactly, which is above every mark.
    marks, passed, undecided = uniforms(key, first) * total, full(0, WORD), free
    for value in range(size):
        passed += load(shares, value * WORD, WORD)
        on, unit = bits_below(marks, passed) & undecided, first + value * count
        undecided ^= on
        flips = _read_bits(chains.bits, chain, unit, count) & free ^ on
        _flip_bits(chains.bits, chain, unit, count, flips)
    if means.size:
        scale = _first_lanes(count) / total
        for value in range(size):
            share = load(shares, value * WORD, WORD)
            _add_to_means(means, chain, first + value * count, share * scale)


@helper
def _draw_alone(
    layer: Any, chains: Any, chain: int, tile: Any, beta: float, key: Any, shares: Any, means: Any
) -> None:
    """One variable, with a lane for each value. The units linked to it see the result."""
    first, _, size = tile
    if _read_bits(chains.held, chain, first, 1):
        return
    tops = full(-np.inf, WORD)
    for value in range(0, size, WORD):
        past_the_end = (_first_lanes(min(WORD, size - value)) - 1.0) * 1e30
        logits = _logits(layer, chains, chain, first + value, beta) + past_the_end
        store(shares, value, logits)
        tops = maximum(tops, logits)
    top, total = largest(tops), 0.0
    for value in range(0, size, WORD):
        store(shares, value, exp2(maximum(load(shares, value, WORD) - top, LOWEST)))
    for value in range(size):
        total += shares[np.uint64(value)]
    mark, passed, chosen = np.int64(stream_key(key, first) >> np.uint64(11)) * 2.0**-53, 0.0, 0
    for value in range(size - 1):
        passed += shares[np.uint64(value)]
        chosen += passed <= mark * total
    for value in range(0, size, WORD):
        unit, count = first + value, min(WORD, size - value)
        on = 1 << chosen - value if value <= chosen < value + WORD else 0
        flips = _read_bits(chains.bits, chain, unit, count) ^ on
        _flip_bits(chains.bits, chain, unit, count, flips)
        while flips and len(layer.links):
            bit = trailing_zeros(flips)
            follow_link(layer, chains.inputs, chain, unit + bit, on >> bit & 1)
            flips &= flips - 1
        if means.size:
            _add_to_means(means, chain, unit, load(shares, value, WORD) * (1 / total))


@serial
def make_shares(tiles: Any) -> Any:
    """Room for the shares of the largest tile."""
    most_values = 0
    for tile in range(len(tiles)):
        most_values = max(most_values, tiles[tile, 2])
    return aligned(np.empty((most_values + 1) * WORD, np.float32))


@leaf
def resample_tiles(
    layer: Any, chains: Any, tiles: Any, beta: float, key: Any, first: int, shares: Any, means: Any
) -> None:
    """The chains have every second stream of the key, from `first` on."""
    for chain in range(len(chains.bits)):
        chain_key = stream_key(key, first + 2 * chain)
        for number in range(np.uint64(len(tiles))):
            tile = tiles[number, 0], tiles[number, 1], tiles[number, 2]
            if tile[1] > 1:
                _draw_side_by_side(layer, chains, chain, tile, beta, chain_key, shares, means)
            else:
                _draw_alone(layer, chains, chain, tile, beta, chain_key, shares, means)
