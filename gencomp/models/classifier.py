"""A RAT-SPN with one root for each class."""

from collections.abc import Iterable
from typing import Any

import torch
from lightning.pytorch import Callback
from torch import Tensor

from gencomp.callbacks.stopping import KeepBest
from gencomp.circuits import shallow
from gencomp.circuits.regions import Region, Sums
from gencomp.circuits.splitting import Split
from gencomp.circuits.tasks import COUNT, Task
from gencomp.common.draws import uniform_like
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.data.shifting import shifted
from gencomp.data.splits import Splits
from gencomp.models.base import VALIDATION, Problem, UnsuitedError
from gencomp.models.options import ClassifierOptions
from gencomp.models.replicated import Replicated
from gencomp.rows.batch import Batch

ACCURACY, MERIT = "validation/accuracy", "validation/merit"
SIZES = ("depth", "n_replicas", "n_inputs", "n_sums")
# Peharz et al. (2020): D, R, I and S, and the shares that dropout keeps of inputs and products.
PUBLISHED = {"mnist": (3, 30, 25, 20, 0.75, 1.0), "fashion": (4, 10, 15, 10, 0.75, 0.5)}
PAPER = {"learning_rate": 1e-3, "batch_size": 100, "epochs": 200, "decay": False, "sum_noise": 0.1}
GREY_FASHION = {"deviation": 3, "sum_noise": 2.5, "shift": 0.4, "keep_inputs": 0.95, "epochs": 70}


class RATClassifier(Replicated[ClassifierOptions]):
    """p(x) = Σ_c p(c) · S_c(x), trained to lower λ·CE - (1 - λ)·log p(x) / variables."""

    family = "rat_classifier"
    options_class = ClassifierOptions
    uses_labels = True

    @property
    def classes(self) -> list[Any]:
        return list(self.schema.classes or ())

    @classmethod
    def alternatives(cls, problem: Problem) -> list[dict[str, Any]]:
        return [{}]

    def prepare(
        self, data: Splits, recipe: str = "tuned", seed: int = 0, budget: int | None = None
    ) -> None:
        classes, labels = data.schema.classes, data.train.labels
        if classes is None or labels is None:
            raise UnsuitedError("A classifier needs labels: give y, or set data.label=COLUMN.")
        every = torch.cat([part.labels for part in data.parts[:3] if part.labels is not None])
        if unlabelled := int((every < 0).sum()):
            raise InputError(f"{unlabelled:,} rows have no label; fill them in or remove them.")
        if len(classes) > max(20, len(labels) // 2):
            raise InputError(f"The labels take {len(classes):,} values; are they classes?")
        super().prepare(data, recipe, seed, budget)
        self.features.scales[torch.from_numpy(self.features.sizes == 0)] *= self.options.deviation
        self.sum_logits.normal_(std=self.options.sum_noise, generator=stream(self.seed, "sums"))
        if self.options.shift and not self.schema.image_shape:
            raise InputError("model.shift needs images; set image_shape.")
        counts = labels.bincount(minlength=len(self.classes))
        self.sum_logits[self._prior_at :][: len(counts)] = (counts + 1.0).log()

    @property
    def _prior_at(self) -> int:
        return self.layout.table_starts[-1] - self.layout.n_leaf_entries

    @property
    def has_unit_variance(self) -> bool:
        return not self.options.learn_variance

    def defaults(self, problem: Problem) -> dict[str, Any]:
        if problem.recipe == "paper" and problem.paper_sizes:
            published = PUBLISHED.get(problem.name, PUBLISHED["mnist"])
            return PAPER | dict(zip((*SIZES, "keep_inputs", "keep_sums"), published, strict=True))
        updates = 500 if problem.recipe == "quick" else min(9000, max(1000, problem.n_rows // 3))
        chosen: dict[str, Any] = {"patience": 40, "learning_rate": 0.03}
        chosen |= problem.batching(updates, 256)
        if not problem.paper_sizes:
            smallest = 8 * self._replica_size(dict.fromkeys(self.widths, 5))
            chosen |= self.sizes_within(problem.budget or max(problem.ceiling, smallest))
        # With any weight on log p(x), the leaves have to fit the pixels as they are.
        if problem.image_shape and problem.recipe != "paper" and self.options.ce_weight == 1:
            chosen["deviation"] = 2.5  # wide leaves keep the sums soft, which generalises better
            if min(problem.image_shape[:2]) >= 16:
                chosen |= {"shift": 0.5, "keep_inputs": 0.9}
            if (problem.name, problem.recipe) == ("fashion", "tuned") and not self.schema.is_binary:
                chosen |= GREY_FASHION
        if problem.n_variables < 16:  # the network is shallow, and noise barely parts its leaves
            chosen |= {"start": "rows", "sum_noise": 0.1}
        if problem.n_variables < 50:
            chosen["keep_inputs"] = 0.95  # few variables cannot stand in for one another
        return chosen | (PAPER if problem.recipe == "paper" else {})

    def network(self, splits: Iterable[Split], options: ClassifierOptions) -> Region:
        sizes = (options.depth, options.n_inputs, options.n_sums, len(self.classes))
        return Sums([[shallow.rat_spn(self.n_variables, splits, *sizes)]], 1)

    # Training.

    def configure_callbacks(self) -> list[Callback]:
        return [KeepBest(MERIT, self.options.patience)] if self.options.patience else []

    def training_step(self, batch: Batch) -> None:
        self.log_training(self.descend(batch, decay=self.options.decay))

    def update(self, generator: torch.Generator, batch: Batch) -> Tensor:
        """∂(-loss) / ∂ log S_c = λ·([c = y] - p(c | x)) + (1 - λ)·p(c | x) / variables."""
        rows, labels, options = batch, batch.labels, self.options
        assert labels is not None
        if options.shift and self.schema.image_shape:
            rows = shifted(rows, self.schema.image_shape, options.shift, generator)
        if options.keep_inputs < 1:
            rows = rows.hide(uniform_like(rows.values, generator) >= options.keep_inputs)
        truth = labels[:, None] == torch.arange(len(self.classes), device=labels.device)
        share = (1 - options.ce_weight) / self.n_variables - options.ce_weight
        task = Task(COUNT, generator, options.keep_sums, options.ce_weight * truth.float(), share)
        return self._ascend(rows, task)

    def validation_step(self, batch: Batch) -> None:
        assert batch.labels is not None
        rows, labels = batch, batch.labels.cpu()
        posterior = self._query(self.passes.root_posterior, rows)
        log_likelihood = self._query(self._log_prob, rows).mean()
        accuracy = (posterior.argmax(dim=1) == labels).double().mean()
        fit = posterior[torch.arange(len(labels)), labels].clamp(min=1e-9).log().mean()
        # Cross-entropy alone would stop too early: it turns while accuracy still rises.
        weight = self.options.ce_weight
        merit = weight * (accuracy + 0.02 * fit) + (1 - weight) * log_likelihood / self.n_variables
        scores = {ACCURACY: accuracy, MERIT: merit, VALIDATION: log_likelihood}
        self.log_dict({name: float(score) for name, score in scores.items()}, batch_size=len(rows))

    # Queries.

    def predict_proba(self, x: Any) -> Tensor:
        """(rows, classes), in the order of `classes`, with missing inputs marginalised exactly."""
        return self._query(self.passes.root_posterior, self.encode(x))

    def predict(self, x: Any) -> list[Any]:
        """Each row's likeliest class."""
        return [self.classes[place] for place in self.predict_proba(x).argmax(dim=1).tolist()]
