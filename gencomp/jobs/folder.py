"""A run's folder: named by what it holds, and locked while in use."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import OmegaConf

from gencomp.common.files import atomic
from gencomp.common.seeds import digest
from gencomp.common.settings import InputError
from gencomp.jobs.failure import ERROR_FILE, leave_error
from gencomp.jobs.options import Config

CONFIG_FILE = "config.yaml"
# Keys that change where things go or what is shown, and no result. Data is known by its content.
INCIDENTAL = ("runs", "logger", "id")
INCIDENTAL_FLAGS = ("enable_progress_bar", "log_every_n_steps")


def identity(config: Config, *data: object) -> str:
    essential = {key: value for key, value in config.items() if key not in (*INCIDENTAL, "data")}
    flags = config.get("trainer", {}).items()
    essential["trainer"] = {key: value for key, value in flags if key not in INCIDENTAL_FLAGS}
    return digest(json.dumps(essential, sort_keys=True, default=str), *data)


def read_config(folder: Path) -> Config:
    if not (folder / CONFIG_FILE).is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG_FILE}.")
    config: Any = OmegaConf.to_container(OmegaConf.load(folder / CONFIG_FILE))
    return dict(config)


@contextmanager
def claim(folder: Path, config: Config, owned: tuple[str, ...] = ()) -> Iterator[None]:
    """Lock the folder for the run `config["id"]`, which will write the files `owned`."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another process is working in {folder}.") from None
    with lock:
        if any((folder / name).exists() for name in (CONFIG_FILE, *owned)):
            if not (folder / CONFIG_FILE).exists() or read_config(folder).get("id") != config["id"]:
                raise InputError(f"{folder} holds a different run; choose another folder.")
        else:
            with atomic(folder / CONFIG_FILE) as partial:
                OmegaConf.save(config, partial)
        (folder / ERROR_FILE).unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            leave_error(error, folder)
            raise


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")
