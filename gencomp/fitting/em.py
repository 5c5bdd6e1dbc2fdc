"""The EM loop, driven by a Lightning trainer."""

import math
from typing import Any

from lightning.pytorch import Trainer

from gencomp.em.loop import EM, Progress, Schedule
from gencomp.fitting.base import TRAINING, Fitting
from gencomp.rows.batch import Batch


class ExpectationMaximisation(Fitting):
    """For a distribution that is a `gencomp.em.loop.Learner`.

    The M step follows each batch, so validation sees this epoch's parameters.
    """

    def __init__(self, schedule: Schedule, stride: int = 1) -> None:
        """An epoch of the trainer's makes `stride` iterations on all rows, for tiny ones."""
        self.schedule, self.stride, self.progress = schedule, stride, Progress()

    def n_epochs(self, model: Any) -> int:
        return math.ceil(self.schedule.epochs * self.schedule.restarts / self.stride)

    def on_train_start(self, trainer: Any, model: Any) -> None:
        self.em = EM(model, trainer.train_dataloader.rows, self.schedule, model.seed)
        self.em.progress = self.progress
        trainer.should_stop |= self.progress.finished

    def on_train_batch_end(
        self, trainer: Trainer, model: Any, outputs: Any, batch: Batch, batch_idx: int
    ) -> None:
        for _ in range(self.stride):
            log_likelihood = self.em.step(batch)
            if trainer.is_last_batch:
                self.em.end_epoch()
            if self.progress.finished:
                trainer.should_stop = True
                break
        model.log(TRAINING, log_likelihood)

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        self.em.keep_best()  # the trainer may have stopped within a restart

    def state_dict(self) -> dict[str, Any]:
        return vars(self.progress)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state)
