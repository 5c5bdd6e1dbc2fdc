"""How gencomp trains the user's own module. Any other option goes to its constructor."""

from typing import Any

from pydantic import ConfigDict, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from gencomp.common.settings import InputError
from gencomp.models.options import ModelOptions


class ModuleOptions(ModelOptions):
    model_config = ConfigDict(extra="allow")

    budget: PositiveInt = 1
    """What the constructor is told: the run's budget, or the default one."""
    learning_rate: PositiveFloat = 0.01
    """AdamW's, at its peak; it falls linearly to zero."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's."""

    @model_validator(mode="before")
    @classmethod
    def _with_plain_values(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {key: _plain(key, value) for key, value in options.items()}


def _plain(key: str, value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_plain(key, item) for item in value)
    if type(value) is dict:
        return {_plain(key, name): _plain(key, item) for name, item in value.items()}
    value = value.item() if type(value).__module__ == "numpy" and not value.shape else value
    if type(value) not in (bool, int, float, str, type(None)):
        raise InputError(
            f"model.{key}: a checkpoint holds only numbers, text and lists, not a "
            f"{type(value).__name__}. Set it in a subclass instead."
        )
    return value
