"""A Lightning trainer, ours or the user's, set up for a model."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning.pytorch import Callback, LightningDataModule

from gencomp.callbacks.progress import TrainingBar
from gencomp.callbacks.resume import SaveLast
from gencomp.common.precision import single_precision
from gencomp.common.settings import InputError
from gencomp.data.given import as_splits
from gencomp.data.splits import Splits
from gencomp.fitting.base import VALIDATION, Fitting
from gencomp.models.trainer import make_trainer, require_no_gradient_flags, require_supported

if TYPE_CHECKING:
    from gencomp.models.model import Model


@single_precision()
def train(model: "Model[Any]", data: Splits, checkpoint: Path | None = None, **flags: Any) -> None:
    """Train a prepared model, from `checkpoint` if it exists. `flags` go to the Trainer."""
    callbacks: list[Callback] = list(flags.pop("callbacks", ()))
    if checkpoint:
        callbacks.append(SaveLast(checkpoint))
    if flags.pop("enable_progress_bar", True):
        callbacks.append(TrainingBar(model.name, VALIDATION))
    own = {
        "callbacks": callbacks,
        "logger": flags.pop("logger", False),
        "enable_checkpointing": bool(checkpoint),
        "log_every_n_steps": 50 if model.options.batch_size else 1,
    }
    trainer = make_trainer(own, **flags)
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


def set_length(trainer: Any, model: "Model[Any]", fitting: Fitting) -> None:
    """`max_epochs` is for each restart, and more than the model's own would add nothing."""
    if not fitting.is_automatic:
        require_no_gradient_flags(trainer, model.name)
    n_epochs = fitting.n_epochs(model)
    if not 0 <= (-1 if trainer.max_epochs is None else trainer.max_epochs) < model.options.epochs:
        trainer.fit_loop.max_epochs = n_epochs
    is_given = "check_val_every_n_epoch" in vars(trainer).get("given_flags", ())
    if trainer.check_val_every_n_epoch == 1 and not is_given:
        trainer.check_val_every_n_epoch = max(
            1, min(n_epochs, model.options.epochs) // fitting.validations
        )
    if not len(trainer.datamodule.validation):
        trainer.limit_val_batches = 0
