"""Shallow circuits of full layers: the paper's SPN and the RAT-SPN."""

import math
from collections.abc import Callable
from typing import Any, Literal

from pydantic import PositiveInt
from torch import Tensor

from gencomp.circuits import shallow
from gencomp.circuits.regions import Region, Sums, count_parameters
from gencomp.circuits.splitting import make_splits, random_splits
from gencomp.codes import as_bits
from gencomp.models.base import Problem
from gencomp.models.circuit import Circuit, CircuitOptions


class SPNOptions(CircuitOptions):
    region_graph: Literal["random", "spatial", "learned"] = "spatial"
    n_replicas: PositiveInt = 20
    n_components: PositiveInt = 12
    depth: PositiveInt = 4


class SPN(Circuit[SPNOptions]):
    """The paper's network: replicas of a shallow tree of full layers, mixed at the root."""

    family = "spn"
    options_class = SPNOptions

    def defaults(self, problem: Problem) -> dict[str, Any]:
        def size(n_replicas: int, n_components: int) -> int:
            splits = random_splits(1, self.seed)
            one = shallow.paper_spn(problem.n_variables, splits, self.options.depth, n_components)
            return n_replicas * count_parameters(one, self.leaf_costs)

        chosen = super().defaults(problem) | _steady_em(problem)
        chosen["region_graph"] = "spatial" if problem.image_shape else "learned"
        if not problem.paper_sizes:
            given = (self.given.get("n_replicas"), self.given.get("n_components"))
            chosen["n_replicas"], chosen["n_components"] = largest_sizes(
                size, problem.ceiling, *given
            )
        if problem.recipe == "paper":
            chosen |= {"optimizer": "adam", "start": "noise", "epochs": 300, "patience": None}
        if problem.recipe == "paper" or self.given.get("optimizer") == "adam":
            chosen["batch_size"] = 64
        return chosen

    def structure(self, rows: Tensor) -> Region:
        options = self.options
        splits = make_splits(
            options.region_graph, options.n_replicas, as_bits(rows), self.image_shape, self.seed
        )
        return shallow.paper_spn(self.n_variables, splits, options.depth, options.n_components)


class RATOptions(CircuitOptions):
    depth: PositiveInt = 4  # D
    n_replicas: PositiveInt = 20  # R
    n_inputs: PositiveInt = 12  # I
    n_sums: PositiveInt = 12  # S
    n_roots: PositiveInt = 1  # C


class RATSPN(Circuit[RATOptions]):
    """A random and tensorised SPN (Peharz et al. 2020). Several roots are mixed into one."""

    family = "rat_spn"
    options_class = RATOptions

    def defaults(self, problem: Problem) -> dict[str, Any]:
        def widths(width: int) -> dict[str, int]:
            return {name: self.given.get(name, width) for name in ("n_inputs", "n_sums")}

        def size(n_replicas: int, width: int) -> int:
            options = self.options.model_copy(update={"n_replicas": 1} | widths(width))
            return n_replicas * count_parameters(
                self._network(problem.n_variables, options), self.leaf_costs
            )

        n_replicas, width = largest_sizes(size, problem.ceiling, self.given.get("n_replicas"), None)
        adam = {"optimizer": "adam", "start": "noise", "batch_size": 100, "epochs": 200}
        by_adam = self.given.get("optimizer") == "adam"
        return (
            super().defaults(problem)
            | _steady_em(problem)
            | {"n_replicas": n_replicas}
            | widths(width)
            | (adam if by_adam else {})
        )

    def structure(self, rows: Tensor) -> Region:
        return self._network(self.n_variables, self.options)

    def _network(self, n_variables: int, options: RATOptions) -> Region:
        splits = random_splits(options.n_replicas, self.seed)
        sizes = (options.depth, options.n_inputs, options.n_sums, options.n_roots)
        roots = shallow.rat_spn(n_variables, splits, *sizes)
        return roots if options.n_roots == 1 else Sums([[roots]], 1)


def _steady_em(problem: Problem) -> dict[str, Any]:
    """Leaves over many variables lose a row for good once one noisy step has ruled it out.

    So wide data gets large batches, no momentum, and some shrinkage however many rows it has.
    """
    if problem.n_rows < 40_000 or problem.n_variables < 200:
        return {}
    steps = {"momentum": 0.0, "step_size": 0.6, "last_step_size": 0.01}
    smoothing = {"alpha": 0.02, "sum_alpha": 0.02, "shrinkage": 1.0}
    length = (
        problem.batching(100, 1024) if problem.recipe == "quick" else problem.batching(700, 2048)
    )
    return steps | smoothing | length


def largest_sizes(
    size: Callable[[int, int], int], budget: int, replicas: int | None, width: int | None
) -> tuple[int, int]:
    """Replicas and width, where not given, that fill the budget in the paper's ratio, 20 : 12."""
    if width is None:
        width = 1
        while (
            size(replicas or math.ceil((width + 1) * 20 / 12), width + 1) <= budget and width < 64
        ):
            width += 1
    return replicas or max(1, min(budget // size(1, width), 200)), width
