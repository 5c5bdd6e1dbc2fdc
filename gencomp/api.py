"""gencomp from Python: fit, save, load, and log Z."""

import pickle
from pathlib import Path
from typing import Any, TypeVar

import torch

from gencomp.data.arrays import as_splits
from gencomp.data.options import Space
from gencomp.data.splits import Splits
from gencomp.files import atomic, serialised
from gencomp.models.base import Model
from gencomp.models.energy import EnergyModel
from gencomp.models.families import family_named
from gencomp.partition.options import PartitionOptions
from gencomp.partition.result import LogPartition
from gencomp.settings import InputError
from gencomp.training import accelerator_for, train

MODEL_FILE = "model.ckpt"

AnyModel = TypeVar("AnyModel", bound=Model[Any])


def fit(
    model: AnyModel,
    x: Any,
    y: Any = None,
    validation: Any = None,
    recipe: str = "tuned",
    seed: int = 0,
    image_shape: tuple[int, ...] | None = None,
    budget: int | None = None,
    space: Space | None = None,
    accelerator: str = "auto",
) -> AnyModel:
    """Train `model` afresh on all of `x`: an array, tensor, DataFrame or DataModule.

    `validation` rows allow early stopping; for a classifier they are a pair (x, y). Density
    models ignore the labels `y`. `budget` is a ceiling on the parameter count, which sets the
    sizes that the model was not given. `space` is binary unless a classifier gets other values.
    The model stays on the device that trained it.
    """
    space = space or ("mixed" if model.uses_labels else "binary")
    data = as_splits(x, y if model.uses_labels else None, validation, image_shape, space)
    model.prepare(data, recipe, seed, budget)
    train(model, data, accelerator=accelerator)
    return model


def save(model: Model[Any], path: str | Path) -> None:
    model.require_fitted()
    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    checkpoint: dict[str, Any] = {"state_dict": state}
    model.on_save_checkpoint(checkpoint)
    path = Path(path)
    with atomic(path / MODEL_FILE if path.is_dir() else path) as partial:
        partial.write_bytes(serialised(checkpoint))


def load(path: str | Path, accelerator: str = "auto") -> Model[Any]:
    """The model in a run's folder, or in a file that `save` wrote, whatever device it was on."""
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    checkpoint = read_checkpoint(path)
    model = family_named(checkpoint["gencomp"]["family"])()
    model.on_load_checkpoint(checkpoint)
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise InputError(f"{path} does not fit its model: {' '.join(str(error).split())}") from None
    return model.to("cpu" if accelerator_for(accelerator) == "cpu" else "cuda")


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no saved model at {path}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, IndexError, KeyError, pickle.UnpicklingError):
        checkpoint = None
    if not isinstance(checkpoint, dict) or "gencomp" not in checkpoint:
        raise InputError(f"{path} is cut short, damaged or not a gencomp checkpoint.")
    return checkpoint


def log_partition(rbm: Model[Any], x: Any = None, **options: Any) -> LogPartition:
    """Estimate and check log Z, and keep it with the model. `x` gives base rates and check rows.

    `options` are those of `gencomp.partition.options.PartitionOptions`.
    """
    if not isinstance(rbm, EnergyModel):
        return LogPartition(0.0)  # the other families are normalised
    rows = x.rows.train if isinstance(x, Splits) else None if x is None else rbm.encode(x)
    return rbm.estimate_log_z(PartitionOptions.parse(options), rows)
