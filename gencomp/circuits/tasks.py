"""What the passes are asked, and what they answer, on any device."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gencomp.circuits.parameters import Table

SCORE, COUNT, MARGINALISE, SAMPLE, MAXIMISE = range(5)
DROPPED_LOG2 = -60.0  # a dropped product is all but zero, so no sum is left with nothing
LEAST_SUM = 1e-35  # of products whose largest is 1, in float32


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


def in_parts(
    run: Callable[[Table, Tensor, Task], Outputs], table: Table, rows: Tensor, task: Task, size: int
) -> Outputs:
    """Run `size` rows at a time, which bounds the memory."""
    parts = []
    for first in range(0, max(1, len(rows)), size):
        flows = None if task.root_flows is None else task.root_flows[first : first + size]
        parts.append(run(table, rows[first : first + size], task._replace(root_flows=flows)))
    if len(parts) == 1:
        return parts[0]
    log_prob, counts, means, root_inputs = zip(*parts, strict=True)
    total = torch.stack(counts).sum(dim=0)
    return Outputs(torch.cat(log_prob), total, torch.cat(means), torch.cat(root_inputs))
