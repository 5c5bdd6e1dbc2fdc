"""The one circuit class. Its subclasses differ only in their structure and defaults."""

from typing import Any, ClassVar, Literal, Self, TypeVar

import torch
from lightning.pytorch import Callback
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from gencomp.callbacks.em import ExpectationMaximisation
from gencomp.circuits.layout import WIDTH, Layout
from gencomp.circuits.parameters import Parametrisation
from gencomp.circuits.passes import Passes
from gencomp.circuits.regions import Leaves, Region, check, children_first
from gencomp.codes import fill, rates
from gencomp.draws import bernoulli
from gencomp.em.loop import Schedule
from gencomp.models.base import Model, ModelOptions, Problem
from gencomp.seeds import stream
from gencomp.settings import InputError


class CircuitOptions(ModelOptions):
    optimizer: Literal["em", "adam"] = "em"
    start: Literal["rows", "noise"] = "rows"
    learning_rate: PositiveFloat = 1e-3  # Adam's
    step_size: float = Field(0.3, gt=0, le=1)  # EM's first; it falls to `last_step_size`
    last_step_size: float = Field(0.001, gt=0, le=1)
    momentum: float = Field(0.8, ge=0, lt=1)
    alpha: NonNegativeFloat = 0.01  # EM's pseudo-count for leaves
    sum_alpha: NonNegativeFloat = 0.01
    shrinkage: NonNegativeFloat = 0.0  # pseudo-rows for each leaf, at the overall rates


Options = TypeVar("Options", bound=CircuitOptions)


class Circuit(Model[Options]):
    """A complete and decomposable sum-product network with normalised weights, so Z = 1."""

    family = "circuit"
    options_class: type[Any] = CircuitOptions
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
        circuit._adopt(Layout.of(root))
        for region, start in zip(children_first(root), circuit.layout.table_starts, strict=True):
            circuit._set_by_hand(region, start)
        return circuit

    @torch.no_grad()
    def _set_by_hand(self, region: Region, at: int) -> None:
        given = region.probabilities if isinstance(region, Leaves) else region.weights
        if given is None:
            return
        values = torch.as_tensor(given, dtype=torch.float64).flatten()
        if len(values) != region.n_parameters or not ((values >= 0) & (values <= 1)).all():
            raise InputError(
                f"This region takes {region.n_parameters} numbers from 0 to 1, not {given}."
            )
        if isinstance(region, Leaves):
            self.leaf_logits[at // 2 :][: len(values)] = values.logit(eps=1e-12)
            return
        if (values.view(region.width, -1).sum(dim=1) - 1).abs().max() > 1e-6:
            raise InputError(f"The weights of each sum must add up to 1: {given}.")
        self.sum_logits[at - 2 * len(self.leaf_logits) :][: len(values)] = values.clamp(
            min=1e-30
        ).log()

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

    def build(self, rows: Tensor) -> None:
        self._adopt(Layout.of(self.structure(rows)))
        self.initialise(rows, stream(self.seed, "start"))

    def allocate(self, state: dict[str, Tensor]) -> None:
        layout = Layout(*(state[f"layout_{name}"].cpu().numpy() for name in Layout._fields))
        if sorted(set(layout.variables.tolist())) != list(range(self.n_variables)):
            raise InputError(f"The stored region graph is not over {self.n_variables} variables.")
        self._adopt(layout)

    def _adopt(self, layout: Layout) -> None:
        self.layout, self.parametrisation = layout, Parametrisation(layout)
        for name, table in layout._asdict().items():
            self.register_buffer(f"layout_{name}", torch.from_numpy(table))
        self.leaf_logits = nn.Parameter(torch.zeros(layout.n_bernoullis), requires_grad=False)
        self.sum_logits = nn.Parameter(torch.zeros(layout.n_weights), requires_grad=False)

    @property
    def passes(self) -> Passes:
        return Passes(self.layout, self.parametrisation.table(self.leaf_logits, self.sum_logits))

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
        # Unit k of every leaf region starts near the same row, and unit k of a CP layer favours
        # product k: the circuit starts close to a mixture, which EM then refines.
        widths = self.layout.regions[:, WIDTH]
        chosen = torch.randint(len(rows), (int(widths.sum()),), generator=generator)
        if len(diagonals := self.layout.diagonal_weights()):
            chosen = chosen[torch.cat([torch.arange(width) for width in widths])]
        units, variables = self.layout.bernoulli_owners()
        overall = rates(rows)[variables]
        means = overall.lerp(fill(rows[chosen[units], variables], overall), 0.8)
        self.leaf_logits.copy_(means.logit(eps=0.02) + 0.1 * leaf_noise)
        self.sum_logits.copy_(2 * sum_noise)
        self.sum_logits[diagonals] += 7

    def e_step(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        return self.passes.expected_counts(batch, self.is_ensemble)

    def m_step(self, counts: Tensor, generator: torch.Generator) -> None:
        if self.options.shrinkage:
            counts = self.parametrisation.shrunk(counts, self.options.shrinkage)
        alphas = (self.options.alpha, self.options.sum_alpha)
        leaf_logits, sum_logits = self.parametrisation.maximise(counts, alphas)
        self.leaf_logits.copy_(leaf_logits)
        self.sum_logits.copy_(sum_logits)

    def log_prior(self) -> float:
        return 0.0  # only a tolerance or restarts would need it, and circuits have neither

    # Training by Adam.

    def configure_optimizers(self) -> Any:
        if self.options.optimizer == "em":
            return None
        return torch.optim.Adam(self.parameters(), self.options.learning_rate, fused=True)

    def training_step(self, batch: Tensor) -> None:
        if self.options.optimizer == "em":
            return
        passes = self.passes
        counts, log_prob = passes.expected_counts(batch, self.is_ensemble)
        gradients = self.parametrisation.gradient(counts.div_(-len(batch)), passes.probabilities)
        self.leaf_logits.grad, self.sum_logits.grad = (part.to(self.device) for part in gradients)
        self.optimizers().step()  # type: ignore[union-attr]
        self.log("train/log_likelihood", float(log_prob.mean()))

    # Queries.

    def _log_prob(self, codes: Tensor) -> Tensor:
        return self.passes.log_prob(codes)

    def _means(self, codes: Tensor) -> Tensor:
        return self.passes.posterior_means(codes).to(codes.device)

    def _draw(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        return bernoulli(self.passes.sampled_means(codes, generator), generator).to(codes.device)

    def max_product(self, x: Any) -> Tensor:
        """Complete each row by max-product: an approximate most probable explanation."""
        passes = self.passes
        return self._query(
            lambda codes: fill(codes.cpu(), passes.best_means(codes).round()), self.encode(x)
        )

    def node_counts(self) -> dict[str, int]:
        return self.layout.node_counts()

    def hidden_leaf_regions(self, hidden: Tensor) -> tuple[int, int]:
        """How many leaf regions lie wholly under a mask of variables, and how many there are."""
        scopes, mask = self.layout.leaf_scopes(), hidden.flatten().bool().numpy()
        return sum(bool(mask[scope].all()) for scope in scopes), len(scopes)
