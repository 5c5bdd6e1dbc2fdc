"""A model as users hold it: a LightningModule around a family's distribution."""

import math
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

import torch
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn

from gencomp.common.chunks import by_chunks
from gencomp.common.limits import checked_effort
from gencomp.common.memory import require_memory
from gencomp.common.precision import single_precision
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError, UnsuitedError
from gencomp.data.arrays import Coded
from gencomp.data.given import as_rows_and_labels, as_weighted
from gencomp.data.inputs import as_batch, coding_of
from gencomp.data.messages import listed
from gencomp.data.splits import Splits
from gencomp.fitting.base import VALIDATION, Fitting
from gencomp.fitting.gradient import Autograd
from gencomp.fitting.pace import Updates
from gencomp.models import capabilities, checkpoints, training
from gencomp.models.likelihood import Likelihood, Standing
from gencomp.models.options import ModelOptions
from gencomp.models.recipes import Problem, Recipe
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

if TYPE_CHECKING:
    from gencomp.data.coding import Coding

Options = TypeVar("Options", bound=ModelOptions)
Capability = TypeVar("Capability")


class Model(LightningModule, Generic[Options]):
    """Keyword arguments are the family's options. `given` keeps them as they came.

    Those left out, None or "auto" are chosen from the data, the recipe and the budget when the
    model is fitted, and `options` then has them all. The `distribution` holds the parameters,
    which can be read as the model's own attributes.
    """

    family: ClassVar[str]
    options_class: type[Options]
    kinds: ClassVar[tuple[str, ...]] = ("binary", "categorical", "real")  # that it takes
    uses_labels: ClassVar[bool] = False
    starts_from_weights: ClassVar[bool] = False  # else `start` gets rows drawn by their weights
    distribution: Any

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.given = self.options_class.given(options)
        self.options = self.options_class.parse(self.given)
        self.schema, self.seed = Schema((), ()), 0

    def __getattr__(self, name: str) -> Any:
        distribution = self.__dict__.get("_modules", {}).get("distribution")
        if not name.startswith("_") and hasattr(distribution, name):
            return getattr(distribution, name)
        return super().__getattr__(name)

    # What a family defines. Only `build` is required.

    def build(self) -> nn.Module:
        """A `Distribution` for the schema and the options, at its starting values."""
        raise NotImplementedError(f"{type(self).__name__} needs a build method.")

    def start(self, rows: Batch) -> nn.Module:
        """The same, for a family whose start depends on the training rows."""
        return self.build()

    def restore(self, state: Mapping[str, Tensor]) -> nn.Module:
        """The same, for a family whose shapes depend on the state that it is about to load."""
        return self.build()

    def sizing(self, problem: Problem, asked: Options) -> dict[str, Any]:
        """Options that suit the problem. Those that the user or the recipe `asked` for prevail."""
        return {}

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        """Options that `compare` selects among on validation, at each size."""
        return [{}]

    def fitting(self) -> Fitting:
        return Autograd()

    # What it is.

    @property
    def name(self) -> str:
        return self.family

    @property
    def source(self) -> str | None:
        """A digest of the code behind it, if that is not gencomp's."""
        return None

    @property
    def is_fitted(self) -> bool:
        return "distribution" in self._modules

    @property
    def n_parameters(self) -> int:
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def coding(self) -> "Coding":
        """Its `decode` turns samples and marginals into a DataFrame in the table's own words."""
        return coding_of(self.schema)

    @property
    def effort(self) -> float:
        """How long a Boltzmann machine samples for each answer. It is saved with the model."""
        return float(getattr(self.distribution, "effort", 1.0))

    @effort.setter
    def effort(self, effort: float) -> None:
        self.require_fitted()
        if hasattr(self.distribution, "effort"):
            self.distribution.effort = checked_effort(effort)

    def can(self, capability: type) -> bool:
        """Whether the fitted model has one of `gencomp.models.capabilities`."""
        self.require_fitted()
        return isinstance(self.distribution, capability)

    def require(self, capability: Callable[..., Capability]) -> Capability:
        if not self.can(capability):  # type: ignore[arg-type]
            raise UnsuitedError(f"The model {self.name} cannot {capability.__doc__}.")
        able: Capability = self.distribution
        return able

    def require_fitted(self) -> None:
        if not self.is_fitted:
            raise InputError("This model is not fitted yet; call gencomp.fit(model, x).")

    def unfitted(self, **options: Any) -> "Model[Options]":
        """A new model with the same given options, and these where it has none."""
        return type(self)(**options | self.given)

    # Queries. `x` is an array, tensor or DataFrame, in which NaN marks a missing value.

    def encode(self, x: Any) -> Batch:
        self.require_fitted()
        return as_batch(x, self.schema)

    @torch.no_grad()
    @single_precision()
    def query(self, function: Callable[[Batch], Tensor], rows: Batch) -> Tensor:
        """Apply one of the distribution's methods to any number of rows."""
        width = getattr(self.distribution, "row_width", 0)
        if not self.schema.is_binary:  # marginals have a place for each value
            width = max(width, len(self.schema) * max(3, *self.schema.sizes))
        return by_chunks(lambda part: function(part.to(self.device)).cpu(), rows, width)

    def forward(self, x: Any) -> Tensor:
        """(rows,): `log_prob` on the model's device, with gradients to its parameters.

        A float tensor that requires gradients gets them too, for binary and real variables.
        """
        rows, scorer = self.encode(x), self.require(capabilities.Differentiable)
        if rows.has_gaps:
            self.require(capabilities.Gaps)
        if isinstance(x, Tensor) and x.requires_grad:
            values = rows.values.to(x) + (x - x.detach()).flatten(1).nan_to_num()
            rows = replace(rows, values=values)
        return scorer.differentiable_log_prob(rows.to(self.device))

    def log_prob(self, x: Any) -> Tensor:
        """(rows,): log p of each row's observed values, in nats and float64."""
        likelihood = self.likelihood(self.encode(x))
        if not likelihood.trusted:
            warnings.warn(f"These log-probabilities are {likelihood.standing}", stacklevel=2)
        return likelihood.rows

    def likelihood(self, x: Any, weights: Any = None) -> Likelihood:
        """The mean of `log_prob`, with its kind, errors and trust. `weights` are as in `fit`."""
        rows = self._weighted(x, weights)
        if self.can(capabilities.Checking):
            return self.require(capabilities.Checking).checked_likelihood(rows)
        score = self.require(capabilities.Distribution).log_prob
        if rows.has_gaps:
            score = self.require(capabilities.Gaps).marginal_log_prob
        return Likelihood(self.query(score, rows), self._standing(rows), rows.weights)

    def likelihood_bound(self, x: Any) -> Likelihood:
        """A lower bound on the likelihood of complete rows."""
        rows, bounded = self._weighted(x, None), self.require(capabilities.LowerBound)
        if rows.has_gaps:
            raise InputError("The bound takes complete rows; use likelihood.")
        log_z = self._standing(rows).log_z
        kind = "estimated bound" if log_z and log_z.kind != "exact" else "bound"
        return Likelihood(
            self.query(bounded.lower_bound, rows), Standing(kind, log_z), rows.weights
        )

    def _standing(self, rows: Batch) -> Standing:
        return self.distribution.standing(rows) if self.can(capabilities.Qualified) else Standing()

    def _weighted(self, x: Any, weights: Any) -> Batch:
        self.require_fitted()
        return as_weighted(x, self.schema, weights)

    def bic(self, x: Any, weights: Any = None) -> float:
        """-2 log L + free parameters · log rows, of the training rows `x`. Lower is better."""
        n_free = self.require(capabilities.Profiles).count_free_parameters()
        rows = self._weighted(x, weights).informative()
        return (
            n_free * math.log(rows.total_weight)
            - 2 * rows.total_weight * self.likelihood(rows).mean
        )

    def marginals(self, x: Any) -> Tensor:
        """(rows, variables): P(variable = 1 | the row's observed values), or a real one's mean.

        With a categorical variable it is (rows, variables, values).
        """
        return self.query(self.require(capabilities.Marginals).marginals, self.encode(x))

    def reconstruct(self, x: Any) -> Tensor:
        """Like `marginals`: each variable's mean given the row's latent states."""
        return self.query(self.require(capabilities.Reconstruction).reconstruct, self.encode(x))

    def memberships(self, x: Any) -> Tensor:
        """(rows, components): the posterior probability of each component."""
        return self.query(self.require(capabilities.Memberships).memberships, self.encode(x))

    def max_product(self, x: Any) -> Tensor:
        """Complete each row by max-product: an approximate most probable explanation."""
        return self._completed(self.require(capabilities.MaxProduct).max_product, self.encode(x))

    def sample(self, n: int | None = None, seed: int = 0, given: Any = None) -> Tensor:
        """`n` new rows; or `n` completions (by default one) of each row of `given`, in turn."""
        if n is not None and n < 0:
            raise InputError(f"n={n}: the number of samples cannot be negative.")
        n, generator = 1 if n is None else n, stream(operator.index(seed), "sample")
        rows = None if given is None else self.encode(given)
        total = n if rows is None else n * len(rows)
        require_memory(8 * total * len(self.schema), f"{total:,} samples")
        if rows is not None:
            draw = self.require(capabilities.Completing).draw
            repeated = rows.map(lambda tensor: tensor.repeat_interleave(n, dim=0))
            return self._completed(lambda part: draw(part, generator), repeated)
        sampler = self.require(capabilities.Sampling)
        with torch.no_grad(), single_precision():
            drawn = sampler.sample(n, generator).cpu() if n else torch.empty(0, len(self.schema))
        return Coded.of(drawn, self.schema)

    def _completed(self, guess: Callable[[Batch], Tensor], rows: Batch) -> Tensor:
        return Coded.of(self.query(lambda part: part.filled(guess(part)), rows), self.schema)

    def predict_proba(self, x: Any) -> Tensor:
        """(rows, classes), in the order of `classes`, with missing inputs marginalised exactly."""
        return self.query(self.require(capabilities.Classes).class_posterior, self.encode(x))

    def predict(self, x: Any) -> list[Any]:
        """Each row's likeliest class."""
        classes = self.classes
        return [classes[place] for place in self.predict_proba(x).argmax(dim=1).tolist()]

    @property
    def classes(self) -> list[Any]:
        return list(self.schema.classes or ())

    def hidden_features(self, x: Any) -> Tensor:
        """(rows, hidden): P(h = 1 | v), by mean field if linked. A gap takes its mean."""
        return self.query(self.require(capabilities.HiddenUnits).hidden_means, self.encode(x))

    def gibbs(self, v: Any, sweeps: int = 1, seed: int | None = None) -> Tensor:
        """The visible states after that many sweeps. Without a seed, torch's global one is used."""
        rows, machine = self.encode(v), self.require(capabilities.HiddenUnits)
        if rows.has_gaps or sweeps < 0:
            raise InputError(
                "gibbs takes complete states and a count of sweeps; see sample(given=)."
            )
        generator = torch.default_generator if seed is None else stream(seed, "gibbs")
        swept = self.query(lambda part: machine.sweep(part, sweeps, generator), rows)
        return Coded.of(swept, self.schema)

    # Getting ready to train.

    def problem(self, data: Splits, recipe: Recipe, budget: int | None) -> Problem:
        return Problem.of(data, recipe, budget, self.family, self.options_class.parse(self.given))

    def resolve(self, problem: Problem) -> Options:
        """The options that it would be fitted with. This builds nothing, and changes nothing."""
        if others := [v.column for v in problem.schema.variables if v.kind not in self.kinds]:
            raise UnsuitedError(
                f"The {self.name} takes {' and '.join(self.kinds)} variables, and not "
                f"{listed(others, 3)}. Declare real columns as categorical, or set their "
                "thresholds, or ignore them."
            )
        asked = problem.preset | self.given
        sized = self.sizing(problem, self.options_class.parse(asked, "model."))
        options = self.options_class.parse(sized | asked, "model.")
        n_rows = int(problem.lengths.get("updates", 0)) * (options.batch_size or 0)
        if options.epochs == 1 and 0 < n_rows < problem.n_stored and "epoch_rows" not in asked:
            # One pass would make more updates than the recipe wants.
            return options.model_copy(update={"epoch_rows": n_rows})
        return options

    @single_precision()
    def prepare(
        self, data: Splits, recipe: str | Recipe = "tuned", seed: int = 0, budget: int | None = None
    ) -> None:
        """Resolve the options, and start afresh for this data."""
        recipe = Recipe.named(recipe) if isinstance(recipe, str) else recipe
        with self.restored_on_error():
            self.options = self.resolve(self.problem(data, recipe, budget))
            self.schema = data.schema if self.uses_labels else replace(data.schema, classes=None)
            self.seed = operator.index(seed)
            self.check(data)
            with torch.no_grad():
                rows = data.train
                if not self.starts_from_weights:
                    rows = rows.resampled(stream(self.seed, "weights"))
                self.distribution = self.start(rows)
            self.cpu().require_within(budget, self.n_parameters)
            if any(part.has_gaps for part in data.parts[:3]):
                self.require(capabilities.Gaps)

    def check(self, data: Splits) -> None:
        """Refuse data that the family cannot learn from."""

    def require_within(self, budget: int | None, n_parameters: int) -> None:
        if budget is not None and n_parameters > budget:
            raise UnsuitedError(
                f"budget={budget}: this {self.name} has {n_parameters:,} parameters."
            )

    @contextmanager
    def restored_on_error(self) -> Iterator[None]:
        """Preparing makes a new distribution and leaves the old one, so a shallow copy suffices."""
        state, device = vars(self) | {"_modules": copy(self._modules)}, self.device
        try:
            yield
        except Exception:
            vars(self).clear()
            vars(self).update(state)
            self.to(device)
            raise

    # Lightning's hooks, which the fitting answers.

    def configure_callbacks(self) -> list[Callback]:
        """The first hook that Lightning calls."""
        if not training.take_over(self.trainer, self):
            return []
        self._fitting = self.fitting()
        return training.set_up(self.trainer, self, self._fitting)

    def configure_optimizers(self) -> Any:
        return self._fitting.optimizer(self)

    def training_step(self, batch: Batch | Updates) -> Tensor | None:
        if isinstance(batch, Updates):
            self._fitting.steps(self, batch)
            return None
        return self._fitting.step(self, batch)

    def validation_step(self, batch: Any) -> None:
        if self.trainer.state.fn == "fit":
            self._fitting.report(self, self._fitting.validate(self, batch), len(batch))
        else:
            self._log_likelihood(VALIDATION, batch)

    def test_step(self, batch: Any) -> None:
        self._log_likelihood("test/log_likelihood", batch)

    def _log_likelihood(self, name: str, batch: Any) -> None:
        rows = self.encode(batch if isinstance(batch, Batch) else as_rows_and_labels(batch)[0])
        with torch.inference_mode(False):  # what a machine derives from its weights is kept
            self.log(name, self.likelihood(rows).mean, batch_size=len(rows))

    def teardown(self, stage: str) -> None:
        vars(self).pop("_fitting", None)  # it holds the training rows
        self.eval()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["gencomp"] = checkpoints.describe(self)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.rebuild(self, checkpoint)

    def state_dict(self, *arguments: Any, **keywords: Any) -> Any:
        state = super().state_dict(*arguments, **keywords)
        checkpoints.sign(self, state, keywords.get("prefix", ""))
        return state

    def load_state_dict(self, state_dict: Any, *arguments: Any, **keywords: Any) -> Any:
        """Take all of a like model's state, or refuse it and change nothing."""
        checkpoints.make_room(self, state_dict)
        return super().load_state_dict(state_dict, *arguments, **keywords)
