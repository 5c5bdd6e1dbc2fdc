"""The Gibbs sweep on a GPU: one launch draws one layer of every chain.

States are int8, and two int8 limbs carry each 16-bit weight, so the tensor cores give a unit's
input exactly. Chains and sources are padded to whole tiles.
"""

import triton
import triton.language as tl
from triton.language import tensor

SOURCE_TILE = tl.constexpr(128)


@triton.jit
def _inputs(
    states: tensor, limbs: tensor, step: tensor, chains: tensor, units: tensor, width: tensor,
    first_source: tensor, n_sources: tensor,
) -> tensor:  # fmt: skip
    """(chains, units). `limbs` is (units, 2, sources)."""
    sources = tl.arange(0, SOURCE_TILE)
    state_at = states + chains * width + first_source + sources[None, :]
    limb_at = limbs + units * 2 * n_sources + sources[:, None]
    high = tl.zeros((chains.shape[0], units.shape[1]), tl.int32)
    low = tl.zeros_like(high)
    for first in range(0, n_sources, SOURCE_TILE):
        tile = tl.load(state_at + first)
        high = tl.dot(tile, tl.load(limb_at + first), high, out_dtype=tl.int32)
        low = tl.dot(tile, tl.load(limb_at + n_sources + first), low, out_dtype=tl.int32)
    return (256 * high + low).to(tl.float32) * tl.load(step)


@triton.jit
def store_inputs(
    states: tensor, limbs: tensor, step: tensor, stored: tensor, width: tensor,
    first_source: tensor, n_sources: tensor, n_units: tensor, CHAINS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:  # fmt: skip
    """Where a linked layer's draw starts from."""
    chains = tl.program_id(0) * CHAINS + tl.arange(0, CHAINS)[:, None]
    units = tl.program_id(1) * UNITS + tl.arange(0, UNITS)[None, :]
    inputs = _inputs(states, limbs, step, chains, units, width, first_source, n_sources)
    tl.store(stored + chains * n_units + units, inputs)


@triton.jit
def _softplus_change(old: tensor, new: tensor) -> tensor:
    tails = (1 + tl.exp(-tl.abs(new))) / (1 + tl.exp(-tl.abs(old)))
    return tl.maximum(new, 0.0) - tl.maximum(old, 0.0) + tl.log(tails)


@triton.jit
def _draw_in_turn(
    on: tensor, inputs: tensor, least: tensor, beta: tensor, free: tensor, links: tensor,
    units: tensor, n_units: tensor,
) -> tensor:  # fmt: skip
    """A unit comes on if β · input > `least`. Inputs change at flips alone, so skip to each."""
    finished = 2 * n_units
    flip = tl.min(tl.where(free & ((beta * inputs > least) != on), 2 * units + on, finished))
    while flip < finished:
        unit, sign = flip // 2, 1 - 2 * (flip % 2)
        inputs += sign * tl.load(links + unit * n_units + units, units < n_units, 0.0)
        on ^= units == unit
        changing = free & (units > unit) & ((beta * inputs > least) != on)
        flip = tl.min(tl.where(changing, 2 * units + on, finished))
    return on, inputs


@triton.jit
def _uniforms(seed: tensor, draw: tensor, chains: tensor, units: tensor) -> tensor:
    """Philox keys each chain, and the CPU's hash does the rest: Philox for each unit is slow."""
    key, other_key, _, _ = tl.randint4x(seed, (draw.to(tl.int64) << 32) + chains, n_rounds=7)
    x = units.to(tl.uint32) * 0x9E3779B1 + key
    x = (x ^ (x >> 16)) * 0x21F0AAAD + other_key
    x = (x ^ (x >> 15)) * 0x735A2D97
    return (x >> 9 | 0x3F800000).to(tl.float32, bitcast=True) - (1 - 2.0**-24)


@triton.jit(do_not_specialize=["sweep"], do_not_specialize_on_alignment=["betas", "seed"])
def draw_layer(
    states: tensor, limbs: tensor, links: tensor, step: tensor, stored: tensor, biases: tensor,
    held: tensor, means: tensor, gains: tensor, betas: tensor, seed: tensor, sweep: tensor,
    width: tensor, first_source: tensor, n_sources: tensor, first_unit: tensor, n_units: tensor,
    OWN_BIASES: tl.constexpr, HIDDEN: tl.constexpr, JOINT: tl.constexpr, CHAINS: tl.constexpr,
    UNITS: tl.constexpr,
) -> None:  # fmt: skip
    """Draw at `betas[sweep + 1]`, and add this layer's part of a step's log weight to `gains`.

    The hidden layer weighs the step before its draw, and the visible layer the step after.
    """
    numbers = tl.program_id(0) * CHAINS + tl.arange(0, CHAINS)
    chains, units = numbers[:, None], tl.program_id(1) * UNITS + tl.arange(0, UNITS)[None, :]
    at, inside = chains * width + first_unit + units, units < n_units
    bias_at = biases + units
    if OWN_BIASES:
        bias_at += 2 * n_units * chains
    base, excess = tl.load(bias_at, inside, 0.0), tl.load(bias_at + n_units, inside, 0.0)
    beta = tl.load(betas + sweep + 1)
    other_beta = tl.load(betas + sweep + (0 if HIDDEN else 2))
    noise = _uniforms(tl.load(seed), 2 * sweep + HIDDEN, chains, units)
    old = tl.load(states + at, inside, 0) != 0
    if links is None:
        inputs = _inputs(states, limbs, step, chains, units, width, first_source, n_sources)
    else:
        inputs = tl.load(stored + chains * n_units + units, inside, 0.0)
    free = inside
    if held is not None:
        free = tl.load(held + at, inside, 1) == 0

    gain_at = gains + tl.program_id(1) * tl.num_programs(0) * CHAINS + numbers
    if HIDDEN and other_beta != beta:
        if JOINT:  # each coupling is in the inputs of both its ends
            gain = (beta - other_beta) * tl.where(old, excess + inputs / 2, 0.0)
        else:
            rate = inputs + excess
            gain = _softplus_change(base + other_beta * rate, base + beta * rate)
        tl.store(gain_at, tl.load(gain_at) + tl.sum(gain, axis=1))

    if links is None:
        on = noise * (1 + tl.exp(-base - beta * (inputs + excess))) < 1
        if held is not None:
            on = tl.where(free, on, old)
    else:
        least = tl.log(noise / (1 - noise)) - base - beta * excess
        on, inputs = _draw_in_turn(old, inputs, least, beta, free, links, units, n_units)
    tl.store(states + at, on.to(tl.int8), inside)

    if means is not None:
        probability = tl.sigmoid(base + beta * (inputs + excess))
        tl.store(means + at, tl.load(means + at, inside) + probability, inside)
    if not HIDDEN and other_beta != beta:
        rate = tl.where(on, excess + inputs * (JOINT / 2), 0.0)
        tl.store(gain_at, tl.load(gain_at) + (other_beta - beta) * tl.sum(rate, axis=1))
