"""Our best circuit: deep trees of CP layers."""

from typing import Any, ClassVar

import torch

from gencomp.circuits import deep, information
from gencomp.circuits.regions import Region, Sums
from gencomp.circuits.splitting import make_splits
from gencomp.common.seeds import stream
from gencomp.data.splits import Batches, Parts, Splits
from gencomp.em.loop import EM
from gencomp.models.base import Problem
from gencomp.models.circuit import Circuit
from gencomp.models.options import DeepOptions
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

LEARNED_GRAPHS = ("chow_liu", "bisection")
TRIAL_ROWS = 10_000
TRIAL_PARAMETERS = 100_000
TRIAL_UPDATES = 120


class DeepSPN(Circuit[DeepOptions]):
    """Regions go down to a few variables, and are as wide as their entropy and the budget allow."""

    family = "deep_spn"
    options_class = DeepOptions
    most_updates = 3000
    smoothing_for_few_rows: ClassVar = {"alpha": 0.1, "sum_alpha": 0.05}

    def defaults(self, problem: Problem) -> dict[str, Any]:
        graph = "spatial" if problem.image_shape else "learned"
        return super().defaults(problem) | {
            "region_graph": graph,
            "max_parameters": problem.ceiling,
        }

    @property
    def is_ensemble(self) -> bool:
        return self.options.ensemble and self.options.n_replicas > 1

    def structure(self, rows: Batch) -> Region:
        rows = information.as_bits(rows, self.schema)
        self._require_room(self.options.n_replicas * self.n_variables)  # before a graph for each
        if self.options.region_graph == "learned":
            chosen = {"region_graph": self._better_graph(rows)}
            self.options = self.options.model_copy(update=chosen)
        options = self.options
        kind, n = options.region_graph, options.n_replicas
        if kind == "chow_liu":
            samples = information.resamples(rows, n, self.seed)
            trees = [
                deep.chow_liu_tree(information.mutual_information(sample)) for sample in samples
            ]
        else:
            entropies = information.entropies(rows)
            splits = make_splits(kind, n, rows, self.schema.image_shape, self.seed, shift_all=False)
            quad = options.quad and kind == "spatial"
            trees = [
                deep.bisection_tree(entropies, split, options.leaf_size, quad) for split in splits
            ]
        budget = options.max_parameters - n * (n > 1)
        scale = options.width or deep.largest_scale(trees, budget, self.leaf_costs)
        roots = [tree.circuit(scale) for tree in trees]
        return roots[0] if n == 1 else Sums([[root] for root in roots], 1)

    def _better_graph(self, rows: Batch) -> str:
        """Bisection suits grids and Chow-Liu trees most tables, so try both on a small scale."""
        rows = rows[torch.randperm(len(rows), generator=stream(self.seed, "trial"))[:TRIAL_ROWS]]
        held_out, kept = rows[: len(rows) // 5], rows[len(rows) // 5 :]
        if not len(held_out):
            return "bisection"
        data = Splits(Parts(kept, held_out, held_out[:0], Schema.of_sizes([2] * rows.shape[1])))
        budget = self.options.max_parameters // self.options.n_replicas
        options = Problem.of(data, "quick", None).batching(TRIAL_UPDATES, 256)

        def merit(graph: str) -> tuple[bool, float]:
            trial = DeepSPN(
                region_graph=graph, max_parameters=min(budget, TRIAL_PARAMETERS), **options
            )
            trial.prepare(data, "quick", self.seed)
            EM(trial, kept, trial.schedule).run(Batches(kept, trial.batch_size).of_epoch)
            return trial.n_parameters <= budget, trial.likelihood(held_out).mean

        return max(LEARNED_GRAPHS, key=merit)
