"""Train every family on one split, select on validation, and rank on test."""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gencomp.api import model_named
from gencomp.common.settings import InputError, UnsuitedError
from gencomp.data.splits import Splits
from gencomp.evaluation.ranking import Repeats, rank, select
from gencomp.evaluation.stored import FinishedRun, flattened
from gencomp.jobs.folder import identity, write_json
from gencomp.jobs.logs import log_comparison
from gencomp.jobs.options import Config, RunOptions
from gencomp.jobs.run import Run, open_data
from gencomp.models.model import Model
from gencomp.models.recipes import Recipe
from gencomp.reporting.terminal import show_ranking

BUDGET_DIVISORS = (1, 2, 4, 16)


def main(config: Config, folder: Path | None) -> None:
    from gencomp.reporting.report import write_report  # `rank` need not wait for Matplotlib

    names, overrides = config.pop("models"), config.pop("model")
    names = [names] if isinstance(names, str) else names
    models = [model_named(name, **options) for name, options in _options_by_name(names, overrides)]
    seeds = checked_seeds(config.pop("seeds") or [config["seed"]])
    config["runs"] = str(folder or config["runs"])
    data = open_data(config["data"])
    chosen, left_out = compare(
        models, data, config, seeds, lambda line: print(line, file=sys.stderr)
    )
    ranking = rank(chosen.values())
    key = identity(sorted(run.folder.name for runs in chosen.values() for run in runs))
    path = RunOptions.of(config).runs / f"comparison-{data.name}-{key[:8]}"
    write_json(path.with_name(f"{path.name}.json"), ranking)
    show_ranking(ranking, [*left_out.values()])
    page = write_report(
        [run for runs in chosen.values() for run in runs], path, [*left_out.values()]
    )
    log_comparison(config, ranking, path)
    print(f"Saved in {path}.json; the report is {page}")


def _options_by_name(names: list[str], overrides: Config) -> Iterator[tuple[str, Config]]:
    """Hydra nests `+model.FILE.CLASS.KEY` at each dot."""
    for key in flattened(overrides, keep_lists=True):
        if not any(key.startswith(f"{name}.") for name in names):
            raise InputError(f"model.{key}: expected +model.NAME.KEY for one of {names}.")
    for name in map(str, names):
        options = overrides
        for part in name.split("."):
            options = options.get(part, {})
        yield name, options


def checked_seeds(seeds: Any) -> list[int]:
    if not isinstance(seeds, list | tuple | range) or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds={seeds}: expected a list of different seeds, as [0,1,2].")
    return list(seeds)


def compare(
    models: list[Model[Any]],
    data: Splits,
    config: Config,
    seeds: list[int],
    say: Callable[[str], None],
) -> tuple[dict[Model[Any], Repeats], dict[Model[Any], str]]:
    """Each model's best candidate with every seed; and why the others are left out."""
    if not (len(data.validation) and len(data.test)):
        raise InputError("A comparison needs validation and test rows; set held_out above 0.")
    config, chosen, left_out = config | {"seed": seeds[0]}, {}, {}

    def finish(run: Run) -> FinishedRun:
        finished = run.finish()
        reused = " (reused)" * finished.reused
        size = f"{finished.result['parameters']:,} parameters"
        say(f"{run.model.name}: {size}, in {run.folder}{reused}")
        return finished

    planned = {}
    for model in models:  # so that a wrong setting shows before any training
        try:
            planned[model] = _candidates(model, data, config)
        except UnsuitedError as error:
            left_out[model] = f"{model.name} is left out. {error}"
    for model, candidates in planned.items():
        tried, reasons = [], []
        for candidate, settings in candidates:
            try:
                tried.append((finish(Run(candidate, data, settings)), candidate, settings))
            except (UnsuitedError, FloatingPointError) as error:
                reasons.append(error)
        if not tried:
            left_out[model] = f"{model.name} is left out. {reasons[0]}"
            continue
        best = select([finished for finished, *_ in tried])
        _, candidate, settings = next(entry for entry in tried if entry[0] is best)
        others = (finish(Run(candidate, data, settings | {"seed": seed})) for seed in seeds[1:])
        chosen[model] = Repeats([best, *others])
    if not chosen:
        raise InputError(f"No model suits this data and budget. {' '.join(left_out.values())}")
    return chosen, left_out


def _candidates(model: Model[Any], data: Splits, config: Config) -> list[tuple[Model[Any], Config]]:
    """What a family selects among: sizes within the budget, and its own search at each."""
    recipe = Recipe.of(config)
    problem = model.problem(data, recipe, RunOptions.of(config).budget)
    divisors = BUDGET_DIVISORS if recipe.search else BUDGET_DIVISORS[::2]
    budgets: list[int | None] = [max(1, problem.ceiling // divisor) for divisor in divisors]
    if problem.has_preset_sizes:  # the user's own model has no preset, and is held to the ceiling
        budgets = budgets[:1] if model.source else [None]
    distinct: dict[Path, tuple[Model[Any], Config]] = {}
    for budget in budgets:
        for options in model.search(problem) if recipe.search else [{}]:
            candidate, settings = model.unfitted(**options), config | {"budget": budget}
            distinct.setdefault(Run(candidate, data, settings).folder, (candidate, settings))
    return list(distinct.values())
