"""Many updates to a Trainer's step, since Lightning takes longer over a step than a tiny update."""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from lightning.pytorch import Callback, LightningModule
from lightning.pytorch.utilities.model_helpers import is_overridden

from gencomp.rows.batch import Batch

WORK_A_STEP = 2e8  # parameters · rows; progress bars and checkpoints wait for a whole step
MOST_UPDATES = 256
COUNTING_HOOKS = (
    "on_train_batch_start", "on_train_batch_end", "on_train_epoch_start", "on_train_epoch_end",
    "on_before_backward", "on_after_backward", "on_before_zero_grad",
)  # fmt: skip


class Updates:
    """The batches of one step. They are on the device already, so Lightning need not look in."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.batches = batches


class Pace(Callback):
    """A Trainer's step makes `updates` of the model's, and its epoch `epochs` of the model's.

    The updates are the same as one by one. A resumed run keeps the pace of its checkpoint.
    """

    def __init__(self, batches: Any, n_epochs: int, n_parameters: int, joins_epochs: bool) -> None:
        self.batches, self.n_epochs = batches, n_epochs
        affordable = WORK_A_STEP // max(1, n_parameters * batches.size)
        self.updates = int(min(MOST_UPDATES, max(1, affordable)))
        self.epochs = max(1, min(n_epochs, self.updates // len(batches))) if joins_epochs else 1

    def __len__(self) -> int:
        return math.ceil(self.epochs * len(self.batches) / self.updates)

    def __iter__(self) -> Iterator[Updates]:
        first = self.batches.trainer.current_epoch * self.epochs
        epochs = range(first, min(first + self.epochs, self.n_epochs))
        batches = chain.from_iterable(map(self.batches.of_epoch, epochs))
        for _ in range(len(self)):
            yield Updates(islice(batches, self.updates))

    def on_fit_start(self, trainer: Any, model: LightningModule) -> None:
        trainer.fit_loop.max_epochs = math.ceil(self.n_epochs / self.epochs)

    def state_dict(self) -> dict[str, Any]:
        return {"updates": self.updates, "epochs": self.epochs}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def counts_steps(listener: Callback | LightningModule) -> bool:
    """Whether it expects a hook for each of the model's updates or epochs."""
    return any(is_overridden(hook, listener) for hook in COUNTING_HOOKS)
