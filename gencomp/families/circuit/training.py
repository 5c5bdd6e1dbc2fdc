"""How circuits that model a density are trained, and for how long."""

import math
from typing import Any

import torch
from torch import Tensor

from gencomp.em.loop import Schedule
from gencomp.families.circuit.distribution import SumProductNetwork, Traits
from gencomp.families.circuit.options import CircuitOptions
from gencomp.fitting.base import Fitting
from gencomp.fitting.em import ExpectationMaximisation
from gencomp.fitting.gradient import HandGradient
from gencomp.models.options import OFF
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch

# On a small table every update takes all rows and a whole step, and is worth several.
PLAIN_EM = {"batch_size": OFF, "step_size": 1, "last_step_size": 1, "momentum": 0}
WORTH = 6


def takes_plain_em(problem: Problem, asked: CircuitOptions) -> bool:
    """Whole steps would be too noisy on batches, and Adam needs more updates."""
    return problem.is_tiny and not asked.batch_size and asked.optimizer == "em"


def em_defaults(problem: Problem, asked: CircuitOptions, most_updates: int) -> dict[str, Any]:
    updates = min(most_updates, max(600, problem.n_rows // 16))
    usual = problem.batching(updates, problem.by_rows(512, 1024))
    if takes_plain_em(problem, asked):
        usual = PLAIN_EM | {"epochs": math.ceil(problem.lengths.get("updates", updates) / WORTH)}
    return usual | {
        "patience": 20,
        "sum_alpha": problem.by_rows(0.05, 0.01),
    }


def smoothings(problem: Problem) -> list[dict[str, Any]]:
    if problem.has_preset_sizes:
        return [{}]
    return [{}, {"alpha": 0.01, "shrinkage": 15}, {"alpha": 0.3, "sum_alpha": 0.02, "shrinkage": 0}]


def traits_of(options: CircuitOptions) -> Traits:
    return Traits(options.start, (options.alpha, options.sum_alpha), options.shrinkage)


def schedule_of(options: CircuitOptions) -> Schedule:
    return Schedule(options.epochs, options.step_size, options.last_step_size, options.momentum)


def fitting_of(options: CircuitOptions) -> Fitting:
    if options.optimizer == "em":
        return ExpectationMaximisation(schedule_of(options))
    return CircuitAdam([options.learning_rate], decay=False)


class CircuitAdam(HandGradient):
    """The gradient comes from the same expected counts as EM's."""

    def optimizer(self, model: Any) -> Any:
        return torch.optim.Adam(model.parameters(), self.peak_rates[0], fused=True)

    def update(
        self, network: SumProductNetwork, optimizer: Any, batch: Batch, generator: torch.Generator
    ) -> Tensor:
        log_likelihood = network.set_gradients(batch, network.counting(batch))
        optimizer.step()
        return log_likelihood
