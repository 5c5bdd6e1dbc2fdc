"""A run's folder: named by what it holds, and locked while in use."""

import errno
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, SoftFileLease, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode

from gencomp.common.files import atomic
from gencomp.common.seeds import digest
from gencomp.common.settings import InputError
from gencomp.evaluation.stored import (
    CONFIG_FILE,
    EVALUATIONS,
    EXAMPLES_FILE,
    RESULT_FILE,
    SCORES_FILE,
    WEIGHTS_FILE,
    FinishedRun,
)
from gencomp.jobs.failure import ERROR_FILE, leave_error
from gencomp.jobs.options import Config

LEASE_SECONDS = 60.0
EVALUATED = (
    "pictures",
    EXAMPLES_FILE,
    SCORES_FILE,
    WEIGHTS_FILE,
    RESULT_FILE,
)  # the last marks it as whole


def identity(settings: Any, *data: object) -> str:
    return digest(json.dumps(settings, sort_keys=True, default=str), *data)


def read_config(folder: Path, *needed: str) -> Config:
    path = folder / CONFIG_FILE
    if not path.is_file():
        raise InputError(f"{folder} is not a run's folder: it has no {CONFIG_FILE}.")
    try:
        config = yaml.safe_load(path.read_text(encoding="utf-8"))
    except (yaml.YAMLError, UnicodeError):
        config = None
    if not isinstance(config, dict) or not config.keys() >= {"id", *needed}:
        raise InputError(f"{path} is damaged. The model itself still opens with query and load.")
    return config


@contextmanager
def claim(folder: Path, config: Config, owned: tuple[str, ...] = ()) -> Iterator[None]:
    """Lock the folder for the run `config["id"]`, which will write the files `owned`."""
    folder.mkdir(parents=True, exist_ok=True)
    # The jobs of a sweep over evaluation settings share one model, and take turns with it.
    in_sweep = HydraConfig.initialized() and HydraConfig.get().mode == RunMode.MULTIRUN
    try:
        lock = _lock(folder, in_sweep)
    except Timeout:
        raise InputError(f"Another process is working in {folder}.") from None
    with lock:
        if any((folder / name).exists() for name in (CONFIG_FILE, *owned)):
            _require_same_run(folder, config)
        with atomic(folder / CONFIG_FILE) as partial:  # anew, as the data may have moved
            text = yaml.safe_dump(
                json.loads(json.dumps(config)), sort_keys=False, allow_unicode=True
            )
            partial.write_text(text, encoding="utf-8")
        (folder / ERROR_FILE).unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            leave_error(error, folder)
            raise


def _lock(folder: Path, waits: bool) -> AbstractContextManager[Any]:
    """The system frees a dead process's flock. Some clusters' file systems have none, and there a
    lease is renewed while its holder lives: nothing else tells of a death on another node.
    """
    try:
        return FileLock(folder / ".lock", fallback_to_soft=False).acquire(-1 if waits else 0)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    lease = SoftFileLease(folder / ".lease", lease_duration=LEASE_SECONDS)
    with suppress(Timeout):
        return lease.acquire(0)
    print(f"Waiting to see whether the job that locked {folder} still runs.", flush=True)
    return lease.acquire(-1 if waits else 1.5 * LEASE_SECONDS, poll_interval=LEASE_SECONDS / 60)


def _require_same_run(folder: Path, config: Config) -> None:
    held = read_config(folder) if (folder / CONFIG_FILE).exists() else {}
    if held.get("id") != config["id"]:
        keys = ("version", "source", "fingerprint", "seed", "model")
        changed = next((key for key in keys if held and held.get(key) != config.get(key)), None)
        why = f", with another {changed}" if changed else ""
        raise InputError(f"{folder} holds a different run{why}; choose another folder.")


def bring_forward(folder: Path, is_wanted: Callable[[dict[str, Any]], bool]) -> bool:
    """Put the wanted evaluation at the top of the folder, if there is one; shelve any other."""
    if (folder / RESULT_FILE).exists():
        result = FinishedRun(folder).result
        if is_wanted(result):
            return True
        _move(EVALUATED, folder, folder / EVALUATIONS / identity(result)[:8])
    for path in folder.glob(f"{EVALUATIONS}/*/{RESULT_FILE}"):
        if is_wanted(FinishedRun(path.parent).result):
            _move(EVALUATED, path.parent, folder)
            path.parent.rmdir()
            return True
    return False


def _move(names: tuple[str, ...], source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (source / name).exists():
            (source / name).replace(target / name)


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=1, allow_nan=False) + "\n")
