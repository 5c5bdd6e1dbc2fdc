"""Weights as whole steps, laid out for the compiled sweep."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange
from torch.nn.functional import pad

from gencomp.gibbs.cpu.state import BLOCK
from gencomp.gibbs.machine import Machine
from gencomp.simd.jit import cached, kernel

SPAN_IN_STEPS = 65_000
# Sixteen-bit sums are twice as fast as 32-bit ones, and are used while both limits hold.
COARSEST_STEP = 1 / 128
COARSEST_ENERGY_STEP = 8.0  # step · √(number of weights), which scales the error of an energy


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


@cached(nogil=True, fastmath={"reassoc"})
def _sums(weights: Any) -> Any:
    """ΣW and Σ|W| of each row, and of each column."""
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
    return np.stack((row_sums, row_sizes)), np.stack((column_sums, column_sizes))


@kernel
def _pack(weights: Any, steps_in_one: Any, into_visible: Any, into_hidden: Any) -> None:
    rows, columns = weights.shape
    for band in prange(len(into_visible)):
        first = np.int64(band) * BLOCK
        height = min(BLOCK, rows - first)
        for block in range(len(into_hidden)):
            width = min(BLOCK, columns - block * BLOCK)
            tile = into_hidden[block, first : first + BLOCK]
            if min(height, width) < BLOCK:
                tile[:] = 0
            for row in range(height):
                source, target = weights[first + row, block * BLOCK :], tile[row]
                for column in range(width):
                    target[column] = np.int32(np.rint(source[column] * steps_in_one))
            for column in range(BLOCK):
                target = into_visible[band, block * BLOCK + column]
                for row in range(BLOCK):
                    target[row] = tile[row, column]


class RoundedLayer(NamedTuple):
    weights: np.ndarray  # (blocks, padded units of the other layer, BLOCK)
    links: np.ndarray  # (units, padded units), or empty
    centres: np.ndarray  # the middle of each unit's range of inputs


class RoundedWeights:
    """One rounding serves both directions, so the chains sample a true machine.

    A unit's input spans at most Σ|W|. The step fits that span into the integer type around its
    centre, so no state can overflow, and a partial sum that wraps around comes back.
    """

    def __init__(self, machine: Machine) -> None:
        weights = machine.weights.float().contiguous().numpy()
        links = (machine.visible_links, machine.hidden_links)
        sums = _sums(weights)
        for own_sums, own_links in zip(sums, links, strict=True):
            if own_links is not None:
                own_sums += _sums(own_links.float().contiguous().numpy())[0]
        if not all(np.isfinite(own).all() for own in sums):
            raise FloatingPointError("The weights are not finite; lower the learning rate.")
        span = max(1e-6, *(float(own[1].max()) for own in sums))
        # Rounding can add half a step a weight, each way.
        room = SPAN_IN_STEPS - max(machine.state_width, *weights.shape)
        coarsest = min(COARSEST_STEP, COARSEST_ENERGY_STEP / math.sqrt(weights.size))
        dtype, room = (torch.int16, room) if span <= coarsest * room else (torch.int32, 2**30)
        self.steps_in_one = np.float32(room / span)
        self.step = 1 / float(self.steps_in_one)
        self.layers = [
            RoundedLayer(
                # torch aligns to a cache line, and NumPy does not.
                torch.empty(padded(size) // BLOCK, padded(other_size), BLOCK, dtype=dtype).numpy(),
                self._links(own_links, dtype),
                np.rint(own_sums[0] * self.steps_in_one / 2).astype(np.int64),
            )
            for size, other_size, own_links, own_sums in zip(
                weights.shape, weights.shape[::-1], links, sums, strict=True
            )
        ]
        _pack(weights, self.steps_in_one, *(layer.weights for layer in self.layers))

    def _links(self, links: torch.Tensor | None, dtype: torch.dtype) -> np.ndarray:
        if links is None:
            return torch.empty(0, 0, dtype=dtype).numpy()
        return pad(self._in_steps(links).to(dtype), (0, padded(len(links)) - len(links))).numpy()

    def _in_steps(self, weights: torch.Tensor) -> torch.Tensor:
        return (weights.float() * float(self.steps_in_one)).round_()

    def values(self, weights: torch.Tensor) -> torch.Tensor:
        return self._in_steps(weights).double() * self.step
