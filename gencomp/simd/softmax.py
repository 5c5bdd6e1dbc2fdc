"""The softmax of each row and its log-sum, in one pass on the CPU."""

import math
from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from gencomp.simd.functions import exp2
from gencomp.simd.jit import kernel, part, serial, use_torch_threads
from gencomp.simd.lanes import full, largest, load, maximum, store, total

LANES = 32
LOWEST = -40.0  # below a row's best; smaller shares are no use, and their products would be slow


def normalise(scores: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """softmax(scores + bias), which may overwrite `scores`; and the log-sums, in float64."""
    if scores.is_cuda:
        scores += bias
        return scores.softmax(dim=1), scores.double().logsumexp(dim=1)
    log_sums = torch.empty(len(scores), dtype=torch.float64)
    _normalise(scores.numpy(), bias.numpy(), log_sums.numpy(), use_torch_threads())
    return scores, log_sums


@serial
def _normalise_rows(scores: Any, bias: Any, log_sums: Any) -> None:
    own = np.empty(-(-len(bias) // LANES) * LANES, np.float32)
    for row in range(len(scores)):
        for column in range(len(bias)):
            own[column] = scores[row, column] + bias[column]
        own[len(bias) :] = -np.inf
        tops, sums = load(own, 0, LANES), full(0, LANES)
        for at in range(0, len(own), LANES):
            tops = maximum(tops, load(own, at, LANES))
        top = largest(tops)
        for at in range(0, len(own), LANES):
            shares = exp2(maximum(load(own, at, LANES) - top, LOWEST) * math.log2(math.e))
            store(own, at, shares)
            sums += shares
        scale = np.float32(1) / total(sums)
        for column in range(len(bias)):
            scores[row, column] = own[column] * scale
        log_sums[row] = top + math.log(np.float64(total(sums)))


@kernel
def _normalise(scores: Any, bias: Any, log_sums: Any, threads: int) -> None:
    for thread in prange(threads):
        first, last = part(thread, threads, len(scores))
        _normalise_rows(scores[first:last], bias, log_sums[first:last])
