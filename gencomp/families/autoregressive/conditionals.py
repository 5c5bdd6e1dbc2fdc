"""What every network gives: the logits of each variable, given the earlier ones.

Logits have a last axis over values. If it has one entry, that is the log-odds of a binary variable.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from gencomp.common.draws import bernoulli, choose


class Cursor(ABC):
    """Rows that are written one variable at a time. It keeps its sums from step to step."""

    state: list[Tensor]  # each is (rows, ...)

    @abstractmethod
    def logits(self, step: int) -> Tensor:
        """(rows, values), once every earlier step is written."""

    @abstractmethod
    def write(self, step: int, values: Tensor) -> None: ...


class Network(nn.Module, ABC):
    """From values (rows, variables) and a dropout, it gives logits (rows, variables, values)."""

    order: Tensor  # the variable of each step
    pass_width: int  # floats that a whole pass holds for a row
    cursor_width: int  # and a cursor
    multiplications: int  # for a row

    @abstractmethod
    def cursor(self, n_rows: int) -> Cursor: ...

    @abstractmethod
    def weights(self) -> list[nn.Parameter]:
        """The parameters other than biases."""

    def matrices(self) -> list[nn.Parameter]:
        """The weights that are unmasked matrices."""
        return []


def n_columns(size: int) -> int:
    """The inputs, and the logits, of a variable with that many values."""
    return 1 if size == 2 else size


def indicators(values: Tensor, columns: int) -> Tensor:
    """With a new last axis: a binary value itself, and any other one-hot."""
    if columns == 1:
        return values[..., None].float()
    return (values[..., None] == torch.arange(columns, device=values.device)).float()


def log_conditionals(logits: Tensor, values: Tensor) -> Tensor:
    """log p of each value."""
    if logits.shape[-1] == 1:
        return -functional.binary_cross_entropy_with_logits(
            logits[..., 0], values.float(), reduction="none"
        )
    log_p = logits.log_softmax(dim=-1)
    chosen = log_p.gather(-1, values.long()[..., None])[..., 0]
    if values.requires_grad:  # a look-up would pass none to a binary variable
        return chosen + (values - values.detach()) * (log_p[..., 1] - log_p[..., 0])
    return chosen


def draw_values(logits: Tensor, generator: torch.Generator) -> Tensor:
    if logits.shape[1] == 1:
        return bernoulli(logits[:, 0].sigmoid(), generator)
    return choose(logits.softmax(dim=1), generator)
