"""Random and tensorised sum-product networks (Peharz et al. 2020)."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor

from gencomp.circuits import shallow
from gencomp.circuits.regions import Region, Sums
from gencomp.circuits.splitting import Split, random_splits
from gencomp.common.seeds import stream
from gencomp.families.circuit import training
from gencomp.families.circuit.distribution import SumProductNetwork
from gencomp.families.circuit.replicas import Replicas, shallow_em_defaults
from gencomp.families.rat_spn.options import RATOptions
from gencomp.fitting.base import Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


def _network(schema: Schema, splits: Iterable[Split], options: RATOptions) -> Region:
    sizes = (options.depth, options.n_inputs, options.n_sums, options.n_roots)
    roots = shallow.rat_spn(len(schema), splits, *sizes)
    return roots if options.n_roots == 1 else Sums([[roots]], 1)


class RATSPN(Model[RATOptions]):
    """Random trees of full layers, whose top products the root mixes directly.

    model = gencomp.fit(gencomp.RATSPN(depth=3), x)
    """

    family = "rat_spn"
    options_class = RATOptions

    def sizing(self, problem: Problem, asked: RATOptions) -> dict[str, Any]:
        for_adam = {"start": "noise", "batch_size": 100, "epochs": 200}
        return (
            shallow_em_defaults(problem, asked)
            | Replicas(_network, problem.schema, asked).within(problem.ceiling)
            | (for_adam if asked.optimizer == "adam" else {})
        )

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return training.smoothings(problem)

    def start(self, rows: Batch) -> SumProductNetwork:
        n = self.options.n_replicas
        root = Replicas(_network, self.schema, self.options).graph(
            n, lambda: random_splits(n, self.seed)
        )
        network = SumProductNetwork(self.schema, root, training.traits_of(self.options))
        return network.started(rows, stream(self.seed, "start"))

    def restore(self, state: Mapping[str, Tensor]) -> SumProductNetwork:
        return SumProductNetwork.restored(self.schema, state, training.traits_of(self.options))

    def fitting(self) -> Fitting:
        return training.fitting_of(self.options)
