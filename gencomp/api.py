"""gencomp from Python: fit, save, load, and log Z."""

import pickle
from pathlib import Path
from typing import Any, TypeVar

import torch
from lightning.pytorch import LightningDataModule

from gencomp.codes import as_tensor, to_codes
from gencomp.data.coding import Coding, is_frame
from gencomp.data.splits import Rows, Splits
from gencomp.files import atomic, serialised
from gencomp.models.base import Model
from gencomp.models.energy import EnergyModel
from gencomp.models.families import family_named
from gencomp.partition.options import PartitionOptions
from gencomp.partition.result import LogPartition
from gencomp.settings import InputError
from gencomp.training import train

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
) -> AnyModel:
    """Train `model` afresh on all of `x`: an array, tensor, DataFrame or DataModule.

    `validation` rows allow early stopping. `budget` is a ceiling on the parameter count, which
    sets the sizes that the model was not given. Density models ignore the labels `y`.
    """
    data = _as_splits(x, validation, image_shape)
    model.prepare(data, recipe, seed, budget)
    train(model, data)
    return model


def _as_splits(x: Any, validation: Any, image_shape: tuple[int, ...] | None) -> Splits:
    if isinstance(x, LightningDataModule):
        if not isinstance(x, Splits):
            x.prepare_data()
            x.setup("fit")
            batches = [b[0] if isinstance(b, list | tuple) else b for b in x.train_dataloader()]
            return _as_splits(torch.cat(batches), validation, image_shape)
        if validation is not None or image_shape is not None:
            raise InputError("This DataModule brings its own validation rows and image shape.")
        return x
    coding = Coding.learn([x, validation] if is_frame(validation) else [x]) if is_frame(x) else None
    if coding is None and image_shape is None and (x := as_tensor(x)).ndim > 2:
        image_shape = tuple(size for size in x.shape[1:] if size > 1 or x.ndim == 3)

    def encode(rows: Any) -> torch.Tensor:
        return coding.encode(rows) if coding and is_frame(rows) else to_codes(rows)

    rows = encode(x)
    held_out = rows[:0] if validation is None else encode(validation)
    return Splits(Rows(rows, held_out, rows[:0], image_shape and tuple(image_shape), coding))


def save(model: Model[Any], path: str | Path) -> None:
    model.require_fitted()
    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    checkpoint: dict[str, Any] = {"state_dict": state}
    model.on_save_checkpoint(checkpoint)
    path = Path(path)
    with atomic(path / MODEL_FILE if path.is_dir() else path) as partial:
        partial.write_bytes(serialised(checkpoint))


def load(path: str | Path) -> Model[Any]:
    """The model in a run's folder, or in a file that `save` wrote."""
    path = Path(path).expanduser()
    path = path / MODEL_FILE if path.is_dir() else path
    checkpoint = read_checkpoint(path)
    model = family_named(checkpoint["gencomp"]["family"])()
    model.on_load_checkpoint(checkpoint)
    try:
        model.load_state_dict(checkpoint["state_dict"])
    except RuntimeError as error:
        raise InputError(f"{path} does not fit its model: {' '.join(str(error).split())}") from None
    return model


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
