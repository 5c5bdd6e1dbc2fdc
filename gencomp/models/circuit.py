"""The one circuit class. Its subclasses differ only in their structure and defaults."""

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
from gencomp.circuits.regions import Region, check, count_parameters
from gencomp.circuits.tasks import COUNT, Task
from gencomp.codes import fill, is_missing
from gencomp.em.loop import Schedule
from gencomp.models.base import Problem
from gencomp.models.descent import Descending
from gencomp.models.options import CircuitOptions
from gencomp.seeds import stream
from gencomp.settings import InputError

Options = TypeVar("Options", bound=CircuitOptions)


class Circuit(Descending[Options]):
    """A complete and decomposable sum-product network with normalised weights, so Z = 1."""

    family = "circuit"
    options_class: type[Any] = CircuitOptions
    binary_only = False
    bytes_a_parameter = 128
    root: Region | None = None
    most_updates: ClassVar[int] = 1500
    smoothing_for_few_rows: ClassVar[dict[str, float]] = {"shrinkage": 5, "sum_alpha": 0.05}

    @classmethod
    def alternatives(cls, problem: Problem) -> list[dict[str, Any]]:
        return [{}] if problem.paper_sizes else [{}, {"alpha": 0.01, "shrinkage": 15}]

    @classmethod
    def from_regions(cls, root: Region, **options: Any) -> Self:
        """A circuit built by hand. Regions without weights or probabilities get uniform ones."""
        circuit = cls(**options)
        circuit.root, circuit.n_variables = root, check(root)
        if root.width != 1:
            raise InputError(f"The root region needs a width of 1, not {root.width}.")
        circuit._adopt(root)
        by_hand.write_values(root, circuit.layout, circuit.leaf_logits, circuit.sum_logits)
        return circuit

    def structure(self, rows: Tensor) -> Region:
        if self.root is None or check(self.root) != rows.shape[1]:
            raise InputError(f"Build a Circuit with from_regions, over {rows.shape[1]} variables.")
        return self.root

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
        sizes, unit = self.sizes or (), self.has_unit_variance
        return [family_of(size, unit).n_parameters for size in sizes] or None

    def build(self, rows: Tensor) -> None:
        root = self.structure(rows)
        self._require_room(count_parameters(root, self.leaf_costs))
        self._adopt(root)
        self.features.standardise(rows, one_scale=self.image_shape is not None)
        self.initialise(rows, stream(self.seed, "start"))

    def allocate(self, state: dict[str, Tensor]) -> None:
        layout = Layout(*(state[f"layout_{name}"].cpu().numpy() for name in Layout._fields))
        if sorted(set(layout.variables.tolist())) != list(range(self.n_variables)):
            raise InputError(f"The stored region graph is not over {self.n_variables} variables.")
        self._adopt(layout)

    def _adopt(self, graph: Region | Layout) -> None:
        self.features = Features(self.n_variables, self.sizes, self.has_unit_variance)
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

    def initialise(self, rows: Tensor, generator: torch.Generator) -> None:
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

    def _counting(self, batch: Tensor) -> Task:
        if not self.is_ensemble:
            return Task(COUNT)
        shape = (len(batch), self.layout.regions[-1, FAN_IN])
        return Task(COUNT, root_flows=torch.ones(shape, device=batch.device))

    def e_step(self, batch: Tensor) -> tuple[Tensor, Tensor]:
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

    def training_step(self, batch: Tensor) -> None:
        if self.options.optimizer == "adam":
            self.log_training(self.descend(batch))

    def update(self, generator: torch.Generator, *batch: Tensor) -> Tensor:
        return self._ascend(batch[0], self._counting(batch[0]))

    def _ascend(self, rows: Tensor, task: Task) -> Tensor:
        """One step up the objective that the task's flows stand for. Return the mean log p."""
        passes = self.passes
        counts, log_prob = passes.expected_counts(rows, task)
        self.leaf_logits.grad, self.sum_logits.grad = self.parametrisation.gradient(
            counts.div_(-len(rows)), passes.table, self.leaf_logits
        )
        self.trainer.optimizers[0].step()
        return log_prob.mean()

    # Queries.

    def _log_prob(self, codes: Tensor) -> Tensor:
        return self.passes.log_prob(codes)

    def _means(self, codes: Tensor) -> Tensor:
        return self.passes.posterior_means(codes)

    def _marginals(self, codes: Tensor) -> Tensor:
        means = self._means(codes)
        if means.ndim == 2:
            return fill(codes, means)
        observed = self.features.summarise(self.features.expand(codes))
        return means.where(is_missing(codes)[:, :, None], observed)

    def _draw(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        return self.passes.draw(codes, generator)

    def max_product(self, x: Any) -> Tensor:
        """Complete each row by max-product: an approximate most probable explanation."""
        passes = self.passes
        return self._query(lambda codes: fill(codes, passes.best(codes)), self.encode(x))

    def node_counts(self) -> dict[str, int]:
        return self.layout.node_counts()

    def hidden_leaf_regions(self, hidden: Tensor) -> tuple[int, int]:
        """How many leaf regions lie wholly under a mask of variables, and how many there are."""
        scopes, mask = self.layout.leaf_scopes(), hidden.flatten().bool().numpy()
        return sum(bool(mask[scope].all()) for scope in scopes), len(scopes)
