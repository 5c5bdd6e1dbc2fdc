"""Finding the user's class by the name that they give, and telling when its code has changed."""

import ast
import dis
import inspect
import pkgutil
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from importlib import invalidate_caches
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from torch import nn

from gencomp.common.seeds import digest
from gencomp.common.settings import InputError

LIBRARIES = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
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
    """Of its file and the user's other files that it imports, and of the class as it is loaded.

    The two differ where a file was edited after its import.
    """
    home = module.__module__.split(".")[0]
    files: dict[str, bytes] = {}
    waiting = [base.__module__ for base in module.__mro__]
    while waiting:
        if (name := waiting.pop()) not in files and (path := _own_file(name, home)):
            files[name] = path.read_bytes()
            waiting += _imports(name, path)
    if module.__module__ not in files:  # typed into a notebook, so no later run can reuse it
        return digest(_THIS_PROCESS, id(module))
    return digest(module.__qualname__, sorted(files.items()), _as_loaded(module, {*files}, set()))


def _own_file(name: str, home: str) -> Path | None:
    """A module's source, if it is the user's and no library's. No library is imported for this."""
    package = name.split(".")[0]
    try:
        if name != package and _is_library(package, home):
            return None
        file = _origin(name)
        is_own = file.endswith(".py") and Path(file).is_file() and not _is_library(package, home)
    except (ImportError, AttributeError, ValueError):  # a name within a module, or an optional one
        return None
    return Path(file) if is_own else None


def _origin(name: str) -> str:
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) or ""
    return getattr(find_spec(name), "origin", None) or ""


def _is_library(package: str, home: str) -> bool:
    return package != home and (package == "gencomp" or _origin(package).startswith(LIBRARIES))


def _imports(name: str, path: Path) -> Iterator[str]:
    """Wherever in the file they stand, with their packages."""
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    try:
        nodes = ast.walk(ast.parse(path.read_bytes()))
    except SyntaxError:  # it is being edited
        return
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = []
            if isinstance(node, ast.ImportFrom):
                base = package.split(".")[: 1 - node.level or None] if node.level else []
                base += (node.module or "").split(".")
            for alias in node.names:
                yield from accumulate(filter(None, base + alias.name.split(".")), "{}.{}".format)


def _as_loaded(value: Any, own: set[str], seen: set[int]) -> Any:
    """The code and constants that it reaches in the `own` modules."""
    if isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple):
        return [_as_loaded(item, own, seen) for item in value]
    if inspect.iscode(value):
        return value.co_code, value.co_names, _as_loaded(value.co_consts, own, seen)
    value = inspect.unwrap(value) if isinstance(value, FunctionType | staticmethod) else value
    if (
        not isinstance(value, type | FunctionType)
        or value.__module__ not in own
        or id(value) in seen
    ):
        return None
    seen.add(id(value))
    if isinstance(value, type):
        members = (v for name, v in vars(value).items() if name[:2] != "__" or callable(v))
        return _as_loaded((*value.__bases__, *members), own, seen)
    used = (value.__globals__.get(name) for name in _globals_read(value.__code__))
    return _as_loaded((value.__code__, value.__defaults__, *used), own, seen)


def _globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            yield step.argval
        elif inspect.iscode(step.argval):
            yield from _globals_read(step.argval)
