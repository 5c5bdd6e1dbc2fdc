"""What a way of fitting decides."""

from typing import Any, ClassVar

from lightning.pytorch import Callback
from torch import Tensor

from gencomp.callbacks.stopping import KeepBest
from gencomp.rows.batch import Batch

TRAINING, VALIDATION = "train/log_likelihood", "validation/log_likelihood"


class Fitting(Callback):
    """The model hands Lightning's hooks on to it. One serves a single run of a Trainer."""

    is_automatic: ClassVar[bool] = False  # whether Lightning steps the optimiser
    validations: ClassVar[int] = 40  # in a whole run; at most twice this
    merit: ClassVar[str] = VALIDATION  # what early stopping follows

    def n_epochs(self, model: Any) -> int:
        return int(model.options.epochs)

    def merit_noise(self, model: Any) -> float:
        return 0.0

    def callbacks(self, model: Any) -> list[Callback]:
        patience = model.options.patience
        return (
            [self, KeepBest(self.merit, patience, self.merit_noise(model))] if patience else [self]
        )

    def optimizer(self, model: Any) -> Any:
        return None

    def step(self, model: Any, batch: Batch) -> Tensor | None:
        return None

    def validate(self, model: Any, rows: Batch) -> dict[str, float]:
        return {VALIDATION: model.likelihood(rows).mean}


class ClosedForm(Fitting):
    """The model starts at its optimum, so no step is left to take."""
