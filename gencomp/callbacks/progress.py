"""One progress bar for the whole of training, so that its time remaining is the run's."""

from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from gencomp.common.progress import progress_bar


class TrainingBar(Callback):
    def __init__(self, name: str, metric: str) -> None:
        self.name, self.metric = name, metric

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        batches = int(trainer.num_training_batches)
        total, done = batches * (trainer.max_epochs or 0), batches * trainer.current_epoch
        self.bar = progress_bar(None, self.name, total, done)

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.update()

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.metric in trainer.callback_metrics and not trainer.sanity_checking:
            score = trainer.callback_metrics[self.metric]
            self.bar.set_postfix_str(
                f"epoch {trainer.current_epoch + 1}, validation {score:.2f}", False
            )

    def on_train_end(self, trainer: Trainer, model: LightningModule) -> None:
        self.bar.close()
