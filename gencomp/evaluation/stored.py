"""A finished run as it lies in its folder. Reading one needs no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gencomp.common.settings import InputError, user_path

FORMAT = 2
RESULT_FILE, SCORES_FILE, EXAMPLES_FILE = "result.json", "test_scores.npy", "examples.npz"
COLUMNS, WHITE, HIDDEN = 12, 254, 255  # examples in a line, and their levels


def is_trusted(result: dict[str, Any]) -> bool:
    return result["log_z"] is None or bool(result["log_z"]["trusted"])


def flattened(record: dict[str, Any], separator: str = ".") -> dict[str, Any]:
    """A nested record's single values, under keys like `test.log_likelihood`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            inside = flattened(value, separator).items()
            flat |= {f"{key}{separator}{name}": own for name, own in inside}
        elif not isinstance(value, list) and value is not None:
            flat[key] = value
    return flat


@dataclass
class FinishedRun:
    folder: Path

    @cached_property
    def result(self) -> dict[str, Any]:
        try:
            result: dict[str, Any] = json.loads((self.folder / RESULT_FILE).read_text())
            version = int(result["format"])
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.folder / RESULT_FILE} is damaged; delete it.") from None
        if version > FORMAT:
            raise InputError(f"{self.folder} has format {version}; upgrade gencomp.")
        return result

    @cached_property
    def scores(self) -> np.ndarray | None:
        """Each test row's log-probability, if the folder still has them."""
        path = self.folder / SCORES_FILE
        return np.load(path) if path.exists() else None

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        path = self.folder / EXAMPLES_FILE
        return dict(np.load(path)) if path.exists() else {}


def find_runs(folder: Path) -> list[FinishedRun]:
    """Those at any depth, with the evaluations inside them."""
    found = [FinishedRun(path.parent) for path in sorted(user_path(folder).rglob(RESULT_FILE))]
    if not found:
        raise InputError(f"There is no finished run in {folder}.")
    return found
