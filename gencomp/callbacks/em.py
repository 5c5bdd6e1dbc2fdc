"""The EM loop, driven by a Lightning trainer."""

from typing import Any

from lightning.pytorch import Callback, Trainer

from gencomp.em.loop import EM, Progress, Schedule
from gencomp.rows.batch import Batch


class ExpectationMaximisation(Callback):
    """Trains a module that is a `gencomp.em.loop.Learner`.

    The M step follows each batch, so validation sees this epoch's parameters.
    """

    def __init__(self, schedule: Schedule, seed: int = 0) -> None:
        self.schedule, self.seed = schedule, seed
        self.progress = Progress()

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        self.em = EM(model, trainer.train_dataloader.rows, self.schedule, self.seed)  # type: ignore[union-attr]
        self.em.progress = self.progress
        trainer.should_stop |= self.progress.finished

    def on_train_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        model.log("train/log_likelihood", self.em.step(batch))
        if trainer.is_last_batch:
            self.em.end_epoch()
            trainer.should_stop |= self.progress.finished

    def state_dict(self) -> dict[str, Any]:
        return vars(self.progress)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state)
