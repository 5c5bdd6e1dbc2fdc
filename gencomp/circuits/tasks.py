"""What the passes are asked, and what they answer, on any device."""

from typing import NamedTuple

import torch
from torch import Tensor

SCORE, COUNT, MARGINALISE, SAMPLE, MAXIMISE = range(5)
DROPPED_LOG2 = -60.0  # a dropped product is all but zero, so no sum is left with nothing


class Task(NamedTuple):
    kind: int
    generator: torch.Generator | None = None  # for samples and dropout
    keep: float = 1.0  # the share of products, below the root, that dropout keeps
    # Given these (rows, inputs of the root), each input's flow is that + share · its posterior,
    # and the root itself counts nothing.
    root_flows: Tensor | None = None
    share: float = 0.0
    root_posterior: bool = False  # whether to return it


class Outputs(NamedTuple):
    log_prob: Tensor  # (rows,), float64
    counts: Tensor  # Σ flow · feature for leaves, and ∂ Σ log p / ∂ weight for sums
    means: Tensor  # (rows, features) expected; for binary rows, (rows, variables) of P(1)
    root_inputs: Tensor  # (rows, inputs of the root), on one scale in each row
