"""The Chow-Liu tree."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gencomp.families.tree.counts import PairCounts
from gencomp.families.tree.distribution import Forest
from gencomp.families.tree.options import TreeOptions
from gencomp.families.tree.structure import strongest_forest
from gencomp.fitting.base import ClosedForm, Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch


class Tree(Model[TreeOptions]):
    """p(x) = Π_i p(x_i | x_parent(i)), on the tree with the most mutual information.

    completed = gencomp.fit(gencomp.Tree(), x).max_product(rows_with_gaps)
    """

    family = "tree"
    options_class = TreeOptions
    kinds = ("binary", "categorical")
    starts_from_weights = True

    def sizing(self, problem: Problem, asked: TreeOptions) -> dict[str, Any]:
        largest = max(problem.schema.sizes) * problem.width
        can_bind = problem.budget is not None and problem.budget < largest
        return {"max_parameters": problem.budget} if can_bind else {}

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return [{"alpha": alpha} for alpha in (1.0, 0.03, 0.3, 3.0)]

    def build(self) -> Forest:
        return Forest(self.schema, torch.full((len(self.schema),), len(self.schema)))

    def start(self, rows: Batch) -> Forest:
        sizes, options = self.schema.sizes, self.options
        counts = PairCounts(rows, sizes, options.alpha)
        parents = strongest_forest(counts.information().numpy(), sizes, options.max_parameters)
        forest = Forest(self.schema, torch.from_numpy(parents))
        forest.set_tables([counts.log_table(*family) for family in _with_parents(forest)])
        self.require_within(options.max_parameters, forest.logits.numel())
        return forest

    def restore(self, state: Mapping[str, Tensor]) -> Forest:
        return Forest(self.schema, state["layout_parents"])

    def fitting(self) -> Fitting:
        return ClosedForm()

    def edges(self) -> list[tuple[str, str]]:
        """The names of each parent and its child."""
        self.require_fitted()
        names = [variable.name for variable in self.schema.variables]
        pairs = _with_parents(self.distribution)
        return [(names[parent], names[child]) for child, parent in pairs if parent is not None]


def _with_parents(forest: Forest) -> list[tuple[int, int | None]]:
    n = len(forest.parents)
    return [(child, parent if parent < n else None) for child, parent in enumerate(forest.parents)]
