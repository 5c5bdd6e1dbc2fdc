"""The families, a folder each. `options.py` declares one's options and `model.py` its class."""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gencomp.common.settings import InputError
from gencomp.models.options import ModelOptions

if TYPE_CHECKING:
    from gencomp.models.model import Model

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
TRAINED_FROM_DATA = [name for name in NAMES if name not in ("circuit", "module")]


def options_of(name: str) -> type[ModelOptions]:
    """This needs no torch, so a command checks its keys at once."""
    found: type[ModelOptions] = _defined_in(name, "options", ModelOptions)
    return found


def family_named(name: str) -> "type[Model[Any]]":
    from gencomp.models.model import Model

    found: type[Model[Any]] = _defined_in(name, "model", Model)
    return found


def _defined_in(name: str, file: str, base: type) -> Any:
    """The last subclass of `base` that a family's file defines."""
    if name not in NAMES:
        raise InputError(
            f"Unknown model {name}; choose from {', '.join(TRAINED_FROM_DATA)}, or name your own "
            "as FILE.CLASS."
        )
    module = import_module(f"{__name__}.{name}.{file}")
    classes = (value for value in reversed(vars(module).values()) if isinstance(value, type))
    return next(c for c in classes if issubclass(c, base) and c.__module__ == module.__name__)
