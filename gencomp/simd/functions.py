"""Exponentials and random numbers on `Lanes`."""

from typing import Any

import numpy as np

from gencomp.simd.jit import helper
from gencomp.simd.lanes import load, maximum, minimum, reinterpret, to_float

_ROUNDER = 1.5 * 2**23  # adding it leaves a float32's nearest integer in its low bits


@helper
def nearest_integer(x: Any) -> Any:
    return (x + _ROUNDER) - _ROUNDER


@helper
def exp2(x: Any) -> Any:
    """2**x to a relative 3e-7, with x held inside [-125, 125]."""
    x = minimum(maximum(x, -125.0), 125.0)
    shifted = x + _ROUNDER
    r = x - (shifted - _ROUNDER)
    tail = 0.0555063 + r * (0.00967152 + r * 0.00132647)
    mantissa = 1.0 + r * (0.693147 + r * (0.24022242 + r * tail))
    exponent = reinterpret(shifted, np.uint32) << 23
    return reinterpret(reinterpret(mantissa, np.uint32) + exponent, np.float32)


@helper
def stream_key(seed: Any, index: Any) -> Any:
    """The SplitMix64 hash: an independent 64-bit key for each index under a seed."""
    z = np.uint64(seed) + (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


_LANE_NUMBERS = np.arange(32, dtype=np.uint32)


@helper
def uniforms(key: Any, first: Any) -> Any:
    """Numbers `first` to `first + 31` of a key's stream, uniform on (0, 1).

    They are a hash of key and position, so no result depends on how threads share the work.
    """
    x = (load(_LANE_NUMBERS, 0, 32) + first) * 0x9E3779B1 + key
    x = (x ^ (x >> 16)) * 0x21F0AAAD + (key >> np.uint64(32))
    x = (x ^ (x >> 15)) * 0x735A2D97
    return to_float(x >> 9) * 2.0**-23 + 2.0**-24
