"""Selection on validation rows, and ranking on test rows."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gencomp.evaluation.record import FORMAT, is_trusted
from gencomp.settings import InputError

RESULT_FILE = "result.json"
SCORES_FILE = "test_scores.npy"


@dataclass
class FinishedRun:
    folder: Path

    @cached_property
    def result(self) -> dict[str, Any]:
        try:
            result: dict[str, Any] = json.loads((self.folder / RESULT_FILE).read_text())
        except ValueError:
            raise InputError(f"{self.folder / RESULT_FILE} is damaged; delete it.") from None
        if result["format"] > FORMAT:
            raise InputError(f"{self.folder} has format {result['format']}; upgrade gencomp.")
        return result

    @cached_property
    def scores(self) -> np.ndarray:
        return np.asarray(np.load(self.folder / SCORES_FILE))

    def merit(self, part: str) -> tuple[bool, float]:
        """An untrusted figure tends to flatter, so it loses to every trusted one."""
        return is_trusted(self.result), self.result[part]["log_likelihood"]


def select(candidates: list[FinishedRun]) -> FinishedRun:
    return max(candidates, key=lambda run: run.merit("validation"))


def rank(runs: list[FinishedRun]) -> list[dict[str, Any]]:
    """Best first. Untrusted runs come last, with no rank."""
    if len({run.result["data"]["fingerprint"] for run in runs}) > 1:
        raise InputError("These runs saw different data or splits, so they cannot be ranked.")
    ordered = sorted(runs, key=lambda run: run.merit("test"), reverse=True)
    return [
        {
            "rank": place if is_trusted(run.result) else None,
            "behind_best": _difference(ordered[0], run)
            if place > 1 and is_trusted(run.result)
            else None,
            "folder": str(run.folder),
            "result": run.result,
        }
        for place, run in enumerate(ordered, start=1)
    ]


def _difference(first: FinishedRun, second: FinishedRun) -> dict[str, float | None]:
    """Paired by row. The errors of log Z are the same in every row, so they add in full."""
    gaps = first.scores - second.scores
    if len(gaps) < 2:
        return {"mean": float(gaps.mean()), "standard_error": None}
    log_z_errors = [z["standard_error"] for run in (first, second) if (z := run.result["log_z"])]
    error = math.hypot(gaps.std(ddof=1) / math.sqrt(len(gaps)), *log_z_errors)
    return {"mean": float(gaps.mean()), "standard_error": error}
