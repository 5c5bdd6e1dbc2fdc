"""Finding the user's class by the name that they give, and telling when its code has changed."""

import inspect
import pkgutil
import sys
import sysconfig
import uuid
from importlib import invalidate_caches
from pathlib import Path
from types import ModuleType
from typing import Any

from torch import nn

from gencomp.common.seeds import digest
from gencomp.common.settings import InputError

_THIS_PROCESS = uuid.uuid4().hex


def class_of(module: Any) -> type[nn.Module]:
    """From the class itself, or from FILE.CLASS in the working folder or an installed package."""
    found = module
    if isinstance(module, str):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        invalidate_caches()
        try:
            found = pkgutil.resolve_name(module)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Cannot import {module}: {error}. Name a class as FILE.CLASS, without .py."
            ) from None
    if not (
        isinstance(found, type) and issubclass(found, nn.Module) and hasattr(found, "log_prob")
    ):
        name = module if isinstance(module, str) else getattr(module, "__name__", "An instance")
        raise InputError(f"{name} is not a torch.nn.Module class with a log_prob method.")
    return found


def name_of(module: type) -> str:
    return f"{module.__module__}.{module.__name__}".removeprefix("__main__.")


def source_digest(module: type) -> str:
    """Of its file, and of the user's other files that it draws on."""
    home = module.__module__.split(".")[0]
    libraries = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
    files: dict[str, bytes] = {}
    waiting = [sys.modules.get(base.__module__) for base in module.__mro__]
    while waiting:
        file = getattr(found := waiting.pop(), "__file__", None)
        if found is None or not file or found.__name__ in files or not Path(file).is_file():
            continue
        package = found.__name__.split(".")[0]
        if package == home or not (package == "gencomp" or file.startswith(tuple(libraries))):
            files[found.__name__] = Path(file).read_bytes()
            waiting += map(_module_behind, list(vars(found).values()))
    if module.__module__ not in files:  # typed into a notebook, so no later run can reuse it
        return digest(_THIS_PROCESS, id(module))
    return digest(sorted(files.items()))


def _module_behind(value: Any) -> ModuleType | None:
    if inspect.isclass(value) or inspect.isfunction(value):
        return sys.modules.get(value.__module__)
    return value if inspect.ismodule(value) else None
