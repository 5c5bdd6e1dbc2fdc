"""A circuit that is built by hand."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor

from gencomp.circuits import by_hand
from gencomp.circuits.regions import Region, check
from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.families.circuit import training
from gencomp.families.circuit.distribution import HandBuiltNetwork
from gencomp.families.circuit.options import CircuitOptions
from gencomp.fitting.base import Fitting
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Circuit(Model[CircuitOptions]):
    """A sum-product network of your own design. Fitting it keeps its graph and learns the rest.

    coin = Circuit.from_regions(Leaves([0], width=1, probabilities=[[0.3]]))
    """

    family = "circuit"
    options_class = CircuitOptions

    @classmethod
    @torch.no_grad()
    @single_precision()
    def from_regions(cls, root: Region, **options: Any) -> Self:
        """Regions without weights or probabilities get uniform ones."""
        circuit = cls(**options)
        circuit.schema = Schema.of_sizes([2] * check(root))
        if root.width != 1:
            raise InputError(f"The root region needs a width of 1, not {root.width}.")
        network = HandBuiltNetwork(circuit.schema, root, training.traits_of(circuit.options))
        by_hand.write_values(root, network.layout, network.leaf_logits, network.sum_logits)
        circuit.distribution = network
        return circuit

    def sizing(self, problem: Problem, asked: CircuitOptions) -> dict[str, Any]:
        return training.em_defaults(problem, asked, 1500) | {"shrinkage": problem.by_rows(5, 0)}

    def start(self, rows: Batch) -> HandBuiltNetwork:
        if not self.is_fitted or self.distribution.layout.n_variables != rows.shape[1]:
            raise InputError(f"Build a Circuit with from_regions, over {rows.shape[1]} variables.")
        root, traits = self.distribution.layout.root(), training.traits_of(self.options)
        return HandBuiltNetwork(self.schema, root, traits).started(rows, stream(self.seed, "start"))

    def restore(self, state: Mapping[str, Tensor]) -> HandBuiltNetwork:
        return HandBuiltNetwork.restored(self.schema, state, training.traits_of(self.options))

    def fitting(self) -> Fitting:
        return training.fitting_of(self.options)
