"""The paper's sum-product network."""

from collections.abc import Iterable, Mapping
from typing import Any

from torch import Tensor

from gencomp.circuits import shallow
from gencomp.circuits.information import as_categories
from gencomp.circuits.regions import Region
from gencomp.circuits.splitting import Split, make_splits
from gencomp.common.seeds import stream
from gencomp.families.circuit import training
from gencomp.families.circuit.distribution import SumProductNetwork
from gencomp.families.circuit.replicas import Replicas, shallow_em_defaults
from gencomp.families.spn.options import SPNOptions
from gencomp.fitting.base import Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


def _network(schema: Schema, splits: Iterable[Split], options: SPNOptions) -> Region:
    return shallow.paper_spn(len(schema), splits, options.depth, options.n_components)


class SPN(Model[SPNOptions]):
    """Replicas of a shallow tree of full layers, mixed at the root.

    model = gencomp.fit(gencomp.SPN(), x, budget=5000)
    """

    family = "spn"
    options_class = SPNOptions

    def sizing(self, problem: Problem, asked: SPNOptions) -> dict[str, Any]:
        return (
            shallow_em_defaults(problem, asked)
            | Replicas(_network, problem.schema, asked).within(problem.ceiling)
            | ({"region_graph": "spatial"} if problem.schema.image_shape else {})
            | ({"batch_size": 64} if asked.optimizer == "adam" else {})
        )

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return training.smoothings(problem)

    def start(self, rows: Batch) -> SumProductNetwork:
        schema, options, n = self.schema, self.options, self.options.n_replicas
        root = Replicas(_network, schema, options).graph(
            n,
            lambda: make_splits(
                options.region_graph, n, as_categories(rows, schema), schema.image_shape, self.seed
            ),
        )
        network = SumProductNetwork(schema, root, training.traits_of(options))
        return network.started(rows, stream(self.seed, "start"))

    def restore(self, state: Mapping[str, Tensor]) -> SumProductNetwork:
        return SumProductNetwork.restored(self.schema, state, training.traits_of(self.options))

    def fitting(self) -> Fitting:
        return training.fitting_of(self.options)
