"""Finds a family's class by its name, among the modules of this folder."""

import pkgutil
from importlib import import_module
from pathlib import Path
from typing import Any

from gencomp.common.settings import InputError
from gencomp.models.base import Model


def family_named(name: str) -> type[Model[Any]]:
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        import_module(f"{__package__}.{module.name}")
    if name not in Model.families:
        raise InputError(f"Unknown model {name}; choose from {', '.join(sorted(Model.families))}.")
    return Model.families[name]
