"""A Lightning trainer, set up for one of our models."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch import Callback, Trainer
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from gencomp.callbacks.progress import TrainingBar
from gencomp.callbacks.resume import SaveLast
from gencomp.common.precision import single_precision
from gencomp.common.settings import InputError
from gencomp.data.splits import Splits
from gencomp.models.base import ONE_DEVICE, VALIDATION, Model


@single_precision()
def train(model: Model[Any], data: Splits, checkpoint: Path | None = None, **flags: Any) -> None:
    """Train a prepared model, from `checkpoint` if it exists. `flags` go to the Trainer."""
    trainer = make_trainer(model, data, checkpoint, **flags)
    resume = checkpoint if checkpoint and checkpoint.exists() else None
    with _without_lightning_hints():
        trainer.fit(model, datamodule=data, ckpt_path=resume, weights_only=True)
    model.to(trainer.strategy.root_device)  # Lightning leaves it on the CPU


def accelerator_for(name: str) -> str:
    """The GPU kernels need CUDA, so `auto` passes over Apple's and other accelerators."""
    if name == "auto":
        return "gpu" if torch.cuda.is_available() else "cpu"
    if name in ("gpu", "cuda") and not torch.cuda.is_available():
        raise InputError(f"trainer.accelerator={name}: torch sees no CUDA GPU here.")
    if name not in ("cpu", "gpu", "cuda"):
        raise InputError(f"trainer.accelerator={name}: choose from auto, cpu, gpu")
    return name


def make_trainer(
    model: Model[Any], data: Splits, checkpoint: Path | None = None, **flags: Any
) -> Trainer:
    callbacks: list[Callback] = list(flags.pop("callbacks", ()))
    if checkpoint:
        callbacks.append(SaveLast(checkpoint))
    if flags.pop("enable_progress_bar", True):
        callbacks.append(TrainingBar(model.family, VALIDATION))
    defaults: dict[str, Any] = {
        "devices": 1,
        "logger": False,
        "max_epochs": model.options.epochs * getattr(model.options, "restarts", 1),
        "check_val_every_n_epoch": max(1, model.options.epochs // model.validations),
        "limit_val_batches": 1.0 if len(data.validation) else 0,
        "num_sanity_val_steps": 0,
        "log_every_n_steps": 50 if model.batch_size else 1,
        "enable_checkpointing": bool(checkpoint),
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "plugins": [LightningEnvironment()],  # a Slurm job's tasks are not this run's processes
    }
    if isinstance(devices := flags.get("devices"), int) and devices > 1:
        raise InputError(ONE_DEVICE)
    flags["accelerator"] = accelerator_for(flags.get("accelerator", "auto"))
    with _without_lightning_hints():
        try:
            trainer = Trainer(**(defaults | flags), callbacks=callbacks)
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise InputError(f"trainer: {error}") from None
    if trainer.num_devices * trainer.num_nodes > 1:
        raise InputError(ONE_DEVICE)
    return trainer


@contextmanager
def _without_lightning_hints() -> Iterator[None]:
    """They advise on data loaders, optimisers and services that gencomp does not use."""
    loggers = [logging.getLogger(name) for name in ("lightning.pytorch", "lightning.fabric")]
    levels = [logger.level for logger in loggers]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="lightning")
        try:
            for logger in loggers:
                logger.setLevel(logging.WARNING)
            yield
        finally:
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
