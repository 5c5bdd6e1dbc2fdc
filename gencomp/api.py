"""gencomp from Python: fit, save, load, and log Z."""

from pathlib import Path
from typing import Any, TypeVar

from gencomp.common.devices import device_for
from gencomp.common.files import atomic, deserialised, serialised
from gencomp.common.progress import quietly
from gencomp.common.settings import InputError, user_path
from gencomp.data.given import as_splits
from gencomp.data.options import Space
from gencomp.data.splits import Splits
from gencomp.evaluation.stored import read_json
from gencomp.families import family_named
from gencomp.families.module.model import Module
from gencomp.models.capabilities import Normaliser
from gencomp.models.model import Model
from gencomp.models.training import train
from gencomp.partition.options import PartitionOptions
from gencomp.partition.result import LogPartition

MODEL_FILE, COMPARISON_FILE = "model.ckpt", "comparison.json"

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
    quiet: bool = False,
    weights: Any = None,
    **columns: Any,
) -> AnyModel:
    """Train `model` afresh on all of `x`: an array, tensor, DataFrame, DataLoader or DataModule.

    `validation` rows allow early stopping; for a classifier they are a pair (x, y). Density
    models ignore the labels `y`. `budget` is a ceiling on the parameter count, which sets the
    sizes that the model was not given. A frame's kinds are found, and an array is binary unless a
    classifier gets other values; `space` and the other `data.*` keys that describe columns, such
    as `ignore` and `missing`, say otherwise. `weights` are a number for each row of `x`, or a
    column's name; whole ones count repeated rows. `quiet` hides progress bars. The model stays on
    the device that trained it. If the fit is refused or fails, the model is as it was.

        model = gencomp.fit(gencomp.Mixture(n_components=3), frame, ignore=["comment"])
    """
    if not isinstance(model, Model):
        raise InputError("fit takes a model, as gencomp.Mixture() or gencomp.Module(YourClass).")
    columns |= {"space": space, "image_shape": image_shape}
    data = as_splits(x, y, validation, labelled=model.uses_labels, weights=weights, **columns)
    with model.restored_on_error(), quietly(quiet):
        model.prepare(data, recipe, seed, budget)
        train(model, data, accelerator=accelerator)
    return model


def model_named(model: Any, **options: Any) -> Model[Any]:
    """An unfitted model from a family's name, FILE.CLASS, a class, or another model."""
    if isinstance(model, Model):
        return model.unfitted(**options)
    if isinstance(model, str) and "." not in model:
        model = family_named(model)
    if model is Module:
        raise InputError("Name your own model as FILE.CLASS, or pass its class.")
    is_family = isinstance(model, type) and issubclass(model, Model)
    return model(**options) if is_family else Module(model, **options)


def save(model: Model[Any], path: str | Path) -> None:
    """Write a fitted model to a file, or into a folder as model.ckpt."""
    model.require_fitted()
    state = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    checkpoint: dict[str, Any] = {"state_dict": state}
    model.on_save_checkpoint(checkpoint)
    path = user_path(path)
    with atomic(path / MODEL_FILE if path.is_dir() else path) as partial:
        partial.write_bytes(serialised(checkpoint))


def load(path: str | Path, accelerator: str = "auto", module: Any = None) -> Model[Any]:
    """The model in a run's folder or in a file that `save` wrote, or a comparison's winner.

    It loads whatever device it was on. A file never decides what is imported, so for your own
    model pass its class as `module`.
    """
    path = winner_in(path) or user_path(path)
    path = path / MODEL_FILE if path.is_dir() else path
    checkpoint = read_checkpoint(path)
    family, name = checkpoint["gencomp"]["family"], checkpoint["gencomp"].get("name")
    if family == Module.family and module is None:
        raise InputError(
            f"{path} holds the weights of {name!r}. If you trust that code, name it as "
            "module=FILE.CLASS, or pass its class as module."
        )
    model = Module(module) if family == Module.family else family_named(family)()
    try:
        model.on_load_checkpoint(checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
    except (InputError, KeyError) as error:
        raise InputError(f"{path} does not fit its model: {error}") from None
    return model.eval().to(device_for(accelerator))


def winner_in(folder: str | Path) -> Path | None:
    """The folder of the winner's run, if this is a comparison's."""
    folder = user_path(folder)
    folder = folder.with_suffix("") if folder.suffix == ".json" else folder  # its ranking
    if not (folder / COMPARISON_FILE).is_file():
        return None
    if (winner := read_json(folder / COMPARISON_FILE, "winner")["winner"]) is None:
        raise InputError(
            f"The comparison in {folder} has no winner, as none of its figures is trusted. Name "
            "one run's folder instead."
        )
    return (folder / str(winner)).resolve()


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no saved model at {path}.")
    checkpoint = deserialised(path)
    if not isinstance(checkpoint, dict) or "gencomp" not in checkpoint:
        raise InputError(f"{path} is not a gencomp checkpoint.")
    return checkpoint


def log_partition(rbm: Model[Any], x: Any = None, **options: Any) -> LogPartition:
    """Estimate and check log Z, and keep it with the model. `x` gives base rates and check rows.

    `options` are those of `gencomp.partition.options.PartitionOptions`.
    """
    if not rbm.can(Normaliser):
        return LogPartition(0.0)  # the other families are normalised
    rows = None if x is None else rbm.encode(x.rows.train if isinstance(x, Splits) else x)
    return rbm.require(Normaliser).estimate_log_z(PartitionOptions.parse(options), rows)
