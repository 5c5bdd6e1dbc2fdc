"""The one circuit class. Families of circuits differ only in its graph and their defaults."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from gencomp.circuits import by_hand
from gencomp.circuits.features import Features
from gencomp.circuits.layout import FAN_IN, Layout
from gencomp.circuits.leaves import family_of
from gencomp.circuits.parameters import Parametrisation, Table
from gencomp.circuits.passes import Backend, Passes, make_backend
from gencomp.circuits.reference import ReferenceBackend
from gencomp.circuits.regions import Region, check, count_parameters
from gencomp.circuits.tasks import COUNT, SCORE, Task
from gencomp.common.memory import require_room
from gencomp.common.settings import InputError
from gencomp.models.exact import Exact
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

BYTES_A_PARAMETER = 128  # in training, with its table, counts and copies


class Traits(NamedTuple):
    """What a family settles for its circuit, beside the graph."""

    start: str = "rows"
    alphas: tuple[float, float] = (0.0, 0.0)  # EM's pseudo-counts for leaves and for sums
    shrinkage: float = 0.0
    unit_variance: bool = False  # of Gaussian leaves
    is_ensemble: bool = False  # the root's inputs each learn from all rows, and are then averaged


def leaf_costs(schema: Schema, unit_variance: bool = False) -> list[int] | None:
    """The parameters of each variable's leaf, unless all are Bernoullis."""
    if schema.is_binary:
        return None
    return [family_of(size, unit_variance).n_parameters for size in schema.sizes]


