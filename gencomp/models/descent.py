"""Gradient steps on gradients that a family computes itself."""

from collections.abc import Callable
from typing import Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor

from gencomp.replay import Replay
from gencomp.seeds import seed_of

WARM_UP = 100  # updates


class Descent:
    """Runs `update(generator, *batch)`, which ends with an optimiser step.

    On a GPU the whole update is one CUDA graph, so its generator and learning rate live there.
    """

    def __init__(
        self, model: LightningModule, update: Callable[..., Any], seed: int, learning_rate: float
    ) -> None:
        self.trainer, self.seed, self.learning_rate = model.trainer, seed, learning_rate
        self.generator = generator = torch.Generator(model.device)
        self.replay = Replay(lambda *batch: update(generator, *batch), generator)
        self.rate = torch.tensor(learning_rate, device=model.device)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = self.rate
            if "capturable" in group:
                group["capturable"] = self.rate.is_cuda

    def step(self, *batch: Tensor, decay_epochs: int | None = None) -> Any:
        """With `decay_epochs` the rate warms up, then falls linearly to zero over that many."""
        trainer = self.trainer
        step = trainer.global_step
        if decay_epochs:
            left = 1 - step / (decay_epochs * trainer.num_training_batches)
            self.rate.fill_(self.learning_rate * min((step + 1) / WARM_UP, max(0, left)))
        self.generator.manual_seed(seed_of(self.seed, "update", step))
        answer = self.replay(*batch)
        # Lightning counts steps in its optimiser's wrapper, which a replay never enters.
        trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()
        return answer
