"""Weights as whole steps, laid out for the compiled sweep."""

import math
from typing import Any

import numba
import numpy as np
import torch
from numba import prange

from gencomp.gibbs.kernels import BLOCK
from gencomp.simd.jit import aligned_zeros, kernel

SPAN_IN_STEPS = 65_000
# Sixteen-bit sums are twice as fast as 32-bit ones, and are used while both limits hold.
COARSEST_STEP = 1 / 128
COARSEST_ENERGY_STEP = 8.0  # step · √(number of weights), which scales the error of an energy


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _sums(weights: Any) -> Any:
    """The largest Σ|W| of any unit, and each visible and each hidden unit's ΣW."""
    rows, columns = weights.shape
    row_sums, row_sizes = np.zeros((2, rows), np.float32)
    column_sums, column_sizes = np.zeros(columns, np.float32), np.zeros(columns, np.float32)
    for row in range(rows):
        signed, size = np.float32(0), np.float32(0)
        for column in range(columns):
            weight = weights[row, column]
            signed += weight
            size += abs(weight)
            column_sums[column] += weight
            column_sizes[column] += abs(weight)
        row_sums[row], row_sizes[row] = signed, size
    return max(row_sizes.max(), column_sizes.max()), row_sums, column_sums


@kernel
def _pack(weights: Any, steps_in_one: Any, into_visible: Any, into_hidden: Any) -> None:
    rows, columns = weights.shape
    for band in prange(len(into_visible)):
        first = np.int64(band) * BLOCK
        height = min(BLOCK, rows - first)
        for block in range(len(into_hidden)):
            width = min(BLOCK, columns - block * BLOCK)
            tile = into_hidden[block, first : first + height]
            for row in range(height):
                source, target = weights[first + row, block * BLOCK :], tile[row]
                for column in range(width):
                    target[column] = np.int32(np.rint(source[column] * steps_in_one))
            for column in range(width):
                target = into_visible[band, block * BLOCK + column]
                for row in range(height):
                    target[row] = tile[row, column]


class RoundedWeights:
    """One rounding serves both directions, so the chains sample a true machine.

    A unit's input spans at most Σ|W|. The step fits that span into the integer type around its
    centre, so no state can overflow, and a partial sum that wraps around comes back.
    """

    def __init__(self, weights: torch.Tensor) -> None:
        self.weights = weights.float().contiguous()
        n_visible, n_hidden = weights.shape
        span, row_sums, column_sums = _sums(self.weights.numpy())
        if not (math.isfinite(span) and np.isfinite(row_sums).all()):
            raise FloatingPointError("The weights are not finite; lower the learning rate.")
        span = max(span, 1e-6)
        room = SPAN_IN_STEPS - max(
            n_visible, n_hidden
        )  # rounding can add half a step a weight, each way
        coarsest = min(COARSEST_STEP, COARSEST_ENERGY_STEP / math.sqrt(weights.numel()))
        dtype, room = (torch.int16, room) if span <= coarsest * room else (torch.int32, 2**30)
        self.steps_in_one = np.float32(room / span)
        self.step = 1 / float(self.steps_in_one)
        self.into_visible = aligned_zeros((padded(n_visible) // BLOCK, n_hidden, BLOCK), dtype)
        self.into_hidden = aligned_zeros((padded(n_hidden) // BLOCK, n_visible, BLOCK), dtype)
        _pack(self.weights.numpy(), self.steps_in_one, self.into_visible, self.into_hidden)
        self.visible_centres = np.rint(row_sums * self.steps_in_one / 2)
        self.hidden_centres = np.rint(column_sums * self.steps_in_one / 2)

    def values(self) -> torch.Tensor:
        return (self.weights * float(self.steps_in_one)).round().double() * self.step
