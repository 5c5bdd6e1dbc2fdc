"""Search every model on the same rows, rank their choices on test rows, and give the verdict."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from gencomp.api import load
from gencomp.common.devices import accelerator_for
from gencomp.common.settings import InputError
from gencomp.data.folds import FEWEST_FOLDS, FOLDS, folds_of, held_out, is_small
from gencomp.data.options import SplitOptions
from gencomp.data.splits import Splits
from gencomp.evaluation.ranking import Repeats, rank
from gencomp.evaluation.verdict import Verdict, verdict
from gencomp.jobs.contender import Contender, Contest
from gencomp.jobs.options import CompareOptions, Config, RunOptions
from gencomp.jobs.run import Training
from gencomp.jobs.schedule import Chain, Schedule
from gencomp.jobs.workers import MOST_WORKERS, Workers, cluster, processes
from gencomp.models.model import Model
from gencomp.models.recipes import Recipe

# Workers take seconds to start, and each gets a copy of the rows.
FEWEST_SEARCHES, FEWEST_VALUES, MOST_VALUES = 6, 10**6, 5 * 10**8


def split(whole: Splits, splits: SplitOptions, options: CompareOptions, config: Config) -> Contest:
    """`whole` has only the validation and test rows that came with the data."""
    n_folds, n_rows = options.folds, len(whole.train)
    if n_folds is None:
        is_split = len(whole.validation) or len(whole.test) or not Recipe.of(config).search
        is_usual = splits.held_out == SplitOptions.parse({}).held_out
        suits = n_rows >= FEWEST_FOLDS and is_small(n_rows, whole.schema.width)
        n_folds = min(FOLDS, n_rows) if suits and is_usual and not is_split else 1
    folds = folds_of(whole, n_folds, splits.split_seed) if n_folds > 1 else []
    is_whole = folds or (len(whole.validation) and len(whole.test))
    data = whole if is_whole else held_out(whole, splits)
    if not (folds or (len(data.validation) and len(data.test))):
        raise InputError("A comparison needs validation and test rows; set held_out above 0.")
    budget = RunOptions.of(config).budget
    if budget and options.budgets:
        raise InputError("Set budget or budgets, not both.")
    seeds = list(options.seeds or [config["seed"]])
    return Contest(data, folds, config, seeds, sorted(set(options.budgets)), {})


@dataclass
class Comparison:
    contest: Contest
    chosen: dict[Contender, Repeats]
    left_out: list[str]  # each with its reason

    @cached_property
    def ranking(self) -> list[dict[str, Any]]:
        return rank(self.runs)

    @cached_property
    def fitted(self) -> dict[str, Model[Any]]:
        """The trained models by name, best first."""
        return {own["model"]: self._load(own["model"], own["folder"]) for own in self.ranking}

    def first_fold(self, name: str) -> tuple[Splits, Model[Any]]:
        """Rows that are held out, and that model as it was trained without them."""
        trial = self._named(name).tested[0][0]
        return trial.data, self._load(name, trial.folder)

    def _named(self, name: str) -> Contender:
        return next(contender for contender in self.chosen if contender.name == name)

    def _load(self, name: str, folder: str | Path) -> Model[Any]:
        module = getattr(self._named(name).model, "module_class", None)
        return load(folder, self.contest.config["trainer"]["accelerator"], module)

    @property
    def runs(self) -> dict[str, Repeats]:
        return {contender.name: runs for contender, runs in self.chosen.items()}

    @cached_property
    def frontier(self) -> list[dict[str, Any]]:
        return [point for contender in self.chosen for point in contender.sizes()]

    @cached_property
    def verdict(self) -> Verdict:
        is_free = not RunOptions.of(self.contest.config).budget
        growing = [own.name for own in self.chosen if is_free and own.is_at_limit]
        return verdict(self.ranking, self.runs, self.fitted, self.contest.data.train, growing)

    @property
    def method(self) -> str:
        data, n_folds = self.contest.data, len(self.contest.folds)
        if not n_folds:
            return (
                f"Each model was chosen on {len(data.validation):,} validation rows, and tested on "
                f"{len(data.test):,} others."
            )
        return (
            f"Each of the {len(data.train):,} rows was tested once, in {n_folds} folds, by models "
            "that were chosen and trained without it. The saved models are refitted on all rows."
        )

    @property
    def folders(self) -> list[Path]:
        """Of all that it trained."""
        return sorted({folder for folder, _ in self.contest.answers})


def compare(models: list[Model[Any]], contest: Contest, options: CompareOptions) -> Comparison:
    contenders = [
        Contender(model, name, contest) for model, name in zip(models, _names(models), strict=True)
    ]
    # The costly families come last in `models`, and should start first.
    chains = [chain for contender in reversed(contenders) for chain in contender.chains()]

    def finals() -> Iterator[list[tuple[Training, float]]]:
        yield [(final, 1.0) for contender in reversed(contenders) for final in contender.finals()]

    last = Chain(finals(), [1.0] * sum(contender.n_finals for contender in contenders))
    with _workers(contest, options, len(chains)) as workers:
        Schedule(workers, contest.answers).run(chains, last)
    chosen = {own: runs for own in contenders if (runs := own.repeats())}
    left_out = [
        f"{own.name} is left out. {own.reasons[-1]}" for own in contenders if own not in chosen
    ]
    if not chosen:
        raise InputError(f"No model suits this data and budget. {' '.join(left_out)}")
    return Comparison(contest, chosen, left_out)


def _names(models: list[Model[Any]]) -> list[str]:
    """With the given options where two models share a name."""
    if not models:
        raise InputError("Name at least one model.")
    shared = [model.name for model in models]
    names = [
        f"{model.name}({', '.join(f'{key}={value}' for key, value in model.given.items())})"
        if model.given and shared.count(model.name) > 1
        else model.name
        for model in models
    ]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{twice[0]} is among the models twice.")
    return names


def _workers(
    contest: Contest, options: CompareOptions, n_searches: int
) -> AbstractContextManager[Workers]:
    if options.cluster:
        return cluster(options.cluster)
    n_values = contest.data.train.values.numel()
    is_long = n_searches >= FEWEST_SEARCHES and Recipe.of(contest.config).search
    is_worthwhile = (is_long or n_values >= FEWEST_VALUES) and n_values <= MOST_VALUES
    is_on_cpu = accelerator_for(contest.config["trainer"]["accelerator"]) == "cpu"
    usual = min(MOST_WORKERS, torch.get_num_threads(), n_searches)
    return processes(options.workers or (usual if is_on_cpu and is_worthwhile else 1))
