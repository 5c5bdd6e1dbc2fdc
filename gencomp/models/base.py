"""What every family shares: options, checkpoints, and the queries as users call them."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor

from gencomp.callbacks.stopping import KeepBest
from gencomp.common.chunks import by_chunks
from gencomp.common.memory import require_memory
from gencomp.common.precision import single_precision
from gencomp.common.seeds import digest, stream
from gencomp.common.settings import InputError
from gencomp.data.arrays import Coded
from gencomp.data.inputs import as_batch, coding_of
from gencomp.data.messages import listed
from gencomp.data.splits import Splits
from gencomp.models.likelihood import Likelihood
from gencomp.models.migration import FORMAT, migrated
from gencomp.models.options import ModelOptions
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

if TYPE_CHECKING:
    from gencomp.data.coding import Coding

RECIPES = ("tuned", "paper", "quick")
ONE_DEVICE = "A run uses one device; set trainer.devices=1 and sweep in parallel."
VALIDATION = "validation/log_likelihood"


class Problem(NamedTuple):
    """What a family needs to know in order to choose its defaults."""

    name: str
    n_rows: int
    n_variables: int
    image_shape: tuple[int, ...] | None
    recipe: str
    budget: int | None

    @classmethod
    def of(cls, data: Splits, recipe: str, budget: int | None) -> "Problem":
        if recipe not in RECIPES:
            raise InputError(f"recipe={recipe}: choose from {', '.join(RECIPES)}")
        n_rows, n_variables = data.train.shape
        return cls(data.name, n_rows, n_variables, data.schema.image_shape, recipe, budget)

    @property
    def paper_sizes(self) -> bool:
        return self.budget is None and self.image_shape == (28, 28)

    @property
    def ceiling(self) -> int:
        """The budget; without one the paper's, or a parameter for every sixteen cells of data."""
        suited = max(self.n_rows * self.n_variables // 16, 8 * (self.n_variables + 1))
        largest = max(707_664, 8 * (self.n_variables + 1))
        return self.budget or (largest if self.paper_sizes else min(suited, largest))

    def batching(self, updates: int, batch_size: int) -> dict[str, int]:
        """Options for about that many updates, in equal batches of at most that size."""
        batches = math.ceil(self.n_rows / min(batch_size, max(32, self.n_rows // 8)))
        return {
            "batch_size": math.ceil(self.n_rows / batches),
            "epochs": math.ceil(updates / batches),
        }


Options = TypeVar("Options", bound=ModelOptions)


class Model(LightningModule, ABC, Generic[Options]):
    """A family of distributions over rows.

    Keyword arguments are the family's options. Those left out, or None, are chosen by
    `prepare` from the data, the recipe and the budget.
    """

    family: ClassVar[str]
    options_class: type[Options]
    validations: ClassVar[int] = 40  # in a whole run; at most twice this
    bytes_a_parameter: ClassVar[int] = 64  # in training, with counts, moments and copies
    binary_only: ClassVar[bool] = True
    uses_labels: ClassVar[bool] = False
    families: ClassVar[dict[str, type["Model[Any]"]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "family" in vars(cls):
            cls.families[cls.family] = cls

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = self.options_class.parse(options, "model.")
        self.given = {key: own for key, own in self.options if key in self.options.model_fields_set}
        self.automatic_optimization = False
        self.schema, self.seed = Schema((), ()), 0

    @property
    def n_variables(self) -> int:
        return len(self.schema)

    @property
    def coding(self) -> "Coding":
        """Its `decode` turns samples and marginals into a DataFrame in the table's own words."""
        return coding_of(self.schema)

    # What a family defines. Rows come a bounded number at a time.

    @abstractmethod
    def defaults(self, problem: Problem) -> dict[str, Any]:
        """Options that suit the problem, where they differ from those of `options_class`."""

    @abstractmethod
    def build(self, rows: Batch) -> None:
        """Create the parameters, at their starting values."""

    @abstractmethod
    def allocate(self, state: dict[str, Tensor]) -> None:
        """Create parameters that `state` can be loaded into."""

    @abstractmethod
    def _log_prob(self, rows: Batch) -> Tensor: ...

    @abstractmethod
    def _means(self, rows: Batch) -> Tensor:
        """Each variable's mean under the posterior over the latent states."""

    @abstractmethod
    def _draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        """Values for the missing variables; the others are ignored."""

    def _require_room(self, n_parameters: int) -> None:
        what = f"This {self.family}, with {n_parameters:,} parameters,"
        require_memory(n_parameters * self.bytes_a_parameter, what)

    def _marginals(self, rows: Batch) -> Tensor:
        return rows.filled(self._means(rows))

    @classmethod
    def alternatives(cls, problem: Problem) -> list[dict[str, Any]]:
        """Options that `compare` selects among on validation, at each size."""
        return [{}]

    def details(self) -> dict[str, Any]:
        """What a run's result says of this family alone."""
        return {}

    @property
    def row_width(self) -> int:
        """Floats that a query holds for each row, if more than one a variable."""
        return 0

    # Queries. `x` is an array, tensor or DataFrame, in which NaN marks a missing value.

    def log_prob(self, x: Any) -> Tensor:
        """(rows,): log p of each row's observed values, in nats and float64."""
        return self._query(self._log_prob, self.encode(x))

    def likelihood(self, x: Any) -> Likelihood:
        """The mean of `log_prob`, with its kind, errors and trust."""
        return Likelihood(self.log_prob(x))

    def marginals(self, x: Any) -> Tensor:
        """(rows, variables): P(variable = 1 | the row's observed values)."""
        return self._query(self._marginals, self.encode(x))

    def reconstruct(self, x: Any) -> Tensor:
        """(rows, variables): each variable's mean given the row's latent states."""
        return self._query(self._means, self.encode(x))

    def sample(self, n: int | None = None, seed: int = 0, given: Any = None) -> Tensor:
        """`n` new rows; or `n` completions (by default one) of each row of `given`, in turn."""
        if n is not None and n < 0:
            raise InputError(f"n={n}: the number of samples cannot be negative.")
        n, generator = 1 if n is None else n, stream(seed, "sample")
        rows = self.encode(torch.full((1, self.n_variables), torch.nan) if given is None else given)
        require_memory(8 * n * rows.values.numel(), f"{n * len(rows):,} samples")
        rows = rows.map(lambda tensor: tensor.repeat_interleave(n, dim=0))
        draw = self._fresh_samples if given is None and n else self._completions
        with single_precision():
            return Coded.of(draw(rows, generator), self.schema)

    def _completions(self, rows: Batch, generator: torch.Generator) -> Tensor:
        return self._query(lambda part: part.filled(self._draw(part, generator)), rows)

    def _fresh_samples(self, blanks: Batch, generator: torch.Generator) -> Tensor:
        return self._completions(blanks, generator)

    def _completed_by(self, guess: Callable[[Batch], Tensor], x: Any) -> Tensor:
        filled = self._query(lambda rows: rows.filled(guess(rows)), self.encode(x))
        return Coded.of(filled, self.schema)

    def encode(self, x: Any) -> Batch:
        self.require_fitted()
        return as_batch(x, self.schema)

    def require_fitted(self) -> None:
        if not self.n_variables:
            raise InputError("This model is not fitted yet; call gencomp.fit(model, x).")

    @torch.no_grad()
    @single_precision()
    def _query(self, function: Callable[[Batch], Tensor], rows: Batch) -> Tensor:
        return by_chunks(lambda part: function(part.to(self.device)).cpu(), rows, self.row_width)

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    # Training.

    @contextmanager
    def restored_on_error(self) -> Iterator[None]:
        """Preparing makes new tensors rather than change old ones, so a shallow copy suffices."""
        state = {
            name: copy(own) if isinstance(own, dict | set) else own
            for name, own in vars(self).items()
        }
        device = self.device
        try:
            yield
        except Exception:
            vars(self).clear()
            vars(self).update(state)
            self.to(device)
            raise

    @single_precision()
    def prepare(
        self, data: Splits, recipe: str = "tuned", seed: int = 0, budget: int | None = None
    ) -> None:
        """Settle the options and start afresh for this data."""
        problem, schema = Problem.of(data, recipe, budget), data.schema
        if self.binary_only and not schema.is_binary:
            others = [v.column for v in schema.variables if v.kind != "binary"]
            raise UnsuitedError(
                f"The {self.family} takes binary data, not {schema.space} ({listed(others, 3)}); "
                "use a circuit."
            )
        self.schema = schema if self.uses_labels else replace(schema, classes=None)
        self.seed = operator.index(seed)
        self.options = self.options_class.parse(self.defaults(problem) | self.given, "model.")
        with torch.no_grad():
            self.cpu().build(data.train)
        if budget is not None and self.n_parameters > budget:
            raise UnsuitedError(
                f"budget={budget}: this {self.family} has {self.n_parameters:,} parameters."
            )

    @property
    def batch_size(self) -> int | None:
        return self.options.batch_size

    def setup(self, stage: str) -> None:
        if self.trainer.world_size > 1:
            raise InputError(ONE_DEVICE)
        if not self.n_variables:
            self.prepare(self.trainer.datamodule)  # type: ignore[attr-defined]

    def configure_callbacks(self) -> list[Callback]:
        patience = self.options.patience
        return [KeepBest(VALIDATION, patience, self.validation_noise)] if patience else []

    @property
    def validation_noise(self) -> float:
        return 0.0

    def configure_optimizers(self) -> Any:
        return None

    def training_step(self, batch: Batch) -> None:
        """Nothing, for a family that a callback trains."""

    def validation_step(self, batch: Batch) -> None:
        self.log(
            VALIDATION, self._query(self._log_prob, batch).mean().item(), batch_size=len(batch)
        )

    # Checkpoints hold tensors and plain values only, so they load with `weights_only`.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["gencomp"] = {
            "format": FORMAT,
            "family": self.family,
            "given": self.given,
            "options": self.options.model_dump(),
            "seed": self.seed,
            "schema": self.schema.record(),
        }

    @single_precision()
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = migrated(checkpoint["gencomp"])
        self.given, self.options = saved["given"], self.options_class.parse(saved["options"])
        self.schema, self.seed = Schema.from_record(saved["schema"]), saved["seed"]
        self.allocate(checkpoint["state_dict"])

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        state = super().state_dict(*arguments, **keywords)
        if hasattr(state, "_metadata"):  # where torch keeps what is no tensor
            state._metadata[keywords.get("prefix", "")[:-1]]["meaning"] = self._meaning
        return state

    @property
    def _meaning(self) -> str:
        return digest(self.family, self.schema.digest)

    def load_state_dict(
        self, state_dict: Mapping[str, Any], *arguments: Any, **keywords: Any
    ) -> Any:
        """Take all of a like model's state, or refuse it and change nothing."""
        self.require_fitted()
        facts = getattr(state_dict, "_metadata", {}).get("", {})
        if facts.get("meaning", self._meaning) != self._meaning:
            raise InputError("These weights are for another family, or other variables or values.")
        own = {name: tuple(tensor.shape) for name, tensor in self.state_dict().items()}
        given = {name: tuple(tensor.shape) for name, tensor in state_dict.items()}
        if name := next((name for name in own | given if own.get(name) != given.get(name)), None):
            raise InputError(
                f"{name} has the shape {given.get(name)}, and the model's {own.get(name)}."
            )
        self._adopt_structure(state_dict)
        return super().load_state_dict(state_dict, *arguments, **keywords)

    def _adopt_structure(self, state: Mapping[str, Tensor]) -> None:
        """Bring what is derived from the state, rather than stored in it, up to date."""


class UnsuitedError(InputError):
    """The family cannot take this data or budget."""
