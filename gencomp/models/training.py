"""A Lightning trainer, ours or the user's, set up for a model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import Callback, LightningDataModule

from gencomp.callbacks.progress import TrainingBar
from gencomp.callbacks.resume import SaveLast
from gencomp.common.devices import device_for
from gencomp.common.precision import single_precision
from gencomp.common.progress import quietly
from gencomp.common.settings import InputError
from gencomp.data.given import as_splits
from gencomp.data.splits import Splits
from gencomp.fitting.base import VALIDATION, Fitting
from gencomp.fitting.pace import Pace, counts_steps
from gencomp.models.trainer import make_trainer, require_no_gradient_flags, require_supported

if TYPE_CHECKING:
    from gencomp.models.model import Model

# Any other flag may count the Trainer's steps or epochs.
NEUTRAL_FLAGS = {"accelerator", "devices", "max_epochs", "log_every_n_steps"}
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"


@single_precision()
def train(model: "Model[Any]", data: Splits, checkpoint: Path | None = None, **flags: Any) -> None:
    """Train a prepared model, from `checkpoint` if it exists. `flags` go to the Trainer."""
    callbacks: list[Callback] = list(flags.pop("callbacks", ()))
    logger, has_bar = flags.pop("logger", False), flags.pop("enable_progress_bar", True)
    is_watched = bool(callbacks or logger or flags.keys() - NEUTRAL_FLAGS)
    if not (is_watched or checkpoint or flags.keys() - {"accelerator"}):
        device = device_for(flags.get("accelerator", "auto"))
        with quietly(not has_bar):
            if model.fitting().without_trainer(model, data.train):
                model.eval().to(device)
                return
    if checkpoint:
        callbacks.append(SaveLast(checkpoint))
    if has_bar:
        callbacks.append(TrainingBar(model.name, VALIDATION))
    own = {
        "callbacks": callbacks,
        "logger": logger,
        "enable_checkpointing": bool(checkpoint),
        "log_every_n_steps": 50 if model.options.batch_size else 1,
    }
    trainer = make_trainer(own, **flags)
    vars(trainer)["may_be_paced"] = not is_watched
    with _without_asking_the_driver():
        trainer.fit_from(checkpoint if checkpoint and checkpoint.exists() else None, model, data)
    model.to(trainer.strategy.root_device)  # Lightning leaves it on the CPU
    model.trainer = None  # which holds the rows


def take_over(trainer: Any, model: "Model[Any]") -> bool:
    """Whether the trainer is about to fit. If so, its rows become splits and the model is ready.

    Sizes and starting values need all the rows, and a seed has to fix the batches. So we read the
    user's loaders once, which Lightning lets no hook do by public means.
    """
    require_supported(trainer)
    if trainer.state.fn != "fit":
        if isinstance(trainer.datamodule, Splits):
            _require_same_variables(model, trainer.datamodule)
        return False
    loops = (trainer.fit_loop, trainer.fit_loop.epoch_loop.val_loop)
    rows, validation = (loop._data_source.instance for loop in loops)
    if isinstance(rows, LightningDataModule) or validation is model:
        validation = None
    data = as_splits(
        rows, validation=validation, labelled=model.uses_labels, schema=model.schema or None
    )
    trainer._data_connector.attach_data(model, datamodule=data)
    if model.is_fitted:
        _require_same_variables(model, data)
        return True
    model.prepare(data)
    if "epochs" not in model.given and 0 < (trainer.max_epochs or 0) < model.options.epochs:
        # Schedules must know where they end.
        model.options = model.options.model_copy(update={"epochs": trainer.max_epochs})
    return True


def _require_same_variables(model: "Model[Any]", data: Splits) -> None:
    theirs = data.schema if model.uses_labels else replace(data.schema, classes=None)
    if model.is_fitted and theirs.digest != model.schema.digest:
        raise InputError(
            "This data has other variables or values than the model; read it with "
            "TableData(path, schema=model.schema)."
        )


def set_up(trainer: Any, model: "Model[Any]", fitting: Fitting) -> list[Callback]:
    """Set the trainer's length and pace. Return the callbacks that it needs.

    `max_epochs` is for each restart, and more than the model's own would add nothing.
    """
    if not fitting.is_automatic:
        require_no_gradient_flags(trainer, model.name)
    is_cut_short = trainer.max_epochs is not None and 0 <= trainer.max_epochs < model.options.epochs
    if is_cut_short:
        fitting.cut_short()
    else:
        trainer.fit_loop.max_epochs = fitting.n_epochs(model)
    is_given = "check_val_every_n_epoch" in vars(trainer).get("given_flags", ())
    if trainer.check_val_every_n_epoch == 1 and not is_given:
        n_epochs = min(fitting.n_epochs(model), model.options.epochs)
        trainer.check_val_every_n_epoch = max(1, n_epochs // fitting.validations)
    if not (validates := len(trainer.datamodule.validation) > 0):
        trainer.limit_val_batches = 0

    callbacks = fitting.callbacks(model)
    fitting.is_paced = (
        vars(trainer).get("may_be_paced", False)
        and fitting.allows_pace(model)
        and not (counts_steps(model) or any(map(counts_steps, callbacks)))
    )
    model.automatic_optimization = fitting.is_automatic and not fitting.is_paced
    if not fitting.is_paced:
        return callbacks
    batches, source = trainer.datamodule.train_dataloader(), trainer.fit_loop._data_source
    pace = Pace(batches, trainer.max_epochs, model.n_parameters, not (validates or is_cut_short))
    source.instance, source.name = pace, ""
    return [*callbacks, pace]


@contextmanager
def _without_asking_the_driver() -> Iterator[None]:
    """Lightning has torch look for a GPU through NVML, which Adam then does at every step."""
    before = None if torch.cuda.is_available() else os.environ.pop(NVML_CHECK, None)
    try:
        yield
    finally:
        if before is not None:
            os.environ[NVML_CHECK] = before
