"""A mixture read as latent classes: what it says of each, and how sure its optimum is."""

from typing import Any

import torch
from torch import Tensor, nn

from gencomp.rows.schema import Schema

SAME_OPTIMUM = 0.05  # nats, over all rows


class LatentClasses(nn.Module):
    """For a distribution whose parameters all have the classes on their first axis."""

    schema: Schema
    log_weights: Tensor
    restarts: dict[str, int] = {}  # noqa: RUF012

    def finish(self, objectives: list[float]) -> None:
        """Number the classes from the largest. The restarts ended at these `objectives`."""
        order = self.log_weights.argsort(descending=True, stable=True)
        for parameter in self.parameters():
            parameter.copy_(parameter[order])
        n_best = sum(max(objectives) - objective <= SAME_OPTIMUM for objective in objectives)
        self.restarts = {"restarts": len(objectives), "reached_best": n_best}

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
