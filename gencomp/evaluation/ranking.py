"""Ranking on test rows, by paired differences."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import stdtrit

from gencomp.common.means import mean_and_error
from gencomp.common.settings import InputError
from gencomp.evaluation.stored import FinishedRun, is_trusted

MISS = 0.025  # the chance that the truly best model is not among the tied ones


class Repeats(list[FinishedRun]):
    """Runs that differ in their seed alone."""

    @property
    def trusted(self) -> bool:
        return all(is_trusted(run.result) for run in self)

    def values(self, part: str = "test") -> list[float]:
        return [run.result[part]["log_likelihood"] for run in self]

    def mean(self, part: str = "test") -> float:
        return float(np.mean(self.values(part)))

    def merit(self, part: str = "test") -> tuple[bool, float]:
        """An untrusted figure tends to flatter, so it loses to every trusted one."""
        return self.trusted, self.mean(part)

    @property
    def spread(self) -> float | None:
        """The standard deviation across seeds."""
        return float(np.std(self.values(), ddof=1)) if len(self) > 1 else None

    @property
    def own_error(self) -> float:
        """What pairing rows cannot cancel: the seeds' spread, or at least sampling's error."""
        errors = [z["standard_error"] for run in self if (z := run.result["log_z"])]
        errors += [run.result["test"].get("sampling_error", 0) for run in self]
        return max(math.hypot(*errors) / len(self), (self.spread or 0) / math.sqrt(len(self)))


def tie_margin(n_models: int, runs: Repeats) -> float:
    """In standard errors. The more rivals a model has, the likelier that one leads it by chance."""
    n_rows = math.inf if runs[0].scores is None else len(runs[0].scores)
    return float(stdtrit(max(1, n_rows - 1), 1 - MISS / max(1, n_models - 1)))


def is_within(gap: dict[str, Any], margin: float) -> bool:
    """A single test row gives no error, and can tell nothing apart."""
    return gap["standard_error"] is None or bool(gap["mean"] <= margin * gap["standard_error"])


def rank(models: Mapping[str, Repeats]) -> list[dict[str, Any]]:
    """Best first. Untrusted models come last, with no rank."""
    if len({run.result["data"]["fingerprint"] for runs in models.values() for run in runs}) > 1:
        raise InputError("These runs saw different data or splits, so they cannot be ranked.")
    names, entries = sorted(models, key=lambda name: models[name].merit(), reverse=True), []
    margin = tie_margin(sum(runs.trusted for runs in models.values()), models[names[0]])
    for place, name in enumerate(names, start=1):
        runs = models[name]
        gap = difference(models[names[0]], runs) if place > 1 and runs.trusted else None
        is_close = gap is None or is_within(gap, margin)
        entries.append(
            {
                "model": name,
                "rank": place if runs.trusted else None,
                "behind_best": gap,
                "tied": runs.trusted and is_close,
                "folder": str(runs[0].folder),
                "reused": all(run.reused for run in runs),
                "result": runs[0].result,
                "seeds": {"test": runs.values(), "mean": runs.mean(), "spread": runs.spread},
            }
        )
    return entries


def difference(first: Repeats, second: Repeats) -> dict[str, Any]:
    """Paired by row; or, for records that were copied without their scores, by block of rows."""
    mean, pair = first.mean() - second.mean(), (first, second)
    by_row = all(run.scores is not None for runs in pair for run in runs)

    def parts(run: FinishedRun) -> Any:
        return run.scores if by_row else run.result.get("test_blocks", [])

    scores = [np.mean([*map(parts, runs)], axis=0) for runs in pair]
    if len(scores[0]) != len(scores[1]) or len(scores[0]) < 2:
        return {"mean": mean, "standard_error": None}
    over_rows = mean_and_error(scores[0] - scores[1], first[0].weights if by_row else None)[1]
    if n_folds := first[0].result.get("folds"):
        # Folds share their training rows, so their errors go together (Nadeau and Bengio, 2003).
        over_rows *= math.sqrt(1 + n_folds / (n_folds - 1))
    return {
        "mean": mean,
        "standard_error": math.hypot(over_rows, first.own_error, second.own_error),
    }
