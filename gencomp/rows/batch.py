"""Rows as readers give them, and as models, fingerprints and writers take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gencomp.common.chunks import chunks


@dataclass(frozen=True, eq=False)
class Batch:
    """A discrete value is its code: its place among its variable's values in the `Schema`.

    `values` has the smallest integer type that holds the codes, so binary rows are uint8. With a
    real variable it has a float type, and that variable is in the user's own units.
    """

    values: Tensor  # (rows, variables), and 0 where nothing is observed
    observed: Tensor | None = None  # (rows, variables), bool; None if every value is
    weights: Tensor | None = None  # (rows,); None if each row counts once
    labels: Tensor | None = None  # (rows,): places among the classes, or -1 for no label

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        if any(batch.observed is not None for batch in batches):
            batches = [replace(batch, observed=~batch.missing) for batch in batches]
        fields = zip(*(batch.tensors for batch in batches), strict=True)
        joined: Any = (None if parts[0] is None else torch.cat(parts) for parts in fields)
        return cls(*joined)

    @property
    def tensors(self) -> tuple[Any, ...]:
        return self.values, self.observed, self.weights, self.labels

    @property
    def shape(self) -> torch.Size:
        return self.values.shape

    def __len__(self) -> int:
        return len(self.values)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        mapped: Any = (None if tensor is None else function(tensor) for tensor in self.tensors)
        return Batch(*mapped)

    def __getitem__(self, rows: slice | Tensor) -> "Batch":
        if isinstance(rows, Tensor) and rows.dtype == torch.int64:  # several times faster
            return self.map(lambda tensor: tensor.index_select(0, rows.to(tensor.device)))
        return self.map(lambda tensor: tensor[rows])

    def split(self, size: int) -> list["Batch"]:
        return [self[first : first + size] for first in range(0, max(1, len(self)), size)]

    def to(self, device: torch.device | str, **options: Any) -> "Batch":
        return self.map(lambda tensor: tensor.to(device, **options))

    @property
    def has_gaps(self) -> bool:
        return self.observed is not None and not self.observed.all()

    @property
    def missing(self) -> Tensor:
        if self.observed is None:
            return torch.zeros_like(self.values, dtype=torch.bool)
        return ~self.observed

    def hide(self, mask: Tensor) -> "Batch":
        """The same rows, with the values under `mask` unobserved too."""
        observed = ~mask.expand_as(self.values) if self.observed is None else self.observed & ~mask
        return replace(self, values=self.values * observed, observed=observed)

    def filled(self, guesses: Tensor) -> Tensor:
        """The observed values, and `guesses` in the gaps."""
        values = self.values.to(torch.promote_types(self.values.dtype, guesses.dtype))
        return values if self.observed is None else values.where(self.observed, guesses)

    def floats(self) -> Tensor:
        """The values, with NaN in the gaps."""
        return self.filled(self.values.new_full((), torch.nan, dtype=torch.float32))

    def rates(self, alpha: float = 1.0) -> Tensor:
        """Each binary variable's share of ones among its observed values, with add-α smoothing."""
        ones, observed = self.values.new_zeros(2, self.shape[1], dtype=torch.float64)
        for chunk in chunks(self):
            ones += chunk.values.float().sum(dim=0)
            observed += len(chunk) if chunk.observed is None else chunk.observed.float().sum(dim=0)
        return ((ones + alpha) / (observed + 2 * alpha)).nan_to_num(0.5).float()
