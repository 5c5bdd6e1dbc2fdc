"""The one circuit class. Its subclasses differ only in their structure and defaults."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeVar

import torch
from lightning.pytorch import Callback
from torch import Tensor, nn

from gencomp.callbacks.em import ExpectationMaximisation
from gencomp.circuits import by_hand
from gencomp.circuits.features import Features
from gencomp.circuits.layout import FAN_IN, Layout
from gencomp.circuits.leaves import family_of
from gencomp.circuits.parameters import Parametrisation
from gencomp.circuits.passes import Backend, Passes, make_backend
from gencomp.circuits.reference import ReferenceBackend
from gencomp.circuits.regions import Region, check, count_parameters
from gencomp.circuits.tasks import COUNT, Task
from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.em.loop import Schedule
from gencomp.models.base import Problem
from gencomp.models.descent import Descending
from gencomp.models.options import CircuitOptions
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

Options = TypeVar("Options", bound=CircuitOptions)


class Circuit(Descending[Options]):
    """A complete and decomposable sum-product network with normalised weights, so Z = 1."""

    family = "circuit"
    options_class: type[Any] = CircuitOptions
    binary_only = False
    bytes_a_parameter = 128
    most_updates: ClassVar[int] = 1500
    smoothing_for_few_rows: ClassVar[dict[str, float]] = {"shrinkage": 5, "sum_alpha": 0.05}

    @classmethod
    def alternatives(cls, problem: Problem) -> list[dict[str, Any]]:
        return [{}] if problem.paper_sizes else [{}, {"alpha": 0.01, "shrinkage": 15}]

    @classmethod
    @single_precision()
    def from_regions(cls, root: Region, **options: Any) -> Self:
        """A circuit built by hand. Regions without weights or probabilities get uniform ones."""
        circuit = cls(**options)
        circuit.schema = Schema.of_sizes([2] * check(root))
        if root.width != 1:
            raise InputError(f"The root region needs a width of 1, not {root.width}.")
        circuit._adopt(root)
        by_hand.write_values(root, circuit.layout, circuit.leaf_logits, circuit.sum_logits)
        return circuit

    def structure(self, rows: Batch) -> Region:
        if not hasattr(self, "layout") or self.layout.n_variables != rows.shape[1]:
            raise InputError(f"Build a Circuit with from_regions, over {rows.shape[1]} variables.")
        return self.layout.root()

    def defaults(self, problem: Problem) -> dict[str, Any]:
        updates = (
            300
            if problem.recipe == "quick"
            else min(self.most_updates, max(600, problem.n_rows // 16))
        )
        few_rows = self.smoothing_for_few_rows if problem.n_rows < 40_000 else {}
        return (
            problem.batching(updates, 512 if updates < 1000 else 1024) | few_rows | {"patience": 20}
        )

    @property
    def has_unit_variance(self) -> bool:
        return False

    @property
    def leaf_costs(self) -> list[int] | None:
        """The parameters of each variable's leaf, unless all are Bernoullis."""
        if self.schema.is_binary:
            return None
        return [family_of(size, self.has_unit_variance).n_parameters for size in self.schema.sizes]

    def build(self, rows: Batch) -> None:
        root = self.structure(rows)
        self._require_room(count_parameters(root, self.leaf_costs))
        self._adopt(root)
        self.features.standardise(rows, one_scale=self.schema.image_shape is not None)
        self.initialise(rows, stream(self.seed, "start"))

    def allocate(self, state: Mapping[str, Tensor]) -> None:
        """The kernels check no bounds, so the tables must be those of a valid graph."""
        stored = Layout(*(state[f"layout_{name}"].cpu().numpy() for name in Layout._fields))
        root = stored.root()
        n_parameters = len(state["leaf_logits"]) + len(state["sum_logits"])
        if (
            check(root) != self.n_variables
            or count_parameters(root, self.leaf_costs) != n_parameters
        ):
            raise InputError("The stored region graph does not suit its variables and parameters.")
        layout = Layout.of(root, Features(self.schema, self.has_unit_variance).widths)
        if root.width != 1 or not layout.equals(stored):
            raise InputError("The stored region graph has wrong offsets.")
        self._adopt(layout)

    def _adopt_structure(self, state: Mapping[str, Tensor]) -> None:
        names = [f"layout_{name}" for name in Layout._fields]
        if not all(torch.equal(self.get_buffer(name).cpu(), state[name].cpu()) for name in names):
            self.allocate(state)

    def _adopt(self, graph: Region | Layout) -> None:
        self.features = Features(self.schema, self.has_unit_variance)
        self.layout = graph if isinstance(graph, Layout) else Layout.of(graph, self.features.widths)
        self.parametrisation = Parametrisation(self.layout, self.features)
        for name, table in self.layout._asdict().items():
            self.register_buffer(f"layout_{name}", torch.from_numpy(table))
        n_leaf_parameters = sum(self.parametrisation.leaf_sizes)
        self.leaf_logits = nn.Parameter(torch.zeros(n_leaf_parameters), requires_grad=False)
        self.sum_logits = nn.Parameter(torch.zeros(self.layout.n_weights), requires_grad=False)
        self._backends: dict[torch.device, Backend] = {}
        self.to(self.device)

    @property
    def passes(self) -> Passes:
        if self.device not in self._backends:
            self._backends[self.device] = make_backend(self.layout, self.features, self.device)
        table = self.parametrisation.table(self.leaf_logits, self.sum_logits)
        return Passes(self._backends[self.device], self.features, self.parametrisation, table)

    @property
    def query_passes(self) -> Passes:
        """The kernels keep probabilities off 0 and 1, which one that is built by hand may have."""
        if type(self) is not Circuit or not self.schema.is_binary:
            return self.passes
        table = by_hand.extreme_table(self.parametrisation, self.leaf_logits, self.sum_logits)
        if table is None:
            return self.passes
        backend = ReferenceBackend(self.layout, self.features.columns(self.layout.variables))
        return Passes(backend, self.features, self.parametrisation, table)

    @property
    def is_ensemble(self) -> bool:
        """Whether the root's inputs each learn from all rows, and are then averaged."""
        return False

    # Training by EM.

    @property
    def schedule(self) -> Schedule:
        options = self.options
        return Schedule(options.epochs, options.step_size, options.last_step_size, options.momentum)

    def configure_callbacks(self) -> list[Callback]:
        callbacks = super().configure_callbacks()
        if self.options.optimizer == "em":
            callbacks.append(ExpectationMaximisation(self.schedule, self.seed))
        return callbacks

    def initialise(self, rows: Batch, generator: torch.Generator) -> None:
        """Leaves near training rows and uneven sums make units differ from the first step."""
        leaf_noise = torch.randn(len(self.leaf_logits), generator=generator)
        sum_noise = torch.randn(len(self.sum_logits), generator=generator)
        if self.options.start == "noise":
            self.leaf_logits.copy_(0.1 * leaf_noise)
            self.sum_logits.copy_(0.1 * sum_noise)
            return
        near_rows = self.parametrisation.near_rows(rows, self.features, generator)
        self.leaf_logits.copy_(near_rows + 0.1 * leaf_noise)
        self.sum_logits.copy_(2 * sum_noise)
        self.sum_logits[self.layout.diagonal_weights()] += 7  # unit k favours product k

    def _counting(self, batch: Batch) -> Task:
        if not self.is_ensemble:
            return Task(COUNT)
        shape = (len(batch), self.layout.regions[-1, FAN_IN])
        return Task(COUNT, root_flows=torch.ones(shape, device=batch.values.device))

    def e_step(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self.passes.expected_counts(batch, self._counting(batch))

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None:
        options = self.options
        leaf_logits, sum_logits = self.parametrisation.maximise(
            counts, self.features, (options.alpha, options.sum_alpha), options.shrinkage
        )
        self.leaf_logits.copy_(leaf_logits)
        self.sum_logits.copy_(sum_logits)

    def floored(self, counts: Tensor, floors: Tensor) -> Tensor:
        return self.parametrisation.floored(counts, floors)

    def log_prior(self) -> float:
        return 0.0  # only a tolerance or restarts would need it, and circuits have neither

    # Training by Adam.

    @property
    def learning_rates(self) -> list[float]:
        return [self.options.learning_rate]

    def configure_optimizers(self) -> Any:
        if self.options.optimizer == "em":
            return None
        return torch.optim.Adam(self.parameters(), self.options.learning_rate, fused=True)

    def training_step(self, batch: Batch) -> None:
        if self.options.optimizer == "adam":
            self.log_training(self.descend(batch))

    def update(self, generator: torch.Generator, batch: Batch) -> Tensor:
        return self._ascend(batch, self._counting(batch))

    def _ascend(self, rows: Batch, task: Task) -> Tensor:
        """One step up the objective that the task's flows stand for. Return the mean log p."""
        passes = self.passes
        counts, log_prob = passes.expected_counts(rows, task)
        self.leaf_logits.grad, self.sum_logits.grad = self.parametrisation.gradient(
            counts.div_(-len(rows)), passes.table, self.leaf_logits
        )
        self.trainer.optimizers[0].step()
        return log_prob.mean()

    # Queries.

    def _log_prob(self, rows: Batch) -> Tensor:
        return self.query_passes.log_prob(rows)

    def _means(self, rows: Batch) -> Tensor:
        return self.query_passes.posterior_means(rows)

    def _marginals(self, rows: Batch) -> Tensor:
        means = self._means(rows)
        if means.ndim == 2:
            return rows.filled(means)
        observed = self.features.summarise(self.features.expand(rows))
        return means.where(rows.missing[:, :, None], observed)

    def _draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return self.query_passes.draw(rows, generator)

    def max_product(self, x: Any) -> Tensor:
        """Complete each row by max-product: an approximate most probable explanation."""
        return self._completed_by(self.query_passes.best, x)

    def node_counts(self) -> dict[str, int]:
        return self.layout.node_counts()

    def hidden_leaf_regions(self, hidden: Tensor) -> tuple[int, int]:
        """How many leaf regions lie wholly under a mask of variables, and how many there are."""
        scopes, mask = self.layout.leaf_scopes(), hidden.flatten().bool().numpy()
        return sum(bool(mask[scope].all()) for scope in scopes), len(scopes)
