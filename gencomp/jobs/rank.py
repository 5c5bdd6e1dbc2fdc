"""`compare`, from Python."""

import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from gencomp.api import model_named
from gencomp.common.conf import read_conf
from gencomp.common.progress import quietly
from gencomp.data.given import as_splits
from gencomp.data.options import SplitOptions
from gencomp.data.splits import Splits
from gencomp.jobs.comparison import compare, split
from gencomp.jobs.options import CompareOptions
from gencomp.models.recipes import recipe_config


def rank(
    x: Any,
    models: Sequence[Any] | None = None,
    budget: int | None = None,
    recipe: str = "tuned",
    *,
    y: Any = None,
    validation: Any = None,
    budgets: Sequence[int] = (),
    seeds: Sequence[int] = (0,),
    folds: int | None = None,
    held_out: float = 0.15,
    split_seed: int = 0,
    runs: str | Path | None = None,
    workers: int | None = None,
    accelerator: str = "auto",
    quiet: bool = False,
    **columns: Any,
) -> pd.DataFrame:
    """Search each model's sizes on `x`, which is as in `fit`, and rank them on test rows.

    A model is a family's name, your own class, or a model with some options given. The table has
    the best first. `tied` marks those that may be behind it by chance, and `fitted` holds the
    trained models. Its `attrs` hold the `verdict` in words, and the `frontier` of all sizes tried.
    The other arguments are the keys of `compare`. Runs are kept, and reused, only in a folder that
    you name as `runs`.

        table = gencomp.rank(x, models=["mixture", Logistic], budget=2000, recipe="quick")
    """
    defaults = read_conf("compare")
    named = defaults["models"] if models is None else models
    unfitted = [*map(model_named, named if isinstance(named, list | tuple) else [named])]
    keys = {"budgets": budgets, "seeds": seeds, "folds": folds, "workers": workers}
    options = CompareOptions.parse(keys)
    splits = SplitOptions.parse({"held_out": held_out, "split_seed": split_seed})
    whole = as_splits(x, y, validation, labelled=y is not None, **columns)
    whole = whole if len(whole.test) else Splits(whole.parts, "table")

    def say(*lines: object) -> None:
        if not quiet:
            print(*lines, sep="\n", file=sys.stderr)

    with nullcontext(runs) if runs else tempfile.TemporaryDirectory() as folder, quietly(quiet):
        config: dict[str, Any] = {"ais": {}, "seed": 0} | recipe_config(recipe)
        config |= {"budget": budget and int(budget), "runs": str(folder), "logger": {"kind": "csv"}}
        config["evaluation"] = defaults["evaluation"]
        config["trainer"] = {"accelerator": accelerator, "devices": 1}
        contest = split(whole, splits, options, config)
        say(contest.data.summary)
        comparison = compare(unfitted, contest, options)
        table = pd.DataFrame(
            _row(entry) | {"fitted": comparison.fitted[entry["model"]]}
            for entry in comparison.ranking
        ).astype({"rank": "Int64"})
        table.attrs = {"verdict": str(comparison.verdict), "frontier": comparison.frontier}
    for reason in comparison.left_out:
        warnings.warn(reason, stacklevel=2)
    say(comparison.method, comparison.verdict)
    if comparison.verdict.best:
        say("Next, ask the best model: table.fitted[0].sample(10), or .marginals(rows_with_gaps)")
    return table


def _row(entry: dict[str, Any]) -> dict[str, Any]:
    result, behind = entry["result"], entry["behind_best"] or {}
    return {
        "model": entry["model"],
        "parameters": result["parameters"],
        "test": entry["seeds"]["mean"],
        "kind": result["test"]["kind"],
        "trusted": entry["rank"] is not None,
        "tied": entry["tied"],
        "rank": entry["rank"],
        "error": result["test"]["standard_error"],
        "behind": behind.get("mean"),
        "behind_error": behind.get("standard_error"),
        "validation": result["validation"]["log_likelihood"],
        "reused": entry["reused"],
    }