class SumProductNetwork(Exact):
    """Complete and decomposable, with normalised weights, so Z = 1."""

    def __init__(self, schema: Schema, root: Region, traits: Traits) -> None:
        super().__init__(schema)
        n_parameters = count_parameters(root, leaf_costs(schema, traits.unit_variance))
        require_room("circuit", n_parameters, BYTES_A_PARAMETER)
        self.traits, self.features = traits, Features(schema, traits.unit_variance)
        self.layout = Layout.of(root, self.features.widths)
        self.parametrisation = Parametrisation(self.layout, self.features)
        for name, table in self.layout._asdict().items():
            self.register_buffer(f"layout_{name}", torch.from_numpy(table.copy()))
        self.leaf_logits = nn.Parameter(torch.zeros(sum(self.parametrisation.leaf_sizes)))
        self.sum_logits = nn.Parameter(torch.zeros(self.layout.n_weights))
        self.facts: dict[str, Any] = {}  # about how the graph was chosen
        self._backends: dict[tuple[Any, torch.device], Backend] = {}

    @classmethod
    def restored(cls, schema: Schema, state: Mapping[str, Tensor], traits: Traits) -> Self:
        """The kernels check no bounds, so the stored tables must be those of a valid graph."""
        stored = Layout(*(state[f"layout_{name}"].cpu().numpy() for name in Layout._fields))
        root, n_stored = stored.root(), len(state["leaf_logits"]) + len(state["sum_logits"])
        costs = leaf_costs(schema, traits.unit_variance)
        if check(root) != len(schema) or count_parameters(root, costs) != n_stored:
            raise InputError("The stored region graph does not suit its variables and parameters.")
        network = cls(schema, root, traits)
        if root.width != 1 or not network.layout.equals(stored):
            raise InputError("The stored region graph has wrong offsets.")
        return network

    def started(self, rows: Batch, generator: torch.Generator) -> Self:
        self.features.standardise(rows, one_scale=self.schema.image_shape is not None)
        self.initialise(rows, generator)
        return self

    @property
    def passes(self) -> Passes:
        table = self.parametrisation.table(self.leaf_logits.detach(), self.sum_logits.detach())
        return self._passes(make_backend, table)

    def _passes(self, make: Callable[..., Backend], table: Table) -> Passes:
        if (key := (make, table.entries.device)) not in self._backends:
            columns = self.features.columns(self.layout.variables)
            self._backends[key] = make(self.layout, columns, table.entries.device)
        return Passes(self._backends[key], self.features, self.parametrisation, table)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_backends": {}}

    # Training.

    def initialise(self, rows: Batch, generator: torch.Generator) -> None:
        """Leaves near training rows and uneven sums make units differ from the first step."""
        leaf_noise = torch.randn(len(self.leaf_logits), generator=generator)
        sum_noise = torch.randn(len(self.sum_logits), generator=generator)
        if self.traits.start == "noise":
            self.leaf_logits.copy_(0.1 * leaf_noise)
            self.sum_logits.copy_(0.1 * sum_noise)
            return
        near_rows = self.parametrisation.near_rows(rows, self.features, generator)
        self.leaf_logits.copy_(near_rows + 0.1 * leaf_noise)
        self.sum_logits.copy_(2 * sum_noise)
        self.sum_logits[self.layout.diagonal_weights()] += 7  # unit k favours product k

    def counting(self, batch: Batch) -> Task:
        if not self.traits.is_ensemble:
            return Task(COUNT)
        shape = (len(batch), self.layout.regions[-1, FAN_IN])
        return Task(COUNT, root_flows=torch.ones(shape, device=batch.values.device))

    def e_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.passes.expected_counts(batch, self.counting(batch))

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None:
        leaf_logits, sum_logits = self.parametrisation.maximise(
            counts, self.features, self.traits.alphas, self.traits.shrinkage
        )
        self.leaf_logits.copy_(leaf_logits)
        self.sum_logits.copy_(sum_logits)

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        return self.parametrisation.floored(counts, floors)

    def log_prior(self) -> float:
        return 0.0  # only a tolerance or restarts would need it, and circuits have neither

    def set_gradients(self, rows: Batch, task: Task) -> Tensor:
        """Of minus the objective that the task's flows stand for. Return the mean log p."""
        passes = self.passes
        counts, log_prob = passes.expected_counts(rows, task)
        self.leaf_logits.grad, self.sum_logits.grad = self.parametrisation.gradient(
            counts.div_(-len(rows)), passes.table, self.leaf_logits
        )
        return log_prob.mean()

    # Queries.

    @property
    def query_passes(self) -> Passes:
        return self.passes

    def log_prob(self, rows: Batch) -> Tensor:
        return self.query_passes.log_prob(rows)

    def _differentiable_table(self) -> Table:
        return self.parametrisation.table(self.leaf_logits.double(), self.sum_logits.double())

    def differentiable_log_prob(self, rows: Batch) -> Tensor:
        passes, features = (
            self._passes(ReferenceBackend, self._differentiable_table()),
            self.features,
        )
        outputs = passes.backend.run(passes.table, features.expand(rows), Task(SCORE))
        return outputs.log_prob + features.log_factor(rows)

    def reconstruct(self, rows: Batch) -> Tensor:
        return self.query_passes.posterior_means(rows)

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return self.query_passes.draw(rows, generator)

    def max_product(self, rows: Batch) -> Tensor:
        return self.query_passes.best(rows)

    def node_counts(self) -> dict[str, int]:
        return self.layout.node_counts()

    def leaf_regions(self) -> list[np.ndarray]:
        return self.layout.leaf_scopes()

    def details(self) -> dict[str, Any]:
        return self.facts

    memory = details

    def recall(self, memory: dict[str, Any]) -> None:
        self.facts = memory


class HandBuiltNetwork(SumProductNetwork):
    """The kernels keep probabilities off 0 and 1, which this one may have been given."""

    def _extreme_table(self) -> Table | None:
        if not self.schema.is_binary:
            return None
        return by_hand.extreme_table(self.parametrisation, self.leaf_logits, self.sum_logits)

    @property
    def query_passes(self) -> Passes:
        table = self._extreme_table()
        return self.passes if table is None else self._passes(ReferenceBackend, table)

    def _differentiable_table(self) -> Table:
        return self._extreme_table() or super()._differentiable_table()
