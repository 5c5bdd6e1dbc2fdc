"""One model's part in a comparison: its searches, and the runs that follow from them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import mean
from typing import Any, NamedTuple

from gencomp.common.conf import read_conf
from gencomp.data.folds import Fold
from gencomp.data.splits import Splits
from gencomp.evaluation.folds import pooled
from gencomp.evaluation.ranking import Repeats
from gencomp.evaluation.stored import FinishedRun, is_trusted
from gencomp.jobs.options import Config, RunOptions
from gencomp.jobs.run import Run, Training
from gencomp.jobs.schedule import UNFIT, Answer, Chain, Key, key_of
from gencomp.jobs.search import STEP, Candidate, Outcome, Search, slack_for
from gencomp.jobs.trial import Trial
from gencomp.models.model import Model
from gencomp.models.recipes import Recipe

GROWTH = STEP**2  # how far a search may go past the default ceiling
SHRINKAGE = STEP**3  # and below its start
FIRST_SIZE = 128  # parameters for each value that a row may have


class Contest(NamedTuple):
    """What all models share. With `folds`, the data has training rows alone."""

    data: Splits
    folds: list[Fold]
    config: Config
    seeds: list[int]
    budgets: list[int]
    answers: dict[Key, Answer]


@dataclass
class _Searched:
    """The searches on one split: one for each of `budgets`, or else one over sizes."""

    data: Splits
    searches: list[Search]
    runs: dict[Candidate, FinishedRun] = field(default_factory=dict)

    def validation(self, candidate: Candidate) -> Outcome:
        return _outcome(self.runs[candidate])

    @property
    def chosen(self) -> Candidate | None:
        finalists = (search.chosen for search in self.searches if search.chosen)
        return max(finalists, key=lambda own: self.validation(own)[:2], default=None)


class Contender:
    def __init__(self, model: Model[Any], name: str, contest: Contest) -> None:
        self.model, self.name, self.contest = model, name, contest
        self.recipe = Recipe.of(contest.config)
        self.reasons: list[Exception] = []  # why candidates failed
        splits = [fold.searching for fold in contest.folds] or [contest.data]
        self.splits = [_Searched(data, self._searches(data)) for data in splits]
        self.tested: list[list[Training]] = []  # by seed, then by split
        self.refit: Training | None = None

    def _searches(self, data: Splits) -> list[Search]:
        contest, budget = self.contest, RunOptions.of(self.contest.config).budget
        problem = self.model.problem(contest.data, self.recipe, budget)
        try:
            n = len(self._variations(contest.data, budget))
        except UNFIT:  # its first candidate will give the reason
            n = 1
        search = partial(Search, n_variations=n, slack=slack_for(data.validation.values.numel()))
        if contest.budgets:
            return [search([own]) for own in contest.budgets]
        ceiling = problem.ceiling
        if problem.has_preset_sizes:  # the user's own model has none, and is held to the ceiling
            return [search([ceiling if self.model.source else None])]
        if not self.recipe.search:
            return [search([max(1, ceiling // STEP), ceiling])]
        # Large models cost most, so unless asked for they are tried only after a gain.
        start = min(ceiling, FIRST_SIZE * (problem.width + 1))
        if problem.schema.is_discrete:  # a parameter for each possible row would fit any table
            start = min(start, max(math.prod(problem.schema.sizes[:64]), 4 * (problem.width + 1)))
        start = budget or start
        most = budget or max(ceiling, min(GROWTH * ceiling, read_conf("sizes")["largest_budget"]))
        return [search([max(1, start // STEP), start], (max(1, start // SHRINKAGE), most))]

    def _variations(self, data: Splits, budget: int | None) -> list[dict[str, Any]]:
        problem = self.model.problem(data, self.recipe, budget)
        return self.model.search(problem) if self.recipe.search else [{}]

    def _training(self, candidate: Candidate, data: Splits, seed: int, is_final: bool) -> Training:
        budget, place, shortening = candidate
        variations = self._variations(data, budget)
        options = variations[min(place, len(variations) - 1)]
        if shortening > 1:
            whole = self.model.unfitted(**options)
            resolved = whole.resolve(whole.problem(data, self.recipe, budget))
            options = options | {"epochs": math.ceil(resolved.epochs / shortening)}
            options |= {"restarts": 1} if hasattr(resolved, "restarts") else {}
        model, contest = self.model.unfitted(**options), self.contest
        config: Config = contest.config | {"budget": budget, "seed": seed}
        if data is contest.data and is_final:
            return Run(model, data, config)
        if not is_final:
            config["ais"] = read_conf("recipe/quick")["ais"]
        # The refit has no validation rows, so the folds must do without early stopping too.
        return Trial(model, data, config, stops_early=not contest.folds)

    def chains(self) -> list[Chain]:
        return [
            Chain(self._rounds(split, search), [1 / own for own in search.expected])
            for split in self.splits
            for search in split.searches
        ]

    def _rounds(self, split: _Searched, search: Search) -> Iterator[list[tuple[Training, float]]]:
        for candidates in search.rounds():
            trainings = {}
            for own in candidates:
                search.tried[own] = None
                is_final = own.shortening == 1 and not self.contest.folds
                try:
                    trainings[own] = self._training(
                        own, split.data, self.contest.seeds[0], is_final
                    )
                except UNFIT as error:
                    self.reasons.append(error)
            yield [(training, 1 / own.shortening) for own, training in trainings.items()]
            for own, training in trainings.items():
                if run := self._finished(training):
                    split.runs[own], search.tried[own] = run, _outcome(run)

    def _finished(self, training: Training) -> FinishedRun | None:
        if isinstance(answer := self.contest.answers[key_of(training)], Exception):
            self.reasons.append(answer)
            return None
        return answer

    @property
    def n_finals(self) -> int:
        """The trainings that follow the search."""
        n_folds, n_seeds = len(self.contest.folds), len(self.contest.seeds)
        return n_folds * n_seeds + 1 if n_folds else n_seeds - 1

    def finals(self) -> list[Training]:
        """Each split's choice with every seed; and after cross-validation, the refit."""
        contest, chosen = self.contest, [split.chosen for split in self.splits if split.chosen]
        if len(chosen) < len(self.splits):
            return []
        tests = [fold.testing for fold in contest.folds] or [contest.data]
        self.tested = [
            [self._training(*pair, seed, is_final=True) for pair in zip(chosen, tests, strict=True)]
            for seed in contest.seeds
        ]
        best = max(chosen, key=self._mean_validation)
        self.refit = self._training(best, contest.data, contest.seeds[0], is_final=True)
        return [self.refit, *(training for own in self.tested for training in own)]

    def _mean_validation(self, candidate: Candidate) -> float:
        """Where a fold did not try it, its worst score stands in."""
        return mean(
            split.validation(candidate).validation
            if candidate in split.runs
            else min(split.validation(own).validation for own in split.runs)
            for split in self.splits
        )

    def repeats(self) -> Repeats | None:
        """A run for each seed, or None if the model is left out."""
        refit = self.refit and self._finished(self.refit)
        tested: list[list[Any]] = [[*map(self._finished, own)] for own in self.tested]
        if not refit or not all(map(all, tested)):
            return None
        if not (folds := self.contest.folds):
            return Repeats(run for (run,) in tested)
        searched = [split.runs[split.chosen] for split in self.splits if split.chosen]
        places = [fold.places.numpy() for fold in folds]
        return Repeats(pooled(refit, runs, searched, places) for runs in tested)

    @property
    def is_at_limit(self) -> bool:
        """Whether it was still gaining at the largest size allowed, on most splits."""
        at_limit = [search.is_at_limit for split in self.splits for search in split.searches]
        return 2 * sum(at_limit) > len(at_limit)

    def sizes(self) -> list[dict[str, Any]]:
        """At each size that it tried, the best candidate on validation. Smallest first."""
        by_size: dict[int, dict[int, tuple[Candidate, FinishedRun]]] = {}
        for place, split in enumerate(self.splits):
            for own in sorted(split.runs, key=lambda own: split.validation(own)[:2]):
                # A fold's rows can move the count of a learned structure, but not its budget.
                by_size.setdefault(own.budget or 0, {})[place] = own, split.runs[own]
        usual = [split.runs[split.chosen] for split in self.splits if split.chosen]

        def score(best: dict[int, tuple[Candidate, FinishedRun]], part: str) -> float:
            """Not every fold tries every size, so we allow for the folds that were easier."""
            levels = [run.result[part]["log_likelihood"] for run in usual]
            gaps = (
                run.result[part]["log_likelihood"] - levels[at] for at, (_, run) in best.items()
            )
            return float(mean(levels) + mean(gaps))

        points = {}
        for best in sorted(by_size.values(), key=lambda best: score(best, "validation")):
            candidates, runs = zip(*best.values(), strict=True)
            parameters = round(mean(run.result["parameters"] for run in runs))
            points[parameters] = {
                "model": self.name,
                "parameters": parameters,
                "validation": score(best, "validation"),
                "test": score(best, "test"),
                "kind": min(run.result["test"]["kind"] for run in runs),
                "trusted": all(is_trusted(run.result) for run in runs),
                "training": "full" if any(own.shortening == 1 for own in candidates) else "short",
            }
        return [points[parameters] for parameters in sorted(points)]


def _outcome(run: FinishedRun) -> Outcome:
    result = run.result
    trusted = is_trusted(result, "validation")
    return Outcome(trusted, result["validation"]["log_likelihood"], result["parameters"])
