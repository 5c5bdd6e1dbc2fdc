"""A finished run as it lies in its folder. Reading one needs no torch."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel

from gencomp.common.settings import InputError, user_path
from gencomp.partition.result import LogPartition

FORMAT = 2
RESULT_FILE, SCORES_FILE, EXAMPLES_FILE = "result.json", "test_scores.npy", "examples.npz"
CONFIG_FILE, WEIGHTS_FILE = "config.yaml", "test_weights.npy"
EVALUATIONS = "evaluations"  # in a run's folder: its other results
_DAMAGE = (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile, zlib.error, TokenError)
COLUMNS, WHITE, HIDDEN = 12, 254, 255  # examples in a line, and their levels


def main_score(result: dict[str, Any]) -> dict[str, Any]:
    """The test rows'; or where none were held out, the training rows'."""
    return dict(result["test"] or result["training"])


def is_trusted(result: dict[str, Any], part: str | None = None) -> bool:
    """Of its main score, or of that on another part of the rows."""
    score = result[part] if part else main_score(result)
    return "failure" not in score and bool((result["log_z"] or {}).get("trusted", True))


def remarks(result: dict[str, Any]) -> list[str]:
    """What speaks against a model's figure, other than its log Z, and what it cannot do."""
    test, cannot = main_score(result), " or ".join(result.get("cannot", ()))
    error = test.get("sampling_error") and f"sampling adds an error of {test['sampling_error']:.2g}"
    texts = (error, test.get("failure"), test.get("caveat"), cannot and f"it cannot {cannot}")
    return [text for text in texts if text]


def flattened(
    record: dict[str, Any], separator: str = ".", keep_lists: bool = False
) -> dict[str, Any]:
    """A nested record's single values, under keys like `test.log_likelihood`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            inside = flattened(value, separator, keep_lists).items()
            flat |= {f"{key}{separator}{name}": inner for name, inner in inside}
        elif (keep_lists or not isinstance(value, list)) and value is not None:
            flat[key] = value
    return flat


class _Score(BaseModel):
    log_likelihood: float
    standard_error: float | None
    kind: str


class _Data(BaseModel):
    name: str
    space: str
    fingerprint: str


class _Result(BaseModel):
    """What every reader of a result relies on."""

    model: str
    options: dict[str, Any]
    data: _Data
    parameters: int
    validation: _Score | None
    test: _Score | None
    training: _Score | None = None
    log_z: LogPartition | None
    seed: int
    seconds: dict[str, float]
    completion: dict[str, dict[str, float | None]] = {}
    curve: list[tuple[float, float]] = []
    test_blocks: list[float] = []


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE:
        raise InputError(f"{path} is damaged; delete it, and repeat its run.") from None


def read_json(path: Path, needed: str) -> dict[str, Any]:
    with _naming_damage(path):
        content = json.loads(path.read_text(encoding="utf-8"))
        return {needed: content[needed], **content}


@dataclass
class FinishedRun:
    file: ClassVar[str] = RESULT_FILE

    folder: Path
    reused: bool = False  # whether it was finished before the command that asks for it

    @cached_property
    def result(self) -> dict[str, Any]:
        result = read_json(path := self.folder / self.file, "format")
        if isinstance(result["format"], int) and result["format"] > FORMAT:
            raise InputError(f"{self.folder} has format {result['format']}; upgrade gencomp.")
        with _naming_damage(path):
            _Result.model_validate(result)
            main_score(result)
            if result["log_z"]:
                LogPartition.from_record(result["log_z"])
        return result

    @cached_property
    def scores(self) -> np.ndarray | None:
        """Each test row's log-probability, if the folder still has them."""
        with _naming_damage(path := self.folder / SCORES_FILE):
            return np.load(path) if path.exists() else None

    @cached_property
    def weights(self) -> np.ndarray | None:
        with _naming_damage(path := self.folder / WEIGHTS_FILE):
            return np.load(path) if path.exists() else None

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        with _naming_damage(path := self.folder / EXAMPLES_FILE):
            return dict(np.load(path)) if path.exists() else {}


class FinishedTrial(FinishedRun):
    """A candidate of a search. It has no model, and reports pass over it."""

    file = "trial.json"


def find_runs(folder: Path) -> list[FinishedRun]:
    """Those at any depth, with the evaluations inside them."""
    found = [FinishedRun(path.parent) for path in sorted(user_path(folder).rglob(RESULT_FILE))]
    if not found:
        hint = " A comparison's runs lie beside its folder." * folder.name.startswith("comparison-")
        raise InputError(f"There is no finished run in {folder}.{hint}")
    return found
