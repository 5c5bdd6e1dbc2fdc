"""The contingency table of every pair of variables, and what a tree takes from them."""

import torch
from torch import Tensor

from gencomp.common.chunks import chunks
from gencomp.common.memory import require_memory
from gencomp.rows.batch import Batch
from gencomp.simd.products import binary_product


class PairCounts:
    """A row counts by its weight, in the table of each pair that it has both values of.

    The tables are the blocks of one matrix, with a row and a column for each value.
    """

    def __init__(self, rows: Batch, sizes: tuple[int, ...], alpha: float) -> None:
        n_values, self.alpha = sum(sizes), alpha
        require_memory(48 * n_values**2, f"Counting the pairs of {n_values:,} values")
        self.sizes = torch.tensor(sizes)
        self.variables = torch.repeat_interleave(self.sizes)
        firsts = self.sizes.cumsum(dim=0) - self.sizes
        self.blocks = [slice(at, at + n) for at, n in zip(firsts.tolist(), sizes, strict=True)]
        self.counts = torch.zeros(n_values, n_values, dtype=torch.float64)
        for chunk in chunks(rows, n_values):
            on = torch.zeros(len(chunk), n_values, dtype=torch.bool)
            on.scatter_(1, firsts + chunk.values, ~chunk.missing)
            weighted = on.float() if chunk.weights is None else on * chunk.weights.float()[:, None]
            self.counts += binary_product(on.T, weighted)
        singles = self.counts.diagonal() + alpha
        self.rates = singles / self._by_variable(singles)[self.variables]

    def _by_variable(self, values: Tensor) -> Tensor:
        """Sums over each variable's values, along the first axis."""
        sums = values.new_zeros(len(self.sizes), *values.shape[1:])
        return sums.index_add_(0, self.variables, values)

    def information(self) -> Tensor:
        """(variables, variables): I(x_i; x_j) in nats, of tables smoothed towards independence."""
        total, prior = self._by_variable, self.alpha * self.sizes[self.variables] * self.rates
        joint = torch.addr(self.counts, prior, prior, alpha=1 / self.alpha)
        margins = total(joint).T
        n_rows, margin_terms = total(margins), total(margins.xlogy(margins))
        terms = total(total(joint.xlogy_(joint)).T) - margin_terms - margin_terms.T
        return (terms / n_rows + n_rows.log()).clamp(min=0)

    def log_table(self, child: int, parent: int | None) -> Tensor:
        """(parent's values, child's values): log p(child | parent). A root has one row."""
        rates = self.rates[self.blocks[child]]
        if parent is None:
            return rates.log()[None]
        table = self.counts[self.blocks[parent], self.blocks[child]]
        return (table + self.alpha * len(rates) * rates).log().log_softmax(dim=1)
