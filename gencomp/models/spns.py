"""Shallow circuits of full layers: the paper's SPN and the RAT-SPN."""

from collections.abc import Iterable
from typing import Any

from gencomp.circuits import shallow
from gencomp.circuits.information import as_bits
from gencomp.circuits.regions import Region, Sums
from gencomp.circuits.splitting import Split, make_splits
from gencomp.models.base import Problem
from gencomp.models.options import RATOptions, SPNOptions
from gencomp.models.replicated import Replicated
from gencomp.rows.batch import Batch


class SPN(Replicated[SPNOptions]):
    """The paper's network: replicas of a shallow tree of full layers, mixed at the root."""

    family = "spn"
    options_class = SPNOptions
    widths = ("n_components",)

    def defaults(self, problem: Problem) -> dict[str, Any]:
        chosen = super().defaults(problem) | _steady_em(problem)
        chosen["region_graph"] = "spatial" if problem.image_shape else "learned"
        if not problem.paper_sizes:
            chosen |= self.sizes_within(problem.ceiling)
        if problem.recipe == "paper":
            chosen |= {"optimizer": "adam", "start": "noise", "epochs": 300, "patience": None}
        if problem.recipe == "paper" or self.given.get("optimizer") == "adam":
            chosen["batch_size"] = 64
        return chosen

    def splits(self, rows: Batch, n_replicas: int) -> Iterable[Split]:
        graph = self.options.region_graph
        return make_splits(
            graph, n_replicas, as_bits(rows, self.schema), self.schema.image_shape, self.seed
        )

    def network(self, splits: Iterable[Split], options: SPNOptions) -> Region:
        return shallow.paper_spn(self.n_variables, splits, options.depth, options.n_components)


class RATSPN(Replicated[RATOptions]):
    """A random and tensorised SPN (Peharz et al. 2020). Several roots are mixed into one."""

    family = "rat_spn"
    options_class = RATOptions

    def defaults(self, problem: Problem) -> dict[str, Any]:
        chosen = (
            super().defaults(problem) | _steady_em(problem) | self.sizes_within(problem.ceiling)
        )
        if self.given.get("optimizer") == "adam":
            chosen |= {"start": "noise", "batch_size": 100, "epochs": 200}
        return chosen

    def network(self, splits: Iterable[Split], options: RATOptions) -> Region:
        sizes = (options.depth, options.n_inputs, options.n_sums, options.n_roots)
        roots = shallow.rat_spn(self.n_variables, splits, *sizes)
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
