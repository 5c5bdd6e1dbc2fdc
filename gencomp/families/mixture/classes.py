"""A mixture read as latent classes: what it says of each, and how sure its optimum is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gencomp.em.accelerated import Climb, SparseRows
from gencomp.em.mixture import EMPTY
from gencomp.families.mixture.options import MixtureOptions
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

SAME_OPTIMUM = 0.05  # nats, over all rows


class LatentClasses(nn.Module):
    """For a distribution whose parameters all have the classes on their first axis."""

    schema: Schema
    log_weights: Tensor
    options: MixtureOptions
    restarts: dict[str, int] = {}  # noqa: RUF012

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_derived": {}}

    def _kept(self, rows: Batch, derive: Callable[[Batch], Any]) -> Any:
        """EM asks for the same of the same rows again and again. `finish` lets go of it."""
        kept = vars(self).setdefault("_derived", {})
        if kept.get(derive.__name__, [None])[0] is not rows.values:
            kept[derive.__name__] = rows.values, derive(rows)
        return kept[derive.__name__][1]

    def _sparse(self, rows: Batch) -> SparseRows:
        return SparseRows(rows, self.schema.sizes)

    def _climb(
        self, rows: Batch, probabilities: Tensor, iterations: int, tolerance: float
    ) -> Climb:
        options, shares = self.options, self.log_weights.softmax(dim=0)
        sparse: SparseRows = self._kept(rows, self._sparse)
        return sparse.climb(shares, probabilities, options.alpha, iterations, tolerance)

    def would_split(self, counts: Tensor) -> bool:
        return not self.options.keep_empty and float(counts[:, 0].min()) < EMPTY

    def finish(self, objectives: list[float]) -> None:
        """Number the classes from the largest. The restarts ended at these `objectives`."""
        order = self.log_weights.argsort(descending=True, stable=True)
        for parameter in self.parameters():
            parameter.copy_(parameter[order])
        n_best = sum(max(objectives) - objective <= SAME_OPTIMUM for objective in objectives)
        self.restarts = {"restarts": len(objectives), "reached_best": n_best}
        vars(self).pop("_derived", None)

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        return counts  # without momentum, none can overshoot

    def count_free_parameters(self) -> int:
        per_class = sum(size - 1 if size else 2 for size in self.schema.sizes)
        return len(self.log_weights) * (per_class + 1) - 1

    @torch.no_grad()
    def class_shares(self) -> Tensor:
        return self.log_weights.softmax(dim=0).cpu()

    def details(self) -> dict[str, Any]:
        return dict(self.restarts)

    memory = details

    def recall(self, memory: dict[str, Any]) -> None:
        self.restarts = memory
