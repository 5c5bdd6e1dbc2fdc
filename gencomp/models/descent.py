"""Gradient steps for a family that computes its own gradients."""

from abc import abstractmethod
from typing import Any

import torch
from torch import Tensor

from gencomp.common.replay import Replay
from gencomp.common.seeds import seed_of
from gencomp.models.base import Model, Options
from gencomp.rows.batch import Batch

WARM_UP = 100  # updates


class Descending(Model[Options]):
    """On a GPU a whole update is one CUDA graph, so its generator and learning rate live there."""

    @property
    @abstractmethod
    def learning_rates(self) -> list[float]:
        """Of each parameter group, at their peak."""

    @abstractmethod
    def update(self, generator: torch.Generator, batch: Batch) -> Any:
        """Set the gradients and step `trainer.optimizers[0]`, without waiting for the device."""

    def on_train_start(self) -> None:
        groups = [group for own in self.trainer.optimizers for group in own.param_groups]
        generator = torch.Generator(self.device)
        peaks = torch.tensor(self.learning_rates[: len(groups)], device=self.device)
        rates = peaks.clone()
        for group, rate in zip(groups, rates, strict=True):
            group["lr"] = rate
            if "capturable" in group:
                group["capturable"] = rate.is_cuda
        replay = Replay(lambda *tensors: self.update(generator, Batch(*tensors)), generator)
        self._descent = (replay, generator, peaks, rates)

    def on_train_end(self) -> None:
        del self._descent

    def descend(self, batch: Batch, decay: bool = False) -> Any:
        """With `decay` the rate warms up, then falls linearly to zero."""
        trainer, (replay, generator, peaks, rates) = self.trainer, self._descent
        step = trainer.global_step
        if decay:
            left = 1 - step / (self.options.epochs * trainer.num_training_batches)
            torch.mul(peaks, min((step + 1) / WARM_UP, max(0, left)), out=rates)
        generator.manual_seed(seed_of(self.seed, "update", step))
        answer = replay(*batch.tensors)
        # Lightning counts steps in its optimiser's wrapper, which a replay never enters.
        trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()
        return answer

    def log_training(self, log_likelihood: Tensor) -> None:
        """Only when a logger will write it: reading the number makes the host wait."""
        every = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and self.global_step % every == 0:
            self.log("train/log_likelihood", float(log_likelihood))
