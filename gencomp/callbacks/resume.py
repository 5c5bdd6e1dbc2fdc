"""A checkpoint to resume from."""

import math
import time
from pathlib import Path

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from gencomp.common.files import atomic

SECONDS_BETWEEN_SAVES = 10.0


class SaveLast(Checkpoint):
    """Saves between epochs. Lightning's own waits for optimiser steps, and EM takes none."""

    def __init__(self, path: Path) -> None:
        self.path, self.saved_at = path, -math.inf

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        if not all(parameter.isfinite().all() for parameter in model.parameters()):
            raise FloatingPointError("The weights are not finite; lower the learning rate.")
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            with atomic(self.path) as partial:
                trainer.save_checkpoint(partial, weights_only=False)
            self.saved_at = time.monotonic()
