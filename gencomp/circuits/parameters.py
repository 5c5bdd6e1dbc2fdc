"""Between a circuit's logits, its table of probabilities (see `Layout`), and expected counts."""

import torch
from torch import Tensor

from gencomp.circuits.layout import Layout

LOGIT_LIMIT = 16.0  # keeps Bernoullis inside [1e-7, 1 - 1e-7]
LEAST_COUNT = 1e-10


class Parametrisation:
    """A Bernoulli has one logit, and a sum takes the softmax of its own."""

    def __init__(self, layout: Layout) -> None:
        self.shapes = layout.weight_shapes()
        self.sizes = [2 * layout.n_bernoullis, layout.n_weights]
        self.variables = layout.bernoulli_owners()[1]

    def sums(self, values: Tensor) -> list[Tensor]:
        """Views with one sum to a row."""
        parts = values.split([n * fan_in for n, fan_in in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def table(self, leaf_logits: Tensor, sum_logits: Tensor) -> Tensor:
        table = leaf_logits.new_empty(sum(self.sizes))
        leaves, weights = table.split(self.sizes)
        logits = leaf_logits.clamp(-LOGIT_LIMIT, LOGIT_LIMIT)
        torch.stack([-logits, logits], dim=1, out=leaves.view(-1, 2)).sigmoid_()
        for own, out in zip(self.sums(sum_logits), self.sums(weights), strict=True):
            torch.softmax(own, dim=1, out=out)
        return table

    def maximise(self, counts: Tensor, alphas: tuple[float, float]) -> tuple[Tensor, Tensor]:
        """The logits of the normalised counts, with a pseudo-count for leaves and one for sums."""
        leaves, weights = (
            part.add(max(alpha, LEAST_COUNT)).log_()
            for part, alpha in zip(counts.split(self.sizes), alphas, strict=True)
        )
        return leaves[1::2] - leaves[::2], weights

    def shrunk(self, counts: Tensor, rows: float) -> Tensor:
        """The counts with so many rows added to each Bernoulli, at its variable's overall rate.

        Add-α smoothing pulls toward one half, which costs dearly where most values are 0.
        """
        counts = counts.clone()
        leaves = counts[: self.sizes[0]].view(-1, 2)
        totals = torch.ones(int(self.variables.max()) + 1, 2).index_add_(0, self.variables, leaves)
        leaves += (rows * totals / totals.sum(dim=1, keepdim=True)).index_select(0, self.variables)
        return counts

    def gradient(self, counts: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """∂ Σ log p / ∂ logit = count - probability · the counts of its node. Reuses `counts`."""
        (leaves, weights), (leaf_table, weight_table) = (
            counts.split(self.sizes),
            table.split(self.sizes),
        )
        for own, shares in zip(self.sums(weights), self.sums(weight_table), strict=True):
            own.addcmul_(shares, own.sum(dim=1, keepdim=True), value=-1)
        return leaves[1::2] * leaf_table[::2] - leaves[::2] * leaf_table[1::2], weights
