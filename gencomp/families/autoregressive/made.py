"""MADE with direct connections (Germain et al. 2015). Without hidden units it is linear."""

import math
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn import functional

from gencomp.families.autoregressive.conditionals import Cursor, Network, indicators, n_columns


def most_direct(sizes: Sequence[int]) -> int:
    """The direct weights of a model in which each variable sees every earlier one."""
    columns = [n_columns(size) for size in sizes]
    return (sum(columns) ** 2 - sum(count**2 for count in columns)) // 2


class Made(Network):
    """logits = b + x·D + relu(c + x·W)·V, where x is the row's centred indicators.

    A hidden unit reads the variables before its degree and feeds all the others. So W and V are
    the two parts of one matrix, `hidden_weights`, and no parameter is masked away.
    """

    means: Tensor  # (columns,), of the training rows
    direct_places: Tensor  # of the direct weights, in the flattened (columns, columns) matrix
    variables: Tensor  # (columns,): whose column each is
    codes: Tensor  # (columns,): the value that it stands for
    slots: Tensor  # (variables, values): each logit's column; past the last come 0 and -∞
    degrees: Tensor  # (hidden,), rising

    def __init__(self, sizes: Sequence[int], n_hidden: int, n_direct: int) -> None:
        super().__init__()
        self.sizes = sizes
        counts = torch.tensor([n_columns(size) for size in sizes])
        width, n_variables = int(counts.sum()), len(sizes)
        self.is_binary = width == n_variables
        self.bias = nn.Parameter(torch.zeros(width))
        self.direct_weights = nn.Parameter(torch.zeros(n_direct))
        self.hidden_bias = nn.Parameter(torch.zeros(n_hidden))
        self.hidden_weights = nn.Parameter(torch.zeros(n_hidden, width))
        self.register_buffer("order", torch.arange(n_variables))
        self.register_buffer("means", torch.zeros(width))
        self.register_buffer("direct_places", torch.zeros(n_direct, dtype=torch.int64))

        variables = torch.repeat_interleave(counts)
        codes = torch.arange(width) - (counts.cumsum(0) - counts)[variables]
        codes += counts[variables] == 1
        slots = torch.full((n_variables, max(sizes)), width + 1)
        slots[:, 0] = width
        slots[variables, codes] = torch.arange(width)
        degrees = 1 + (2 * torch.arange(n_hidden) + 1) * (n_variables - 1) // max(1, 2 * n_hidden)
        tables = {"variables": variables, "codes": codes, "slots": slots, "degrees": degrees}
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

        self.pass_width, self.cursor_width = slots.numel() + n_hidden, width + n_hidden
        self.multiplications = width * (n_hidden + width // 2 * bool(n_direct))

    def weights(self) -> list[nn.Parameter]:
        return [self.direct_weights, self.hidden_weights]

    @property
    def steps(self) -> Tensor:
        """(columns,): when each is written."""
        return self.order.argsort()[self.variables]

    @property
    def reads(self) -> Tensor:
        """(hidden, columns): whether the weight is one of W, and not of V."""
        return self.steps < self.degrees[:, None]

    def direct_matrix(self) -> Tensor:
        """(inputs, logits)."""
        width = len(self.bias)
        flat = self.bias.new_zeros(width * width)
        return flat.index_copy_(0, self.direct_places, self.direct_weights).view(width, width)

    def encode(self, values: Tensor) -> Tensor:
        """(rows, columns): the indicators."""
        if self.is_binary:
            return values.float()
        values = values.index_select(1, self.variables)
        ones = (values == self.codes).float()
        return ones + (values - values.detach()).float() if values.requires_grad else ones

    def forward(self, values: Tensor, dropout: float = 0.0) -> Tensor:
        inputs = self.encode(values) - self.means
        reading = self.hidden_weights * self.reads
        hidden = functional.linear(inputs, reading, self.hidden_bias).relu()
        hidden = functional.dropout(hidden, dropout)
        logits = self.bias + hidden @ (self.hidden_weights - reading)
        if len(self.direct_weights):
            logits = logits + inputs @ self.direct_matrix()
        if self.is_binary:
            return logits[:, :, None]
        padding = logits.new_tensor([0, -math.inf]).expand(len(logits), 2)
        padded = torch.cat([logits, padding], dim=1).index_select(1, self.slots.flatten())
        return padded.unflatten(1, self.slots.shape)

    def cursor(self, n_rows: int) -> Cursor:
        return _MadeCursor(self, n_rows)


class _MadeCursor(Cursor):
    """Columns are in the order of the steps. Each hidden unit is worked out once, at its degree."""

    def __init__(self, made: Made, n_rows: int) -> None:
        columns, order = made.steps.argsort(stable=True), made.order.tolist()
        self.bias, self.means = made.bias[columns], made.means[columns]
        self.hidden_bias, self.weights = made.hidden_bias, made.hidden_weights[:, columns]
        self.direct = (
            made.direct_matrix()[columns][:, columns] if len(made.direct_weights) else None
        )
        self.starts = [0, *accumulate(n_columns(made.sizes[variable]) for variable in order)]
        steps = torch.arange(len(order) + 1, device=columns.device)
        self.n_ready = torch.searchsorted(made.degrees, steps, right=True).tolist()
        self.state = [made.bias.new_empty(n_rows, width) for width in self.weights.shape[::-1]]

    def logits(self, step: int) -> Tensor:
        inputs, hidden = self.state
        (start, end), ready = self.starts[step : step + 2], self.n_ready[step]
        logits = self.bias[start:end] + hidden[:, :ready] @ self.weights[:ready, start:end]
        if self.direct is not None:
            logits += inputs[:, :start] @ self.direct[:start, start:end].contiguous()
        return logits

    def write(self, step: int, values: Tensor) -> None:
        inputs, hidden = self.state
        (start, end), units = self.starts[step : step + 2], slice(*self.n_ready[step : step + 2])
        inputs[:, start:end] = indicators(values, end - start) - self.means[start:end]
        if units.start < units.stop:
            weights, bias = self.weights[units, :end], self.hidden_bias[units]
            hidden[:, units] = functional.linear(inputs[:, :end], weights, bias).relu_()
