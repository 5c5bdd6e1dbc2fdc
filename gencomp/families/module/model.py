"""The user's own model."""

from typing import Any

import torch

from gencomp.common.seeds import seeded_globally
from gencomp.common.settings import UnsuitedError
from gencomp.families.module import normalisation
from gencomp.families.module.distribution import Outside
from gencomp.families.module.errors import users_code
from gencomp.families.module.options import ModuleOptions
from gencomp.families.module.source import class_of, name_of, source_digest
from gencomp.fitting.base import ClosedForm, Fitting
from gencomp.fitting.gradient import Autograd
from gencomp.models.model import Model
from gencomp.models.recipes import Problem
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class Module(Model[ModuleOptions]):
    """A `torch.nn.Module` class that takes `(sizes, budget, **options)` and has `log_prob(x)`.

    model = gencomp.fit(gencomp.Module(Logistic, width=64), x)
    """

    family = "module"
    options_class = ModuleOptions
    kinds = ("binary", "categorical")

    def __init__(self, module: Any, **options: Any) -> None:
        super().__init__(**options)
        self.module_class = class_of(module)
        self._source = source_digest(self.module_class)

    @property
    def name(self) -> str:
        return name_of(self.module_class)

    @property
    def source(self) -> str:
        return self._source

    def unfitted(self, **options: Any) -> "Module":
        return Module(self.module_class, **options | self.given)

    def sizing(self, problem: Problem, asked: ModuleOptions) -> dict[str, Any]:
        length = problem.batching(min(6000, max(1500, problem.n_rows // 8)), 256)
        return length | {"budget": problem.ceiling, "patience": 10}

    def search(self, problem: Problem) -> list[dict[str, Any]]:
        return [{}, {"learning_rate": 0.003}, {"learning_rate": 0.03, "weight_decay": 0.03}]

    def require_within(self, budget: int | None, n_parameters: int) -> None:
        super().require_within(budget or self.given.get("budget"), n_parameters)

    def _make(self, schema: Schema) -> Outside:
        """It scores a row at once, which shows a fault early and gives lazy layers their shapes."""
        with seeded_globally(torch.device("cpu"), self.seed, "start"):
            budget, options = self.options.budget, self.options.model_extra or {}
            with users_code(f"{self.name}(budget={budget})"):
                module = self.module_class(schema.sizes, budget, **options)
            outside = Outside(module, schema, self.source).eval()
            with torch.no_grad():
                outside.log_prob(Batch(torch.zeros(3, len(schema), dtype=torch.int64)))
        return outside

    def build(self) -> Outside:
        return self._make(self.schema)

    def fitting(self) -> Fitting:
        if not any(parameter.requires_grad for parameter in self.parameters()):
            return ClosedForm()
        return Autograd(self.options.learning_rate, self.options.weight_decay)

    def on_train_start(self) -> None:
        counted = set(map(id, self.parameters()))
        groups = (group for each in self.trainer.optimizers for group in each.param_groups)
        if any(id(tensor) not in counted for group in groups for tensor in group["params"]):
            raise UnsuitedError(
                f"{self.name} optimises tensors that are not among its parameters(), so they would "
                "be neither counted nor saved. Hold them in nn.Parameter and nn.ModuleList."
            )

    def on_fit_end(self) -> None:
        """After the callbacks, so on the weights that stay."""
        rows = self.trainer.datamodule.train  # type: ignore[attr-defined]
        outside = self.distribution
        outside.verdict = normalisation.verdict(
            outside, lambda sizes: self._make(Schema.of_sizes(sizes)), rows
        )
        outside.saved_probe = None
