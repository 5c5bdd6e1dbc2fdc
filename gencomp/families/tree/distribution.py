"""A forest of conditional tables, whose queries pass messages up and then down."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from gencomp.common.chunks import by_chunks
from gencomp.common.draws import choose
from gencomp.families.tree.structure import from_the_roots
from gencomp.models.exact import Summable
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Forest(Summable):
    """p(x) = Π_i p(x_i | x_parent(i)).

    The roots' parent is one more variable, the last, which has a single value. The *cells* are the
    entries of all tables in a row, and a *context* is a variable with one value of its parent. A
    binary variable has one logit in each context, and any other has one for each value.
    """

    layout_parents: Tensor
    firsts: Tensor  # (variables,): where each table begins among the cells
    contexts: Tensor  # (cells,)
    is_free: Tensor  # (cells,): whether it has a logit

    def __init__(self, schema: Schema, parents: Tensor) -> None:
        super().__init__(schema)
        parents, sizes = parents.cpu().clone(), torch.tensor([*schema.sizes, 1])
        self.parents: list[int] = parents.tolist()
        self.order = from_the_roots(parents.numpy())
        n_cells = sizes[parents] * sizes[:-1]
        self.n_cells, self.row_width = n_cells.tolist(), int(sizes.sum())
        lengths = sizes[:-1].repeat_interleave(sizes[parents])
        is_free = torch.ones(int(n_cells.sum()), dtype=torch.bool)
        is_free[(lengths.cumsum(dim=0) - lengths)[lengths == 2]] = False
        self.register_buffer("layout_parents", parents)
        self.register_buffer("firsts", n_cells.cumsum(dim=0) - n_cells, persistent=False)
        self.register_buffer("contexts", torch.repeat_interleave(lengths), persistent=False)
        self.register_buffer("is_free", is_free, persistent=False)
        self.logits = nn.Parameter(torch.zeros(int(is_free.sum())))

    def set_tables(self, log_tables: list[Tensor]) -> None:
        logits = [t[:, 1] - t[:, 0] if t.shape[1] == 2 else t.flatten() for t in log_tables]
        self.logits.copy_(torch.cat(logits))

    def _log_cells(self) -> Tensor:
        zeros = torch.zeros_like(self.is_free, dtype=torch.float64)
        logits = zeros.masked_scatter(self.is_free, self.logits.double())
        return logits - zeros.index_add(0, self.contexts, logits.exp())[self.contexts].log()

    def _tables(self) -> list[Tensor]:
        """Each variable's (parent's values, own values), as probabilities."""
        parts = self._log_cells().exp().split(self.n_cells)
        return [part.view(-1, size) for part, size in zip(parts, self.schema.sizes, strict=True)]

    def _upward(
        self, rows: Batch, tables: list[Tensor], send: Callable[[Tensor, Tensor], Tensor] = torch.mm
    ) -> tuple[list[Tensor], Tensor]:
        """Each variable's (values, rows) likelihood of what is seen in its subtree, and log p.

        A likelihood is scaled to a largest value of 1. Messages are gathered as logarithms, since a
        variable may have hundreds of children.
        """
        values, missing = rows.values.T.contiguous(), rows.missing.T.contiguous()
        codes = torch.arange(max(self.schema.sizes), device=values.device)[:, None]
        nothing = tables[0].new_zeros(1, len(rows))
        gathered, likelihoods = [nothing] * (len(tables) + 1), [nothing] * len(tables)
        for variable in reversed(self.order):
            table, parent = tables[variable], self.parents[variable]
            allowed = (values[variable] == codes[: table.shape[1]]) | missing[variable]
            logs = gathered[variable].where(allowed, -torch.inf)
            scale = logs.detach().amax(dim=0)
            likelihoods[variable] = (logs - scale).exp()
            gathered[parent] = gathered[parent] + send(table, likelihoods[variable]).log() + scale
        return likelihoods, gathered[-1][0]

    def _downward(
        self, tables: list[Tensor], likelihoods: list[Tensor], pick: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Rows in which `pick` has chosen each value by its weight given the parent's."""
        codes = likelihoods[0].new_zeros(len(tables) + 1, likelihoods[0].shape[1]).long()
        for variable in self.order:
            given_parent = tables[variable].index_select(0, codes[self.parents[variable]])
            codes[variable] = pick(given_parent * likelihoods[variable].T)
        return codes[:-1].T.float()

    def log_prob(self, rows: Batch) -> Tensor:
        if rows.has_gaps:
            return self._upward(rows, self._tables())[1]
        codes = nn.functional.pad(rows.values.long(), (0, 1))
        sizes = codes.new_tensor(self.schema.sizes)
        cells = self.firsts + codes[:, self.layout_parents] * sizes + codes[:, :-1]
        return self._log_cells()[cells].sum(dim=1)

    def differentiable_log_prob(self, rows: Batch) -> Tensor:
        return self.log_prob(rows)

    def marginals(self, rows: Batch) -> Tensor:
        tables = self._tables()
        likelihoods = self._upward(rows, tables)[0]
        found = tables[0].new_zeros(len(tables) + 1, max(self.schema.sizes), len(rows))
        found[-1, 0] = 1
        for variable in self.order:
            table, likelihood = tables[variable], likelihoods[variable]
            from_above = found[self.parents[variable], : len(table)] / (table @ likelihood)
            found[variable, : len(likelihood)] = likelihood * (table.T @ from_above)
        by_value = found[:-1].permute(2, 0, 1).float()
        return by_value[:, :, 1] if self.schema.is_binary else by_value

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        tables = self._tables()
        likelihoods = self._upward(rows, tables)[0]
        return self._downward(tables, likelihoods, lambda weights: choose(weights, generator))

    def max_product(self, rows: Batch) -> Tensor:
        """On a tree it is the most probable completion."""
        tables = self._tables()
        likelihoods = self._upward(rows, tables, _best_products)[0]
        return self._downward(tables, likelihoods, lambda weights: weights.argmax(dim=1))

    def details(self) -> dict[str, Any]:
        return {"edges": len(self.parents) - self.parents.count(len(self.parents))}


def _best_products(table: Tensor, likelihood: Tensor) -> Tensor:
    """table @ likelihood, with the largest term in place of each sum."""
    best = by_chunks(
        lambda part: (table[:, :, None] * part.T).amax(dim=1).T, likelihood.T, table.numel()
    )
    return best.T
