"""What a way of fitting decides."""

from typing import Any, ClassVar

import torch
from lightning.pytorch import Callback
from torch import Tensor

from gencomp.callbacks.stopping import KeepBest
from gencomp.fitting.pace import Updates
from gencomp.rows.batch import Batch

TRAINING, VALIDATION = "train/log_likelihood", "validation/log_likelihood"


class Fitting(Callback):
    """The model hands Lightning's hooks on to it. One serves a single run of a Trainer."""

    is_automatic: ClassVar[bool] = False  # whether Lightning steps the optimiser
    validations: ClassVar[int] = 40  # in a whole run; at most twice this
    merit: ClassVar[str] = VALIDATION  # what early stopping follows
    is_paced = False  # whether the Trainer's steps come as `Updates`

    def n_epochs(self, model: Any) -> int:
        return int(model.options.epochs)

    def cut_short(self) -> None:
        """The Trainer will stop before the model's last epoch."""

    def allows_pace(self, model: Any) -> bool:
        return True

    def without_trainer(self, model: Any, rows: Batch) -> bool:
        """Make the whole fit now, if a Trainer could only slow it. Return whether it did."""
        return False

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

    def steps(self, model: Any, updates: Updates) -> None:
        for batch in updates.batches:
            self.step(model, batch)
            if model.trainer.should_stop:
                break

    def report(self, model: Any, metrics: dict[str, float], n_rows: int | None = None) -> None:
        if self.is_paced:  # there is no logger, and Lightning would copy all that it has logged
            model.trainer.callback_metrics.update({k: torch.tensor(v) for k, v in metrics.items()})
        else:
            model.log_dict(metrics, batch_size=n_rows)

    def validate(self, model: Any, rows: Batch) -> dict[str, float]:
        return {VALIDATION: model.likelihood(rows).mean}


class ClosedForm(Fitting):
    """The model starts at its optimum, so no step is left to take."""
