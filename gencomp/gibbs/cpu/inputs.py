"""Keeps each unit's input, an integer, up to date with the other layer.

Few units of a trained machine flip in a sweep, so adding their weight rows is enough. At high
temperatures half of them do, and summing afresh from tables is faster. Integer sums never drift,
and both ways give the same ones.
"""

from typing import Any, NamedTuple

import numpy as np

from gencomp.gibbs.cpu.state import BLOCK, WORD
from gencomp.simd.jit import aligned, helper, leaf, serial
from gencomp.simd.lanes import count_bits, load, store
from gencomp.simd.products import GROUP, SUMS, tabulate

# What tables cost for each word of sources, in added rows: to read for a chain, and to build.
READING, BUILDING = 5, 130

_SET_BITS = np.array(
    [([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)], np.uint32
) * np.uint32(BLOCK)


class Scratch(NamedTuple):
    flips: np.ndarray  # for each chain, the weight rows of units turned on, then of those off
    ends: np.ndarray  # (chains, 2): where those two lists end
    table: np.ndarray
    sums: np.ndarray  # (chains · BLOCK,)


@serial
def make_scratch(n_chains: int, most_units: int, dtype: Any) -> Scratch:
    return Scratch(
        np.empty(n_chains * 2 * (most_units + 8), np.uint32),
        np.empty((n_chains, 2), np.int64),
        aligned(np.zeros((WORD // GROUP * SUMS + 1) * BLOCK, dtype)),
        aligned(np.empty((n_chains + 1) * BLOCK, dtype)),
    )


@helper
def _list_units(flips: Any, at: int, word: int, first_unit: int) -> int:
    """Append a word's set bits, with no branch to mispredict."""
    for shift in range(0, WORD, 8):
        byte = word >> shift & 255
        store(flips, at, load(_SET_BITS, 8 * byte, 8) + (first_unit + shift) * BLOCK)
        at += count_bits(byte)
    return at


@helper
def _add_flips(weights: Any, inputs: Any, bits: Any, propagated: Any, scratch: Scratch) -> None:
    flips, ends, (blocks, sources, _) = scratch.flips, scratch.ends, weights.shape
    room = len(flips) // ends.size
    for chain in range(np.uint64(len(bits))):
        on_end, off_end = 2 * room * np.int64(chain), (2 * np.int64(chain) + 1) * room
        for word in range(np.uint64(bits.shape[1])):
            old, new, unit = (
                np.int64(propagated[chain, word]),
                np.int64(bits[chain, word]),
                word * WORD,
            )
            on_end = _list_units(flips, on_end, new & ~old, np.int64(unit))
            off_end = _list_units(flips, off_end, old & ~new, np.int64(unit))
        ends[chain, 0], ends[chain, 1] = on_end, off_end
    for block in range(blocks):
        rows = block * sources * BLOCK
        for chain in range(len(bits)):
            at = (chain * blocks + block) * BLOCK
            sums = load(inputs, at, BLOCK)
            for flip in range(2 * room * chain, ends[np.uint64(chain), 0]):
                sums += load(weights, rows + flips[np.uint64(flip)], BLOCK)
            for flip in range((2 * chain + 1) * room, ends[np.uint64(chain), 1]):
                sums -= load(weights, rows + flips[np.uint64(flip)], BLOCK)
            store(inputs, at, sums)


@helper
def _sum_afresh(layer: Any, inputs: Any, bits: Any, words: int, scratch: Scratch) -> None:
    """A word's table stays in L1, and has the sum of every pattern of each four units."""
    (blocks, sources, _), table = layer.weights.shape, scratch.table
    for block in range(blocks):
        for chain in range(len(bits)):
            store(scratch.sums, chain * BLOCK, load(layer.idle_input, block * BLOCK, BLOCK))
        for word in range(words):
            tabulate(layer.weights, (block * sources + word * WORD) * BLOCK, BLOCK, WORD, table)
            for chain in range(len(bits)):
                patterns = np.int64(bits[np.uint64(chain), np.uint64(word)])
                sums = load(scratch.sums, chain * BLOCK, BLOCK)
                for group in range(WORD // GROUP):
                    pattern = patterns >> group * GROUP & SUMS - 1
                    sums += load(table, (group * SUMS + pattern) * BLOCK, BLOCK)
                store(scratch.sums, chain * BLOCK, sums)
        for chain in range(len(bits)):
            sums = load(scratch.sums, chain * BLOCK, BLOCK)
            store(inputs, (chain * blocks + block) * BLOCK, sums)


@helper
def follow_link(layer: Any, inputs: Any, chain: int, unit: int, turned_on: bool) -> None:
    width = inputs.shape[1]
    for first in range(0, width, BLOCK):
        at = chain * width + first
        sums, row = load(inputs, at, BLOCK), load(layer.links, unit * width + first, BLOCK)
        store(inputs, at, sums + row if turned_on else sums - row)


@leaf
def propagate(source: Any, n_sources: int, layer: Any, inputs: Any, scratch: Scratch) -> None:
    """Bring a layer's inputs up to date with the chains of the `source` layer."""
    bits, propagated, n_flips, words = source.bits, source.propagated, 0, -(-n_sources // WORD)
    for chain in range(np.uint64(len(bits))):
        for word in range(np.uint64(bits.shape[1])):
            n_flips += count_bits(np.int64(bits[chain, word] ^ propagated[chain, word]))
    if len(layer.links) or n_flips < words * (READING * len(bits) + BUILDING):
        _add_flips(layer.weights, inputs, bits, propagated, scratch)
    else:
        _sum_afresh(layer, inputs, bits, words, scratch)
    for chain in range(np.uint64(len(bits))):
        for word in range(np.uint64(bits.shape[1])):
            propagated[chain, word] = bits[chain, word]
