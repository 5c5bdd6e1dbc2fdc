"""Validated settings, with one-line errors."""

import difflib
import os
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError


def user_path(path: str | Path) -> Path:
    """With ~ as the home folder. pathlib's own method fails on a name such as ~draft.csv."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


UserPath = Annotated[Path, AfterValidator(user_path)]
# A saved config must find its files from any working directory.
AbsolutePath = Annotated[UserPath, AfterValidator(Path.absolute)]


class InputError(ValueError):
    """A setting, file or array is wrong. The message says what to change."""


class UnsuitedError(InputError):
    """The model cannot take this data or budget, or answer this question."""


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: dict[str, Any], prefix: str = "") -> Self:
        """Check `values`, where None stands for the default. `prefix` goes before a bad key."""
        try:
            return cls(**{key: value for key, value in values.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            if not fault["loc"]:  # a check of the whole, which names the key itself
                raise InputError(fault["msg"].removeprefix("Value error, ")) from None
            key, problem = str(fault["loc"][0]), fault["msg"].removeprefix("Value error, ")
            if fault["type"] == "extra_forbidden":
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                problem = "no such setting" + (f"; did you mean {close[0]}?" if close else "")
            raise InputError(f"{prefix}{key}={values.get(key)}: {problem}") from None
