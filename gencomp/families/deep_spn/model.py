"""Our best circuit: deep trees of CP layers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from gencomp.circuits import deep, information
from gencomp.circuits.regions import Region, Sums
from gencomp.circuits.splitting import make_splits
from gencomp.common.memory import require_room
from gencomp.common.seeds import stream
from gencomp.data.splits import Batches, Parts, Splits
from gencomp.em.loop import EM
from gencomp.families.circuit import training
from gencomp.families.circuit.distribution import SumProductNetwork, Traits, leaf_costs
from gencomp.families.deep_spn.options import DeepOptions
from gencomp.fitting.base import Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem, Recipe
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

LEARNED_GRAPHS = ("chow_liu", "bisection")
TRIAL_ROWS = 10_000
TRIAL_PARAMETERS = 100_000
TRIAL = Recipe("trial", {"any": {"deep_spn": {"updates": 120, "largest_batch": 256}}}, search=False)


class DeepSPN(Model[DeepOptions]):
    """Regions go down to a few variables, and are as wide as their entropy and the budget allow.

    model = gencomp.fit(gencomp.DeepSPN(), x, budget=20_000)
    """

    family = "deep_spn"
    options_class = DeepOptions

    def sizing(self, problem: Problem, asked: DeepOptions) -> dict[str, Any]:
        return (
            training.em_defaults(problem, asked, most_updates=3000)
            | {"max_parameters": problem.ceiling, "alpha": problem.by_rows(0.1, 0.01)}
            | ({"region_graph": "spatial"} if problem.schema.image_shape else {})
        )

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return training.smoothings(problem) + [{"n_replicas": 4}] * (not problem.has_preset_sizes)

    @property
    def _traits(self) -> Traits:
        is_ensemble = self.options.ensemble and self.options.n_replicas > 1
        return training.traits_of(self.options)._replace(is_ensemble=is_ensemble)

    def start(self, rows: Batch) -> SumProductNetwork:
        require_room(self.name, self.options.n_replicas * len(self.schema))  # before any graph
        kind: str = self.options.region_graph
        codes = information.as_categories(rows, self.schema)
        kind = self._better_graph(codes) if kind == "learned" else kind
        network = SumProductNetwork(self.schema, self._graph(kind, codes), self._traits)
        network.facts = {"region_graph": kind}
        return network.started(rows, stream(self.seed, "start"))

    def restore(self, state: Mapping[str, Tensor]) -> SumProductNetwork:
        return SumProductNetwork.restored(self.schema, state, self._traits)

    def fitting(self) -> Fitting:
        return training.fitting_of(self.options)

    def _graph(self, kind: str, rows: Batch) -> Region:
        options, n = self.options, self.options.n_replicas
        if kind == "chow_liu":
            samples = information.resamples(rows, n, self.seed)
            trees = [
                deep.chow_liu_tree(information.mutual_information(sample)) for sample in samples
            ]
        else:
            entropies = information.entropies(rows)
            splits = make_splits(kind, n, rows, self.schema.image_shape, self.seed, shift_all=False)
            sizes = information.sizes_of(rows).numpy()
            quad = options.quad and kind == "spatial"
            trees = [
                deep.bisection_tree(entropies, split, options.leaf_size, quad, sizes)
                for split in splits
            ]
        budget = options.max_parameters - n * (n > 1)
        scale = options.width or deep.largest_scale(trees, budget, leaf_costs(self.schema))
        roots = [tree.circuit(scale) for tree in trees]
        return roots[0] if n == 1 else Sums([[root] for root in roots], 1)

    def _better_graph(self, rows: Batch) -> str:
        """Bisection suits grids and Chow-Liu trees most tables, so try both on a small scale."""
        rows = rows[torch.randperm(len(rows), generator=stream(self.seed, "trial"))[:TRIAL_ROWS]]
        held_out, kept = rows[: len(rows) // 5], rows[len(rows) // 5 :]
        if not len(held_out):
            return "bisection"
        data = Splits(
            Parts(
                kept, held_out, held_out[:0], Schema.of_sizes(information.sizes_of(rows).tolist())
            )
        )
        budget = self.options.max_parameters // self.options.n_replicas

        def merit(graph: str) -> tuple[bool, float]:
            trial = DeepSPN(
                region_graph=graph, max_parameters=max(1, min(budget, TRIAL_PARAMETERS))
            )
            trial.prepare(data, TRIAL, self.seed)
            batches = Batches(kept, trial.options.batch_size)
            EM(trial, kept, training.schedule_of(trial.options)).run(batches.of_epoch)
            return trial.n_parameters <= budget, trial.likelihood(held_out).mean

        return max(LEARNED_GRAPHS, key=merit)
