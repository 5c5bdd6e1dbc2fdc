"""What a result says of training: the validation curve, and how long an epoch takes."""

import time
from typing import Any

import torch
from lightning.pytorch import Callback, LightningModule, Trainer


class History(Callback):
    def __init__(self, metric: str) -> None:
        self.metric = metric
        self.started: float | None = None
        self.state: dict[str, list[Any]] = {"curve": [], "seconds": []}

    def on_train_epoch_start(self, trainer: Trainer, model: LightningModule) -> None:
        self.started = time.perf_counter()

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.started is not None:
            torch.zeros((), device=model.device).item()  # waits for the device
            self.state["seconds"].append(time.perf_counter() - self.started)
        self.started = None

    def on_validation_start(self, trainer: Trainer, model: LightningModule) -> None:
        self.on_train_epoch_end(trainer, model)  # Lightning calls that only after validating

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.metric in trainer.callback_metrics and not trainer.sanity_checking:
            score = round(float(trainer.callback_metrics[self.metric]), 3)
            if abs(score) < float("inf"):
                self.state["curve"].append([trainer.current_epoch + 1, score])

    @property
    def epoch_seconds(self) -> float:
        """The fastest one's, which neither compiling nor a busy machine has slowed."""
        return float(min(self.state["seconds"], default=0))

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.state = state
