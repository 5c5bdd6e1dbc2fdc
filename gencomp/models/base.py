"""What every family shares: options, checkpoints, and the queries as users call them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor

from gencomp.callbacks.stopping import KeepBest
from gencomp.codes import Codes, by_chunks, fill, to_codes
from gencomp.data.coding import Coding, is_frame
from gencomp.data.splits import Splits
from gencomp.memory import require_memory
from gencomp.models.likelihood import Likelihood
from gencomp.models.options import ModelOptions
from gencomp.seeds import stream
from gencomp.settings import InputError

FORMAT = 1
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
        n_rows, n_variables = data.rows.train.shape
        return cls(data.name, n_rows, n_variables, data.rows.image_shape, recipe, budget)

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
        self.n_variables, self.seed = 0, 0
        self.image_shape: tuple[int, ...] | None = None
        self.coding: Coding | None = None
        self.sizes: tuple[int, ...] | None = None

    # What a family defines. Rows are codes (see `gencomp.codes`), a bounded number at a time.

    @abstractmethod
    def defaults(self, problem: Problem) -> dict[str, Any]:
        """Options that suit the problem, where they differ from those of `options_class`."""

    @abstractmethod
    def build(self, rows: Tensor) -> None:
        """Create the parameters, at their starting values."""

    @abstractmethod
    def allocate(self, state: dict[str, Tensor]) -> None:
        """Create parameters that `state` can be loaded into."""

    @abstractmethod
    def _log_prob(self, codes: Tensor) -> Tensor: ...

    @abstractmethod
    def _means(self, codes: Tensor) -> Tensor:
        """Each variable's mean under the posterior over the latent states."""

    @abstractmethod
    def _draw(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        """Values for the missing variables; the others are ignored."""

    def _require_room(self, n_parameters: int) -> None:
        what = f"This {self.family}, with {n_parameters:,} parameters,"
        require_memory(n_parameters * self.bytes_a_parameter, what)

    def _marginals(self, codes: Tensor) -> Tensor:
        return fill(codes, self._means(codes))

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
        require_memory(8 * n * rows.numel(), f"{n * len(rows):,} samples")
        if given is None and n:
            return self._fresh_samples(rows.expand(n, -1), generator)
        return self._completions(rows.repeat_interleave(n, dim=0), generator)

    def _completions(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        return self._query(lambda part: fill(part, self._draw(part, generator)), codes)

    def _fresh_samples(self, blanks: Tensor, generator: torch.Generator) -> Tensor:
        return self._completions(blanks, generator)

    def encode(self, x: Any) -> Tensor:
        self.require_fitted()
        if isinstance(x, Codes):
            codes = x.values
        elif is_frame(x):
            codes = (self.coding or Coding.plain(self.n_variables, self.sizes)).encode(x)
        else:
            codes = to_codes(x, self.sizes)
        if codes.shape[1] != self.n_variables:
            raise InputError(
                f"The rows have {codes.shape[1]} variables; the model has {self.n_variables}."
            )
        return codes

    def require_fitted(self) -> None:
        if not self.n_variables:
            raise InputError("This model is not fitted yet; call gencomp.fit(model, x).")

    @torch.no_grad()
    def _query(self, function: Callable[[Tensor], Tensor], codes: Tensor) -> Tensor:
        return by_chunks(lambda part: function(part.to(self.device)).cpu(), codes, self.row_width)

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    # Training.

    def prepare(
        self, data: Splits, recipe: str = "tuned", seed: int = 0, budget: int | None = None
    ) -> None:
        """Settle the options and start afresh for this data."""
        problem = Problem.of(data, recipe, budget)
        if data.rows.sizes and self.binary_only:
            raise UnsuitedError(
                f"The {self.family} takes binary data, not {data.rows.space}; use a circuit."
            )
        self.n_variables, self.sizes, self.seed = problem.n_variables, data.rows.sizes, seed
        self.options = self.options_class.parse(self.defaults(problem) | self.given, "model.")
        self.image_shape, self.coding = data.rows.image_shape, data.rows.coding
        with torch.no_grad():
            self.cpu().build(data.rows.train)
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

    def training_step(self, batch: Tensor) -> None:
        """Nothing, for a family that a callback trains."""

    def validation_step(self, batch: Tensor) -> None:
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
            "n_variables": self.n_variables,
            "seed": self.seed,
            "image_shape": self.image_shape,
            "coding": self.coding and self.coding.record(),
            "sizes": self.sizes,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint["gencomp"]
        if saved["format"] > FORMAT:
            raise InputError(f"This checkpoint has format {saved['format']}; upgrade gencomp.")
        self.given, self.options = saved["given"], self.options_class.parse(saved["options"])
        self.n_variables, self.seed = saved["n_variables"], saved["seed"]
        self.image_shape, self.sizes = saved["image_shape"], saved.get("sizes")
        self.coding = saved["coding"] and Coding.from_record(saved["coding"])
        self.allocate(checkpoint["state_dict"])


class UnsuitedError(InputError):
    """The family cannot take this data or budget."""
