"""What the options of every family share."""

from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BeforeValidator, ConfigDict, PlainSerializer, PositiveInt

from gencomp.common.settings import Settings

AUTO, OFF = "auto", "off"

_Value = TypeVar("_Value")
# Users write "off", as None leaves an option to the recipe. Once it is resolved, None is off.
OrOff = Annotated[
    _Value | None,
    BeforeValidator(lambda value: None if value is False or value == OFF else value),
    PlainSerializer(lambda value: OFF if value is None else value),
]


class ModelOptions(Settings):
    """An option's docstring is its help. Its value stands unless sizing or a recipe sets it."""

    model_config = ConfigDict(use_attribute_docstrings=True)
    sizes: ClassVar[tuple[str, ...]] = ()  # the options that a budget sets

    epochs: PositiveInt = 1
    """Passes over the training rows."""
    batch_size: OrOff[PositiveInt] = None
    """Rows in an update; off takes all at once."""
    epoch_rows: OrOff[PositiveInt] = None
    """Rows in an epoch of batches, drawn anew each time; off takes all."""
    patience: OrOff[PositiveInt] = None
    """Validations without a gain before training stops and goes back to the best weights."""

    @classmethod
    def given(cls, options: dict[str, Any]) -> dict[str, Any]:
        """The options that are not left automatic, checked, as plain values."""
        chosen = {key: v for key, v in options.items() if not (isinstance(v, str) and v == AUTO)}
        return cls.parse(chosen, "model.").model_dump(exclude_unset=True)

    def unless_set(self, name: str, otherwise: int) -> int:
        return int(getattr(self, name)) if name in self.model_fields_set else otherwise
