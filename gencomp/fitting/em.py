"""The EM loop, driven by a Lightning trainer."""

import math
from typing import Any

from lightning.pytorch import Trainer

from gencomp.common.progress import progress_bar
from gencomp.data.splits import epoch_batches
from gencomp.em.loop import EM, Progress, Schedule
from gencomp.fitting.base import TRAINING, Fitting
from gencomp.rows.batch import Batch

OBJECTIVE = "train/objective"


class ExpectationMaximisation(Fitting):
    """For a distribution that is a `gencomp.em.loop.Learner`.

    The M step follows each batch, so validation sees this epoch's parameters.
    """

    def __init__(self, schedule: Schedule, stride: int = 1) -> None:
        """A trainer's epoch makes `stride` iterations on all rows, or an accelerated restart."""
        self.schedule, self.stride, self.progress = schedule, stride, Progress()

    def n_epochs(self, model: Any) -> int:
        epochs, restarts = self.schedule.epochs, self.schedule.restarts
        return restarts if self.schedule.accelerated else math.ceil(epochs * restarts / self.stride)

    def cut_short(self) -> None:
        self.schedule, self.stride = self.schedule._replace(accelerated=False), 1

    def without_trainer(self, model: Any, rows: Batch) -> bool:
        if self.schedule.accelerated:
            em, restarts = EM(model, rows, self.schedule, model.seed), self.n_epochs(model)
            for _ in progress_bar(range(restarts), model.name, restarts):
                em.climb()
        return self.schedule.accelerated

    def on_train_start(self, trainer: Any, model: Any) -> None:
        batches = epoch_batches(trainer)
        self.em = EM(model, batches.rows, self.schedule, model.seed, batches.epoch_rows)
        self.em.progress = self.progress
        trainer.should_stop |= self.progress.finished

    def step(self, model: Any, batch: Batch) -> None:
        if self.schedule.accelerated:
            self.report(model, {OBJECTIVE: self.em.climb()})
        else:
            self.report(model, {TRAINING: self._iterate(model.trainer, batch)})
        model.trainer.should_stop |= self.progress.finished

    def _iterate(self, trainer: Trainer, batch: Batch) -> float:
        for _ in range(self.stride):
            log_likelihood = self.em.step(batch)
            has_seen_all = self.progress.rows_seen % self.em.epoch_rows == 0
            if has_seen_all if self.is_paced else trainer.is_last_batch:
                self.em.end_epoch()
            if self.progress.finished:
                break
        return log_likelihood

    def on_train_end(self, trainer: Trainer, model: Any) -> None:
        self.em.keep_best()  # the trainer may have stopped within a restart

    def state_dict(self) -> dict[str, Any]:
        return vars(self.progress)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.progress = Progress(**state)
