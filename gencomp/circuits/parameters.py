"""Between a circuit's parameters, the table that the passes read (see `Layout`), and counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gencomp.circuits.features import Features
from gencomp.circuits.layout import WIDTH, Layout
from gencomp.rows.batch import Batch

LEAST_COUNT = 1e-10
START_LIMIT = math.log(0.98 / 0.02)


class Table(NamedTuple):
    entries: Tensor  # the leaves' expected features, then the sum weights
    leaf_log2s: Tensor  # the coefficients of the leaves' features
    unit_log2s: Tensor | None = None  # (units,), added to each leaf unit


class Parametrisation(nn.Module):
    """Leaf parameters lie family by family. A sum takes the softmax of its logits."""

    columns: Tensor  # the feature of each leaf entry

    def __init__(self, layout: Layout, features: Features) -> None:
        super().__init__()
        self.layout, self.shapes = layout, layout.weight_shapes()
        self.sizes = [layout.n_leaf_entries, layout.n_weights]
        variables = layout.leaf_owners()[1].numpy()
        self.leaves = features.of_leaves(variables)
        counts = zip(self.leaves.counts, self.leaves.families, strict=True)
        self.leaf_sizes = [count * family.n_parameters for count, family in counts]
        columns = features.columns(variables)
        self.register_buffer("columns", torch.from_numpy(columns), persistent=False)

    def sums(self, values: Tensor) -> list[Tensor]:
        """Views with one sum to a row."""
        parts = values.split([n * fan_in for n, fan_in in self.shapes])
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]

    def _own(self, leaf_parameters: Tensor) -> list[Tensor]:
        parts = zip(leaf_parameters.split(self.leaf_sizes), self.leaves.counts, strict=True)
        return [part.view(count, -1) for part, count in parts]

    def table(self, leaf_parameters: Tensor, sum_logits: Tensor) -> Table:
        families = zip(self.leaves.families, self._own(leaf_parameters), strict=True)
        means, log2s = zip(*(family.table(own) for family, own in families), strict=True)
        if sum_logits.requires_grad:  # autograd cannot write into place
            softmaxes = (logits.softmax(dim=1).flatten() for logits in self.sums(sum_logits))
            return Table(torch.cat([self.leaves.join(means), *softmaxes]), self.leaves.join(log2s))
        entries = leaf_parameters.new_empty(sum(self.sizes))
        leaves, weights = entries.split(self.sizes)
        leaves.copy_(self.leaves.join(means))
        for logits, out in zip(self.sums(sum_logits), self.sums(weights), strict=True):
            torch.softmax(logits, dim=1, out=out)
        return Table(entries, self.leaves.join(log2s))

    def at_peaks(self, table: Table) -> Table:
        """For max-product: every leaf starts at its peak, and an observed value takes that back."""
        units, log2s = self.layout.leaf_owners()[0].to(table.entries.device), []
        unit_log2s = table.entries.new_zeros(int(self.layout.regions[:, WIDTH].sum()))
        groups = zip(self.leaves.members(), self.leaves.split(table.leaf_log2s), strict=True)
        for (family, members), own in groups:
            peaks = family.peaks(own)
            unit_log2s.index_add_(0, units[members], peaks)
            log2s.append(own - peaks[:, None] * own.new_tensor(family.observed))
        return Table(table.entries, self.leaves.join(log2s), unit_log2s)

    def fitted(self, leaf_counts: Tensor, alpha: float) -> Tensor:
        pseudo = max(alpha, LEAST_COUNT)
        return _flat(
            [
                family.fitted(own.add(own.new_tensor(family.neutral), alpha=pseudo))
                for family, own in zip(
                    self.leaves.families, self.leaves.split(leaf_counts), strict=True
                )
            ]
        )

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        if self.leaves.sizes.all():
            return counts.clamp_(min=floors)
        (leaves, weights), (leaf_floors, weight_floors) = (
            tensor.split(self.sizes) for tensor in (counts, floors)
        )
        groups = zip(
            self.leaves.families, *map(self.leaves.split, (leaves, leaf_floors)), strict=True
        )
        leaves = self.leaves.join([family.floored(*pair) for family, *pair in groups])
        return torch.cat([leaves, weights.clamp(min=weight_floors)])

    def maximise(
        self, counts: Tensor, features: Features, alphas: tuple[float, float], shrinkage: float
    ) -> tuple[Tensor, Tensor]:
        """The parameters for these counts, with a pseudo-count for leaves and one for sums.

        Each leaf also gets `shrinkage` rows at its variable's overall rates. Add-α smoothing
        pulls toward one half, which costs dearly where most values are 0.
        """
        leaves, weights = counts.split(self.sizes)
        if shrinkage:
            totals = leaves.new_zeros(int(features.widths.sum()))
            overall = features.shares(totals.index_add_(0, self.columns, leaves))
            leaves = leaves.add(overall.index_select(0, self.columns), alpha=shrinkage)
        return self.fitted(leaves, alphas[0]), weights.add(max(alphas[1], LEAST_COUNT)).log_()

    def gradient(
        self, counts: Tensor, table: Table, leaf_parameters: Tensor
    ) -> tuple[Tensor, Tensor]:
        """∂ Σ log p / ∂ logit = count - probability · the counts of its node. Reuses `counts`."""
        (leaves, weights), (means, shares) = (
            counts.split(self.sizes),
            table.entries.split(self.sizes),
        )
        for own, own_shares in zip(self.sums(weights), self.sums(shares), strict=True):
            own.addcmul_(own_shares, own.sum(dim=1, keepdim=True), value=-1)
        parts = (self.leaves.split(leaves), self.leaves.split(means), self._own(leaf_parameters))
        groups = zip(self.leaves.families, *parts, strict=True)
        return _flat([family.gradient(*own) for family, *own in groups]), weights

    def near_rows(self, rows: Batch, features: Features, generator: torch.Generator) -> Tensor:
        """Leaf parameters with each unit near one of the rows.

        With CP layers, unit k of every region takes the same row: the circuit starts close to a
        mixture, which EM then refines.
        """
        widths = self.layout.regions[:, WIDTH]
        chosen = torch.randint(len(rows), (int(widths.sum()),), generator=generator)
        if len(self.layout.diagonal_weights()):
            chosen = chosen[torch.cat([torch.arange(width) for width in widths])]
        units, variables = self.layout.leaf_owners()
        cells = Batch(rows.values, rows.observed).map(lambda cells: cells[chosen[units], variables])
        values = features.standardised(cells.floats(), variables)
        overall, parts = self.leaves.split(features.overall(rows)[self.columns]), []
        for (family, members), usual in zip(self.leaves.members(), overall, strict=True):
            own = family.features(values[members])
            parts.append(usual.lerp(own.where(own.any(dim=1, keepdim=True), usual), 0.8))
        return self.fitted(self.leaves.join(parts), 0).clamp_(-START_LIMIT, START_LIMIT)


def _flat(parts: Sequence[Tensor]) -> Tensor:
    return parts[0].flatten() if len(parts) == 1 else torch.cat([part.flatten() for part in parts])
