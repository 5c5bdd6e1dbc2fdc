"""Gradient steps: Lightning's own, or those of a family that works out its gradients itself."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR

from gencomp.common.replay import Replay
from gencomp.common.seeds import seed_of, seeded_globally, stream
from gencomp.data.splits import batches_an_epoch
from gencomp.fitting.base import TRAINING, Fitting
from gencomp.fitting.pace import Updates
from gencomp.rows.batch import Batch

WARM_UP = 100  # updates


def _decay(step: int, model: Any, n_batches: float) -> float:
    """The learning rate's share of its peak: it warms up, then falls linearly to zero."""
    left = 1 - step / (model.options.epochs * n_batches)
    return float(min((step + 1) / WARM_UP, max(0, left)))


def _log_training(fitting: Fitting, model: Any, log_likelihood: Tensor) -> None:
    """Only when a logger will write it: reading the number makes the host wait."""
    every = model.trainer.log_every_n_steps
    if every and not fitting.is_paced and model.global_step % every == 0:
        fitting.report(model, {TRAINING: float(log_likelihood.detach())})


def _count_update(trainer: Any) -> None:
    """Lightning counts them in its optimiser's wrapper, which we never enter."""
    trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()


class Autograd(Fitting):
    """Lightning's optimisation of `log_prob`, by AdamW. It is the default."""

    is_automatic = True

    def __init__(self, learning_rate: float = 0.01, weight_decay: float = 0.0) -> None:
        self.learning_rate, self.weight_decay = learning_rate, weight_decay

    def adam(self, model: Any) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            model.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )

    def optimizer(self, model: Any) -> Any:
        if hasattr(model.distribution, "configure_optimizers"):
            return model.distribution.configure_optimizers()
        adam = self.adam(model)
        n_batches = len(model.trainer.datamodule.train_dataloader())
        schedule = LambdaLR(adam, lambda step: _decay(step, model, n_batches))
        return {"optimizer": adam, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_fit_start(self, trainer: Any, model: Any) -> None:
        model.train()

    def score(self, model: Any, batch: Batch) -> Tensor:
        distribution = model.distribution
        score = distribution.marginal_log_prob if batch.has_gaps else distribution.log_prob
        scores: Tensor = score(batch)
        return scores

    def step(self, model: Any, batch: Batch) -> Tensor:
        with seeded_globally(model.device, model.seed, "update", model.global_step):  # dropout
            scores = self.score(model, batch)
        weights = batch.weights
        log_likelihood = scores.mean() if weights is None else scores @ weights / weights.sum()
        if not log_likelihood.isfinite():
            advice = "; lower the learning rate" if model.global_step else " before any update"
            raise FloatingPointError(f"The likelihood is not finite{advice}.")
        _log_training(self, model, log_likelihood)
        return -log_likelihood

    def allows_pace(self, model: Any) -> bool:
        return not hasattr(model.distribution, "configure_optimizers")

    def steps(self, model: Any, updates: Updates) -> None:
        """What Lightning does around `step`."""
        trainer = model.trainer
        (optimizer,), (schedule,) = trainer.optimizers, trainer.lr_scheduler_configs
        for batch in updates.batches:
            loss = self.step(model, batch)
            optimizer.zero_grad()
            loss.backward()
            self.on_before_optimizer_step(trainer, model, optimizer)
            optimizer.step()
            schedule.scheduler.step()
            _count_update(trainer)


class HandGradient(Fitting, ABC):
    """On a GPU a whole update is one CUDA graph, so its generator and learning rate live there."""

    def __init__(self, peak_rates: list[float], decay: bool) -> None:
        self.peak_rates, self.decay = peak_rates, decay  # a rate for each parameter group

    @abstractmethod
    def update(
        self, distribution: Any, optimizer: Any, batch: Batch, generator: torch.Generator
    ) -> Tensor | None:
        """Set the gradients and step, without waiting for the device. Return the mean log p."""

    def on_train_start(self, trainer: Any, model: Any) -> None:
        (optimizer,), distribution = trainer.optimizers, model.distribution
        self.n_batches = batches_an_epoch(trainer)
        self.generator = generator = torch.Generator(model.device)
        self.peaks = torch.tensor(self.peak_rates, device=model.device)
        self.rates = self.peaks.clone()
        for group, rate in zip(optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate
            if "capturable" in group:
                group["capturable"] = rate.is_cuda
        self.replay = Replay(
            lambda *tensors: self.update(distribution, optimizer, Batch(*tensors), generator),
            generator,
        )

    def on_train_end(self, trainer: Any, model: Any) -> None:
        del self.replay
        model.zero_grad()

    @torch.no_grad()
    def step(self, model: Any, batch: Batch) -> None:
        step = model.trainer.global_step
        if self.decay:
            torch.mul(self.peaks, _decay(step, model, self.n_batches), out=self.rates)
        self.generator.manual_seed(seed_of(model.seed, "update", step))
        if batch.weights is not None and not getattr(model.distribution, "takes_weights", False):
            batch = batch.resampled(stream(model.seed, "weights", step))
        log_likelihood = self.replay(*batch.tensors)
        _count_update(model.trainer)
        if log_likelihood is not None:
            _log_training(self, model, log_likelihood)
