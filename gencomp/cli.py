"""What the commands share: Hydra's set-up, and errors of one line."""

import difflib
import hashlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gencomp.common.conf import CONF
from gencomp.common.imports import imported
from gencomp.common.settings import InputError
from gencomp.families import NAMES, options_of
from gencomp.jobs import model_configs
from gencomp.jobs.arguments import for_hydra, restore_columns
from gencomp.jobs.failure import leave_error
from gencomp.jobs.options import check

EXPECTED = (InputError, OmegaConfBaseException, FloatingPointError, OSError, MemoryError)


def command(name: str) -> Callable[[], None]:
    """Give `conf/NAME.yaml` to `main` of `gencomp.jobs.NAME`, imported only when needed."""
    line = " ".join(sys.argv[1:])  # a launcher's workers have another

    def job(config: DictConfig) -> None:
        try:
            values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
            restore_columns(values.get("data", {}))
            check(values)
            if _overridden("hydra.sweep.dir") and "runs" in values:
                values["runs"] = HydraConfig.get().sweep.dir
            if values.get("logger", {}).get("group", "") is None:
                values["logger"]["group"] = _sweep_name(name, line)
            imported(f"gencomp.jobs.{name}", for_good=True).main(values, _chosen_folder())
        except Exception as error:
            sweeping = HydraConfig.get().mode == RunMode.MULTIRUN
            if not (sweeping or isinstance(error, EXPECTED) or "out of memory" in str(error)):
                raise
            _complain(error)  # at once, as a sweep goes on and later shows only its first failure
            if not sweeping:
                sys.exit(1)
            folder = leave_error(error, _chosen_folder() or _failure_folder())
            raise _JobError(f"{error} (see {folder})") from None

    def main() -> None:
        os.environ["HYDRA_FULL_ERROR"] = "1"  # so that errors reach us unprinted
        model_configs.register()
        sys.argv[1:] = map(for_hydra, sys.argv[1:])
        try:
            hydra.main(config_path=str(CONF), config_name=name, version_base="1.3")(job)()
        except _JobError as error:
            print(f"error: the sweep had failures; the first was: {error}", file=sys.stderr)
            sys.exit(1)
        except KeyboardInterrupt:
            resumes = " The same command resumes." * (name in ("run", "compare", "evaluate"))
            print(f"\nInterrupted.{resumes}", file=sys.stderr)
            sys.exit(130)
        except (HydraException, OmegaConfBaseException) as error:
            _complain(error)
            sys.exit(1)

    return main


class _JobError(Exception):
    pass


def _overridden(key: str) -> bool:
    return any(text.lstrip("+").startswith(key) for text in HydraConfig.get().overrides.hydra)


def _chosen_folder() -> Path | None:
    """The job's own folder, if the user named it in Hydra's way."""
    settings = HydraConfig.get()
    key = "hydra.run.dir" if settings.mode == RunMode.RUN else "hydra.sweep.subdir"
    return Path(settings.runtime.output_dir) if _overridden(key) else None


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _failure_folder() -> Path:
    """For a job of a sweep that failed before it had a folder."""
    settings = HydraConfig.get()
    return Path(settings.sweep.dir, f"failed-{_short_hash(str(settings.overrides.task))}")


def _sweep_name(command_name: str, line: str) -> str | None:
    """The same for all jobs of one command, wherever they run."""
    alone = HydraConfig.get().mode == RunMode.RUN and command_name == "run"
    return None if alone else f"{command_name}-{_short_hash(line)}"


def _complain(error: Exception) -> None:
    first, *details = str(error).splitlines() or [type(error).__name__]
    if unknown := re.match(r"Could not override '([\w.]+)'", first):
        first = f"there is no key {unknown[1]}." + _suggestion(unknown[1])
        if unknown[1].startswith("model.") and "model=module" in sys.argv:
            first = f"an option of your own class takes a plus: +{unknown[1]}=..."
        elif unknown[1].startswith("model.") and Path(sys.argv[0]).stem == "compare":
            first = "fix a model's option with a plus and its name, as +model.tree.alpha=1."
    elif listed := re.match(r"Ambiguous value for argument '([\w.+]+)=(.*)'", first):
        first = f"write a list as '{listed[1]}=[{listed[2]}]', or add -m to sweep over it."
    elif first.startswith("Missing mandatory value"):
        first = f"set {getattr(error, 'full_key', first)}=..."
    elif options := [line.strip() for line in details if line.startswith("\t") and "=" not in line]:
        first = f"{first.split(': ')[-1]}; choose from {', '.join(options)}."
    print(f"error: {first}", file=sys.stderr)


def _suggestion(key: str) -> str:
    known = {f"model.{key}" for name in NAMES for key in options_of(name).model_fields}
    for path in CONF.rglob("*.yaml"):
        prefix = {"data": "data.", "shared": "data.", "logger": "logger."}.get(path.parent.name, "")
        for name, value in OmegaConf.to_container(OmegaConf.load(path)).items():  # type: ignore[union-attr]
            known.add(f"{prefix}{name!s}")
            if isinstance(value, dict):
                known.update(f"{prefix}{name!s}.{inner}" for inner in value)
    close = difflib.get_close_matches(key, (known | {"model", "data", "logger"}) - {"module"}, n=1)
    if close == [key]:
        return " It belongs to another model, data set or command."
    return f" Did you mean {close[0]}?" if close else ""
