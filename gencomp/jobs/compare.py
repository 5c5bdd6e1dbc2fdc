"""Train every family on one split, select on validation, and rank on test."""

import sys
from pathlib import Path

from gencomp.cli import Config
from gencomp.data.splits import Splits
from gencomp.evaluation.ranking import rank, select
from gencomp.jobs.folder import identity, write_json
from gencomp.jobs.run import Run, RunOptions, open_data
from gencomp.models.base import Problem, UnsuitedError
from gencomp.models.families import family_named
from gencomp.reporting.tables import show_ranking
from gencomp.settings import InputError

BUDGET_DIVISORS = (1, 2, 4, 16)


def main(config: Config, folder: Path | None) -> None:
    names, overrides = config.pop("models"), config.pop("model")
    names = [names] if isinstance(names, str) else names
    if stray := set(overrides) - set(names):
        raise InputError(f"model.{stray.pop()}: expected +model.FAMILY.KEY for one of {names}.")
    config["runs"] = str(folder or config["runs"])
    data = open_data(config["data"])
    families = {name: candidates(config, data, name, overrides.get(name, {})) for name in names}
    if not any(families.values()):
        raise InputError(f"No model of {names} fits budget={config['budget']}.")
    chosen = []
    for name, runs in families.items():
        finished = []
        for number, run in enumerate(runs, start=1):
            size = f"{run.model.n_parameters:,} parameters"
            print(f"{name} {number}/{len(runs)}: {size}, in {run.folder}", file=sys.stderr)
            finished.append(run.finish())
        if finished:
            chosen.append(select(finished))
        else:
            print(f"{name}: left out, as its smallest size is over the budget", file=sys.stderr)
    ranking = rank(chosen)
    key = identity({}, *sorted(run.folder.name for run in chosen))
    path = Path(config["runs"]) / f"comparison-{data.name}-{key[:8]}.json"
    write_json(path, ranking)
    show_ranking(ranking)
    print(f"Saved in {path}")


def candidates(config: Config, data: Splits, name: str, given: Config) -> list[Run]:
    """The distinct runs that a family selects among: sizes within the budget, and smoothing."""
    family = family_named(name)
    problem = Problem.of(data, config["recipe"], RunOptions.of(config).budget)
    budgets: list[int | None] = [max(1, problem.ceiling // divisor) for divisor in BUDGET_DIVISORS]
    if problem.paper_sizes:
        budgets = [None]
    elif problem.recipe == "quick":
        budgets = budgets[::2]
    distinct = {}
    for budget in budgets:
        for alternative in family.alternatives(problem) if problem.recipe == "tuned" else [{}]:
            candidate = config | {
                "model": {"family": name, **alternative, **given},
                "budget": budget,
            }
            try:
                run = Run(candidate, data)
            except UnsuitedError:
                break
            distinct[run.folder] = run
    return list(distinct.values())
