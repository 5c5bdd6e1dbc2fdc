"""`compare`, from Python."""

import sys
import tempfile
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pandas as pd

from gencomp.api import load, model_named
from gencomp.common.conf import read_conf
from gencomp.common.progress import quietly
from gencomp.data.given import as_splits
from gencomp.data.options import SplitOptions
from gencomp.data.splits import Splits, with_held_out
from gencomp.evaluation import ranking
from gencomp.jobs.compare import checked_seeds, compare
from gencomp.models.model import Model
from gencomp.models.recipes import recipe_config


def rank(
    x: Any,
    models: Sequence[Any] | None = None,
    budget: int | None = None,
    recipe: str = "tuned",
    *,
    y: Any = None,
    validation: Any = None,
    seeds: Sequence[int] = (0,),
    held_out: float = 0.15,
    split_seed: int = 0,
    runs: str | Path | None = None,
    accelerator: str = "auto",
    quiet: bool = False,
    **columns: Any,
) -> pd.DataFrame:
    """Train the models on one split of `x`, which is as in `fit`, and rank them on its test rows.

    A model is a family's name, your own class, or a model with some options given. The table has
    the best first. `tied` marks those within two standard errors of it, and `fitted` holds the
    trained models. Runs are kept, and reused, only in a folder that you name as `runs`.

        table = gencomp.rank(x, models=["mixture", Logistic], budget=2000, recipe="quick")
    """
    named = read_conf("compare")["models"] if models is None else models
    unfitted = [*map(model_named, named if isinstance(named, list | tuple) else [named])]
    data = as_splits(x, y, validation, labelled=y is not None, **columns)
    if not len(data.test):
        split = SplitOptions.parse({"held_out": held_out, "split_seed": split_seed})
        data = Splits(with_held_out(data.parts, split), "table")

    def say(line: str) -> None:
        if not quiet:
            print(line, file=sys.stderr)

    say(str(data.summary))
    with nullcontext(runs) if runs else tempfile.TemporaryDirectory() as folder, quietly(quiet):
        config: dict[str, Any] = {"ais": {}, "evaluation": {}} | recipe_config(recipe)
        config |= {"budget": budget and int(budget), "runs": str(folder), "logger": {"kind": "csv"}}
        config["trainer"] = {"accelerator": accelerator, "devices": 1}
        chosen, left_out = compare(unfitted, data, config, [*map(int, checked_seeds(seeds))], say)
        fitted = {
            str(repeats[0].folder): load(
                repeats[0].folder, accelerator, getattr(model, "module_class", None)
            )
            for model, repeats in chosen.items()
        }
        names = {
            str(repeats[0].folder): _label(model, unfitted) for model, repeats in chosen.items()
        }
        table = pd.DataFrame(
            {"model": names[entry["folder"]]} | _row(entry) | {"fitted": fitted[entry["folder"]]}
            for entry in ranking.rank(chosen.values())
        )
    for reason in left_out.values():
        warnings.warn(reason, stacklevel=2)
    return table.astype({"rank": "Int64"})


def _label(model: Model[Any], models: list[Model[Any]]) -> str:
    """Its name, with the given options if another has that name too."""
    if not model.given or sum(other.name == model.name for other in models) == 1:
        return model.name
    return f"{model.name}({', '.join(f'{key}={value}' for key, value in model.given.items())})"


def _row(entry: dict[str, Any]) -> dict[str, Any]:
    result, behind = entry["result"], entry["behind_best"] or {}
    return {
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
