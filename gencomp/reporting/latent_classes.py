"""Tables of a latent class analysis, for the terminal and the report alike."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from gencomp.evaluation.stored import FinishedRun
from gencomp.reporting.tables import Table, table_of_rows


def class_tables(runs: Iterable[FinishedRun], slug: str) -> Iterator[Table]:
    """`runs` are on the same rows."""
    by_settings = defaultdict(list)
    for run in runs:
        if "profiles" in run.result.get("classes", {}) and "ais" not in run.result:
            by_settings[json.dumps([run.result.get(key) for key in ("options", "seed")])].append(
                run
            )
    results = [twins[0].result for twins in by_settings.values()]
    results.sort(
        key=lambda result: (result["classes"]["number"], result["options"]["alpha"], result["seed"])
    )
    if not results:
        return
    best = min(results, key=lambda result: result["classes"]["bic"])
    varied = [key for key in ("alpha", "seed") if len({_setting(r, key) for r in results}) > 1]
    has_rivals, caveats = len(results) > 1, ""
    if best["classes"].get("weighted"):
        caveats += " The rows have weights, so AIC and BIC rest on a pseudo-likelihood."
    if beyond := [r["classes"]["number"] for r in results if r["classes"].get("unidentified")]:
        caveats += (
            f" From K = {beyond[0]}, there are more parameters than the answers can identify."
        )
    yield from table_of_rows(
        f"latent-classes-{slug}",
        "Latent classes",
        f"On the training rows. {'The lowest `BIC` is chosen. ' * has_rivals}`entropy` is 1 where "
        "every row's class is certain. If only one restart reached the best optimum, raise "
        "model.restarts." + caveats,
        [
            _line(result, varied) | {"chosen": "yes" * (result is best) if has_rivals else None}
            for result in results
        ],
    )
    chosen = best["classes"]
    names = [f"class {number}" for number in range(1, chosen["number"] + 1)]
    lines = [["", "share of rows", chosen["shares"]], *chosen["profiles"]]
    yield from table_of_rows(
        f"profiles-{slug}",
        f"Profiles of the {len(names)} class{'es' * (len(names) > 1)}",
        "The probability of each value in each class, or a real variable's mean.",
        [
            {"column": column, "value": value} | dict(zip(names, numbers, strict=True))
            for column, value, numbers in lines
        ],
        decimals=3,
    )


def _setting(result: dict[str, Any], key: str) -> Any:
    return result["options"].get(key, result.get(key))


def _line(result: dict[str, Any], varied: list[str]) -> dict[str, Any]:
    classes = result["classes"]
    restarts = f"{result['reached_best']} of {result['restarts']}" if "restarts" in result else None
    return {
        "K": classes["number"],
        **{key: _setting(result, key) for key in varied},
        "free parameters": classes["free_parameters"],
        "log-likelihood": classes["log_likelihood"],
        "AIC": classes["aic"],
        "BIC": classes["bic"],
        "entropy": classes["entropy"],
        "restarts at the best": restarts,
        "shares": " ".join(f"{share:.2f}" for share in classes["shares"]),
    }
