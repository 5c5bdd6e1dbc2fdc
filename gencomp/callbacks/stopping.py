"""Early stopping that ends with the best weights."""

import math
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer


class KeepBest(Callback):
    """Stop after `patience` validations without a gain, and go back to the best weights.

    Where the metric is an estimate, `margin` is its noise: the last weights stay unless the
    best ones lead by more.
    """

    def __init__(self, metric: str, patience: int, margin: float = 0.0) -> None:
        self.metric, self.patience, self.margin = metric, patience, margin
        self.state: dict[str, Any] = {"best": -math.inf, "weights": None, "behind": 0}

    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        trainer.should_stop |= self.state["behind"] >= self.patience

    def on_validation_end(self, trainer: Trainer, model: LightningModule) -> None:
        if trainer.sanity_checking or self.metric not in trainer.callback_metrics:
            return
        score, state = float(trainer.callback_metrics[self.metric]), self.state
        if score > state["best"]:
            state["best"] = score
            state["weights"] = {name: value.clone() for name, value in model.state_dict().items()}
        state["behind"] = 0 if score >= state["best"] - self.margin else state["behind"] + 1
        trainer.should_stop |= state["behind"] >= self.patience

    def on_fit_end(self, trainer: Trainer, model: LightningModule) -> None:
        if self.state["behind"] and self.state["weights"]:
            model.load_state_dict(self.state["weights"])

    def state_dict(self) -> dict[str, Any]:
        return self.state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.state = state
