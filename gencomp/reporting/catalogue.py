"""A folder of runs, sorted by data set, with the seeds of each model together."""

import json
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from gencomp.evaluation.ranking import Repeats
from gencomp.evaluation.stored import FinishedRun, find_runs, flattened, is_trusted
from gencomp.reporting.study import dataset_of

# The options that a label names first, where it must tell runs of one family apart.
TELLING = {
    "region_graph": "{}",
    "n_components": "K={}",
    "n_hidden": "{} hidden",
    "ce_weight": "λ={:g}",
    "alpha": "α={:g}",
    "epochs": "{} epochs",
}


@dataclass
class Entry:
    """One model, trained with one seed or several."""

    runs: Repeats
    label: str = ""

    @property
    def result(self) -> dict[str, Any]:
        return self.runs[0].result

    @property
    def family(self) -> str:
        return str(self.result["model"])

    @property
    def recipe(self) -> str:
        return str(self.result.get("recipe", ""))

    @property
    def parameters(self) -> int:
        return int(self.result["parameters"])

    @property
    def kind(self) -> str:
        return str(self.result["test"]["kind"]) if self.runs.trusted else "untrusted"

    @property
    def has_errors(self) -> bool:
        return bool(self.result.get("completion")) or self.value("reconstruction") is not None

    @cached_property
    def _numbers(self) -> list[dict[str, Any]]:
        return [_numbers(run.result) for run in self.runs]

    def value(self, quantity: str) -> float | None:
        """The mean over seeds of a number such as `test.log_likelihood`, if they have it."""
        values: list[Any] = [own.get(quantity) for own in self._numbers]
        return None if None in values else float(statistics.mean(values))


@dataclass
class Dataset:
    """Runs on the same rows in the same splits. Only these are ever ranked together."""

    fingerprint: str
    title: str
    slug: str
    runs: list[FinishedRun]
    entries: list[Entry] = field(default_factory=list)  # of runs with held-out rows, best first
    estimates: list[Entry] = field(default_factory=list)  # each annealing of a first seed


def catalogue(runs: Iterable[FinishedRun]) -> list[Dataset]:
    by_data = defaultdict(list)
    for run in runs:
        # A fingerprint of format 1 does not tell a density from a probability.
        by_data[run.result["data"]["fingerprint"], run.result["data"]["space"]].append(run)
    names = [own[0].result["data"]["name"] for own in by_data.values()]
    datasets = []
    for (fingerprint, space), own in by_data.items():
        name = own[0].result["data"]["name"]
        title, slug = (
            dataset_of(fingerprint).get("title", name),
            re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-"),
        )
        if names.count(name) > 1 or not re.fullmatch(r"[a-z0-9_]+", name):
            slug = f"{slug}-{fingerprint[:6]}" + f"-{space}" * (space != "binary")
        if names.count(name) > 1:
            title = f"{title} ({space}, {fingerprint[:6]})"
        tested = [run for run in own if run.result["validation"] and run.result["test"]]
        entries = _entries([run for run in tested if "ais" not in run.result])
        datasets.append(
            Dataset(fingerprint, title, slug, own, entries, _estimates(tested, entries))
        )
    return sorted(datasets, key=lambda dataset: dataset.title)


def _key(run: FinishedRun) -> str:
    return json.dumps([run.result.get(key) for key in ("model", "source", "recipe", "options")])


def _entries(runs: list[FinishedRun]) -> list[Entry]:
    groups: dict[str, dict[int, FinishedRun]] = defaultdict(dict)
    # Of twins, a trusted one prevails, and then a run's latest evaluation.
    for run in sorted(runs, key=lambda run: (is_trusted(run.result), -len(run.folder.parts))):
        groups[_key(run)][run.result["seed"]] = run
    entries = [Entry(Repeats(own[seed] for seed in sorted(own))) for own in groups.values()]
    several_recipes = len({entry.recipe for entry in entries}) > 1
    for entry in entries:
        options = entry.result["options"]
        kin = [e for e in entries if (e.family, e.recipe) == (entry.family, entry.recipe)]
        alike, words = [other.result["options"] for other in kin], [entry.family]
        for key in dict.fromkeys([*TELLING, *options]):
            same = [other for other in alike if other.get(key) == options.get(key)]
            if len(same) < len(alike):
                words.append(TELLING.get(key, key + "={}").format(options.get(key)))
            alike = same
        if len({other.result.get("source") for other in kin}) > 1:
            words.append(f"source {entry.result['source'][:6]}")
        entry.label = " ".join(words) + f" ({entry.recipe})" * several_recipes
    return sorted(entries, key=lambda entry: entry.runs.merit(), reverse=True)


def _estimates(runs: list[FinishedRun], entries: list[Entry]) -> list[Entry]:
    labels = {(_key(e.runs[0]), e.result["seed"]): e.label for e in entries}
    found = [
        Entry(Repeats([run]), labels[key])
        for run in runs
        if (run.result["log_z"] or {}).get("budget")
        and (key := (_key(run), run.result.get("seed"))) in labels
    ]
    return sorted(found, key=lambda entry: (entry.label, entry.value("log_z.work")))


def _numbers(result: dict[str, Any]) -> dict[str, Any]:
    flat = flattened(result)
    if (log_z := result["log_z"]) and (budget := log_z["budget"]):
        flat["log_z.work"] = budget["steps"] * budget["sweeps"]
        flat["log_z.ess_percent"] = 100 * log_z["ess"]
        if len(log_z["repeats"]) > 1:
            flat["log_z.spread"] = statistics.stdev(log_z["repeats"])
    return flat


def as_frame(runs: Iterable[FinishedRun]) -> pd.DataFrame:
    return pd.DataFrame(
        {"folder": run.folder.name, "trusted": is_trusted(run.result)} | _numbers(run.result)
        for run in runs
    )


def results(folder: str | Path) -> pd.DataFrame:
    """A row for each finished run under `folder`, with columns such as `test.log_likelihood`."""
    return as_frame(run for run in find_runs(Path(folder)) if "ais" not in run.result)
