"""Rows as readers give them, and as models, fingerprints and writers take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import chunks
from gencomp.common.draws import resampled


@dataclass(frozen=True, eq=False)
class Batch:
    """A discrete value is its code: its place among its variable's values in the `Schema`.

    `values` has the smallest integer type that holds the codes, so binary rows are uint8. With a
    real variable it has a float type, and that variable is in the user's own units.
    """

    values: Tensor  # (rows, variables), and 0 where nothing is observed
    observed: Tensor | None = None  # (rows, variables), bool; None if every value is
    weights: Tensor | None = None  # (rows,), float64; None if each row counts once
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

    @property
    def total_weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    def mean(self, values: Tensor) -> float:
        """Of one number for each row, by weight."""
        if self.weights is None:
            return float(values.mean())
        return float(values.double() @ self.weights.to(values.device)) / self.total_weight

    def informative(self) -> "Batch":
        """The rows that have any value."""
        return self[~self.missing.all(dim=1)] if self.has_gaps else self

    def resampled(self, generator: torch.Generator) -> "Batch":
        """As many rows without weights, in random order, each drawn as often as it weighs."""
        if self.weights is None:
            return self
        drawn = resampled(self.weights / self.weights.sum(), len(self), generator)
        return replace(self, weights=None)[drawn]

    def distinct(self) -> "Batch":
        """Each discrete row once, with the weight of all its copies."""
        marked = self.values.short().masked_fill(self.missing, -1).cpu().numpy()
        _, firsts, places = np.unique(marked.view(f"V{marked[0].nbytes}"), True, True)
        weights = None if self.weights is None else self.weights.cpu().numpy()
        totals = torch.from_numpy(np.bincount(places.ravel(), weights)).double()
        return replace(self[torch.from_numpy(firsts)], weights=totals.to(self.values.device))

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
            weights = ones.new_ones(len(chunk)) if chunk.weights is None else chunk.weights
            ones += weights.float() @ chunk.values.float()
            seen = chunk.observed
            observed += weights.sum() if seen is None else weights.float() @ seen.float()
        return ((ones + alpha) / (observed + 2 * alpha)).nan_to_num(0.5).float()
