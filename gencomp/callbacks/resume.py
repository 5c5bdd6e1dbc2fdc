"""A checkpoint to resume from."""

import math
import time
from pathlib import Path
from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.plugins.io import CheckpointIO

from gencomp.common.files import atomic, deserialised, serialised

SECONDS_BETWEEN_SAVES = 10.0


class LocalFiles(CheckpointIO):
    """Atomic and checked. Lightning's own takes a path that starts with http for a URL."""

    def save_checkpoint(self, checkpoint: Any, path: Any, *_: Any, **__: Any) -> None:
        with atomic(Path(path)) as partial:
            partial.write_bytes(serialised(checkpoint))

    def load_checkpoint(self, path: Any, *_: Any, **__: Any) -> Any:
        return deserialised(Path(path))

    def remove_checkpoint(self, path: Any) -> None:
        Path(path).unlink(missing_ok=True)


class SaveLast(Checkpoint):
    """Saves between epochs. Lightning's own waits for optimiser steps, and EM takes none."""

    def __init__(self, path: Path) -> None:
        self.path, self.saved_at = path, -math.inf

    def on_train_epoch_end(self, trainer: Trainer, model: LightningModule) -> None:
        if not all(parameter.isfinite().all() for parameter in model.parameters()):
            raise FloatingPointError("The weights are not finite; lower the learning rate.")
        if time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at = time.monotonic()
