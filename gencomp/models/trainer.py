"""Our own Lightning Trainer, which behaves the same on a laptop and in a cluster's job."""

import logging
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch import LightningDataModule, LightningModule, Trainer
from lightning.pytorch.utilities.exceptions import MisconfigurationException, SIGTERMException

from gencomp.callbacks.resume import LocalFiles
from gencomp.common.devices import accelerator_for, device_for
from gencomp.common.memory import require_memory
from gencomp.common.settings import InputError

ONE_DEVICE = "A run uses one device; set trainer.devices=1 and sweep in parallel."
REFUSED_FLAGS = {
    "logger": "choose one with logger=csv or logger=wandb",
    "callbacks": "to add callbacks, fit the model with a Trainer of your own",
    "plugins": "to add plugins, fit the model with a Trainer of your own",
    "strategy": "a run uses one device",
    "barebones": "a run keeps its curve and a checkpoint to resume from",
    "enable_checkpointing": "a run keeps a checkpoint to resume from",
    "model_registry": "a run's model stays in its folder",
}


class OneDeviceTrainer(Trainer):
    heeds_sigterm = True

    @property
    def received_sigterm(self) -> bool:
        return self.heeds_sigterm and super().received_sigterm

    def fit_from(
        self, checkpoint: Path | None, model: LightningModule, data: LightningDataModule
    ) -> None:
        # A process that handles SIGTERM itself decides what it means. submitit lets it pass, as
        # Slurm sends it before the signal on which the job is requeued.
        self.heeds_sigterm = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if (device := self.strategy.root_device).type == "cuda":
            # The least: a value, a gradient and two moments, or their like, for each parameter.
            tensors = [*model.buffers(), *4 * list(model.parameters())]
            require_memory(sum(own.nbytes for own in tensors), "Training this model", device)
        self.ckpt_path = checkpoint
        # Given none under Slurm, Lightning would load any hpc_ckpt_* in the working folder.
        self._checkpoint_connector._user_managed = True
        try:
            with _without_lightning_hints():
                self.fit(model, datamodule=data)
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning would exit with 0
        except ValueError as error:
            if "`val_check_interval`" not in str(error):  # which Lightning can check only now
                raise
            raise InputError(f"trainer: {str(error).split('. ')[0].strip()}.") from None


def make_trainer(own: dict[str, Any] | None = None, /, **flags: Any) -> OneDeviceTrainer:
    """`own` flags are gencomp's, and the others the user's."""
    for name in flags.keys() & REFUSED_FLAGS.keys():
        raise InputError(f"trainer.{name} cannot be set: {REFUSED_FLAGS[name]}.")
    defaults: dict[str, Any] = {
        "logger": False,
        "max_epochs": -1,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        # A Slurm job's tasks are not this run's processes.
        "plugins": [LightningEnvironment(), LocalFiles()],
    }
    accelerator, devices = flags.get("accelerator", "auto"), flags.get("devices", 1)
    if isinstance(devices, int) and devices > 1:
        raise InputError(ONE_DEVICE)
    if devices in (1, "auto") and (index := device_for(accelerator).index) is not None:
        devices = [index]
    fixed = {
        "accelerator": accelerator_for(accelerator),
        "devices": devices,
        "enable_progress_bar": False,
    }
    with _without_lightning_hints():
        try:
            trainer = OneDeviceTrainer(**(defaults | (own or {}) | flags | fixed))
        except (TypeError, ValueError, MisconfigurationException) as error:
            raise InputError(f"trainer: {error}") from None
    require_supported(trainer)
    vars(trainer)["given_flags"] = set(flags)
    return trainer


def require_supported(trainer: Trainer) -> None:
    """Refuse what no model can honour, in our Trainer or the user's."""
    if trainer.num_devices * trainer.num_nodes > 1:
        raise InputError(ONE_DEVICE)
    if (every := trainer.check_val_every_n_epoch) is not None and every < 1:
        raise InputError(f"trainer.check_val_every_n_epoch={every}: it must be at least 1.")
    if trainer.precision != "32-true":
        raise InputError(
            f"trainer.precision={trainer.precision}: each family sets its own precision, so that "
            "likelihoods stay comparable; leave it out."
        )


def require_no_gradient_flags(trainer: Trainer, name: str) -> None:
    """For a model whose optimiser, if it has one, Lightning does not step."""
    flags = {
        "gradient_clip_val": bool(trainer.gradient_clip_val),
        "accumulate_grad_batches": trainer.accumulate_grad_batches != 1,
    }
    for flag in filter(flags.get, flags):
        raise InputError(
            f"trainer.{flag} does not apply to the {name}, which makes its own updates; see its "
            "options with --help."
        )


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
