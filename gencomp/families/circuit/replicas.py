"""Circuits that repeat a shallow tree of full layers: how they fill a budget, and their EM."""

import math
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from gencomp.circuits.regions import Region, count_parameters
from gencomp.circuits.splitting import Split, random_splits
from gencomp.common.memory import require_room
from gencomp.families.circuit.distribution import BYTES_A_PARAMETER, leaf_costs
from gencomp.families.circuit.options import CircuitOptions
from gencomp.families.circuit.training import em_defaults, takes_plain_em
from gencomp.models.options import ModelOptions
from gencomp.models.recipes import Problem, ramp
from gencomp.rows.schema import Schema

WIDEST, MOST_REPLICAS = 64, 200
REPLICAS_A_WIDTH = 20 / 12
SHRINKAGE = 5  # pseudo-rows, where real ones are few

Options = TypeVar("Options", bound=ModelOptions)


class Replicas(Generic[Options]):
    """`network` makes the graph from a schema, a split for each replica, and the options."""

    def __init__(
        self,
        network: Callable[[Schema, Iterable[Split], Options], Region],
        schema: Schema,
        options: Options,
        unit_variance: bool = False,
    ) -> None:
        self.network, self.schema, self.options = network, schema, options
        self.costs = leaf_costs(schema, unit_variance)
        self.widths = [name for name in options.sizes if name not in ("n_replicas", "depth")]

    def size_of_one(self, changes: dict[str, int]) -> int:
        options = self.options.model_copy(update=changes)
        return count_parameters(self.network(self.schema, random_splits(1, 0), options), self.costs)

    def graph(self, n_replicas: int, splits: Callable[[], Iterable[Split]]) -> Region:
        require_room("circuit", n_replicas * self.size_of_one({}), BYTES_A_PARAMETER)
        return self.network(self.schema, splits(), self.options)

    def within(self, budget: int) -> dict[str, Any]:
        """The number of replicas and their widths, where not asked for, that fill it."""

        def widths(width: int) -> dict[str, int]:
            return {name: self.options.unless_set(name, width) for name in self.widths}

        def fits(width: int) -> bool:
            n_replicas = self.options.unless_set("n_replicas", math.ceil(width * REPLICAS_A_WIDTH))
            return n_replicas * self.size_of_one(widths(width)) <= budget

        width = next((width for width in range(1, WIDEST) if not fits(width + 1)), WIDEST)
        n_replicas = max(1, min(budget // self.size_of_one(widths(width)), MOST_REPLICAS))
        return widths(width) | {"n_replicas": n_replicas}


def shallow_em_defaults(problem: Problem, asked: CircuitOptions) -> dict[str, Any]:
    """Leaves over many variables lose a row for good once one noisy step has ruled it out.

    So long and wide data gets large batches, no momentum, and some shrinkage all the same.
    """
    steady = problem.by_rows(0, 1) * ramp(problem.n_variables, (100, 400), 0, 1)

    def towards(usual: float, steadiest: float) -> float:
        return round((1 - steady) * usual + steady * steadiest, 4)

    usual = em_defaults(problem, asked, most_updates=1500)
    if takes_plain_em(problem, asked):
        return usual | {"shrinkage": SHRINKAGE}
    updates = towards(min(1500, max(600, problem.n_rows // 16)), 700)
    return (
        usual
        | problem.batching(updates, towards(problem.by_rows(512, 1024), 2048))
        | {
            "momentum": towards(0.8, 0),
            "step_size": towards(0.3, 0.6),
            "last_step_size": towards(0.001, 0.01),
            "alpha": towards(0.01, 0.02),
            "sum_alpha": towards(usual["sum_alpha"], 0.02),
            "shrinkage": towards(problem.by_rows(SHRINKAGE, 0), 1),
        }
    )
