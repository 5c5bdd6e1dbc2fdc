"""What a checkpoint says beside its tensors. It holds plain values, and loads with weights_only."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from gencomp.common.precision import single_precision
from gencomp.common.seeds import digest
from gencomp.common.settings import InputError
from gencomp.models.capabilities import Remembering
from gencomp.models.migration import FORMAT, PREFIX, migrate
from gencomp.rows.schema import Schema

if TYPE_CHECKING:
    from gencomp.models.model import Model


def describe(model: "Model[Any]") -> dict[str, Any]:
    return {
        "format": FORMAT,
        "family": model.family,
        "name": model.name,
        "given": model.given,
        "options": model.options.model_dump(),
        "seed": model.seed,
        "schema": model.schema.record(),
        "memory": model.distribution.memory() if model.can(Remembering) else {},
    }


@single_precision()
def rebuild(model: "Model[Any]", checkpoint: dict[str, Any]) -> None:
    """Make the model ready for the checkpoint's `state_dict`."""
    migrate(checkpoint, model.options_class.model_fields)
    saved = checkpoint["gencomp"]
    if saved["family"] != model.family:
        raise InputError(f"This checkpoint is of a {saved['family']}, not a {model.family}.")
    model.given, model.options = saved["given"], model.options_class.parse(saved["options"])
    model.schema, model.seed = Schema.from_record(saved["schema"]), saved["seed"]
    model.distribution = model.restore(_inner(checkpoint["state_dict"])).to(model.device)
    if model.can(Remembering):
        model.distribution.recall(saved["memory"])


def sign(model: "Model[Any]", state: Any, prefix: str) -> None:
    """Note what the tensors mean, where torch keeps what is no tensor."""
    if hasattr(state, "_metadata"):
        state._metadata[prefix[:-1]]["meaning"] = _meaning(model)


@single_precision()
def make_room(model: "Model[Any]", state: Mapping[str, Tensor]) -> None:
    """Refuse a state that is not a like model's. If its structure differs, take that on."""
    model.require_fitted()
    meaning = getattr(state, "_metadata", {}).get("", {}).get("meaning")
    if meaning not in (None, _meaning(model)):
        raise InputError("These weights are for another family, or other variables or values.")
    current = model.state_dict()
    ours, theirs = (
        {name: tuple(getattr(tensor, "shape", ())) for name, tensor in tensors.items()}
        for tensors in (current, state)
    )
    if name := next((name for name in ours | theirs if ours.get(name) != theirs.get(name)), None):
        raise InputError(
            f"{name} has the shape {theirs.get(name)}, and the model's {ours.get(name)}."
        )
    structure = (name for name in current if name.startswith(f"{PREFIX}layout_"))
    if not all(torch.equal(current[name].cpu(), state[name].cpu()) for name in structure):
        model.distribution = model.restore(_inner(state)).to(model.device)


def _meaning(model: "Model[Any]") -> str:
    return digest(model.name, model.schema.digest)


def _inner(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(PREFIX): tensor for name, tensor in state.items()}
