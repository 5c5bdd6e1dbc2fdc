"""The folds of a cross-validation as one result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gencomp.common.means import mean_and_error
from gencomp.evaluation.stored import FinishedRun, is_trusted


def pooled(
    refit: FinishedRun,
    tested: Sequence[FinishedRun],
    searched: Sequence[FinishedRun],
    places: Sequence[np.ndarray],
) -> FinishedRun:
    """The refit, with each row's score from the fold that tested it. `places` are those rows'."""
    order = np.argsort(np.concatenate(places))

    def in_order(parts: list[Any]) -> np.ndarray | None:
        return None if parts[0] is None else np.concatenate(parts)[order]

    run = FinishedRun(refit.folder, all(own.reused for own in (refit, *tested)))
    run.scores = scores = in_order([fold.scores for fold in tested])
    run.weights = in_order([fold.weights for fold in tested])
    assert scores is not None
    tests = [fold.result["test"] for fold in tested]
    test = dict(zip(("log_likelihood", "standard_error"), mean_and_error(scores, run.weights)))  # noqa: B905
    # The weakest fold decides what kind of figure it is.
    weakest = min(
        tested, key=lambda fold: (is_trusted(fold.result), fold.result["test"]["kind"] == "exact")
    ).result
    test |= {
        key: weakest["test"][key] for key in ("kind", "failure", "caveat") if key in weakest["test"]
    }
    if error := math.hypot(*(own.get("sampling_error", 0) for own in tests)) / len(tests):
        test["sampling_error"] = error
    validation = np.mean([fold.result["validation"]["log_likelihood"] for fold in searched])
    run.result = refit.result | {
        "validation": {"log_likelihood": validation, "standard_error": None, "kind": test["kind"]},
        "test": test,
        "log_z": (refit.result if is_trusted(weakest) else weakest)["log_z"],
        "seed": weakest["seed"],
        "folds": len(tested),
    }
    return run
