"""Train every family on one split, select on validation, and rank on test."""

import sys
from pathlib import Path

from gencomp.common.settings import InputError
from gencomp.data.splits import Splits
from gencomp.evaluation.ranking import Repeats, rank, select
from gencomp.evaluation.stored import FinishedRun
from gencomp.jobs.folder import identity, write_json
from gencomp.jobs.logs import log_comparison
from gencomp.jobs.options import Config, RunOptions
from gencomp.jobs.run import Run, open_data
from gencomp.models.base import Problem, UnsuitedError
from gencomp.models.families import family_named
from gencomp.reporting.report import write_report
from gencomp.reporting.terminal import show_ranking

BUDGET_DIVISORS = (1, 2, 4, 16)


def main(config: Config, folder: Path | None) -> None:
    names, overrides = config.pop("models"), config.pop("model")
    names = [names] if isinstance(names, str) else names
    if stray := set(overrides) - set(names):
        raise InputError(f"model.{stray.pop()}: expected +model.FAMILY.KEY for one of {names}.")
    seeds = config.pop("seeds") or [config["seed"]]
    if not isinstance(seeds, list) or len(set(seeds)) < len(seeds):
        raise InputError(f"seeds={seeds}: expected a list of different seeds, as [0,1,2].")
    config |= {"runs": str(folder or config["runs"]), "seed": seeds[0]}
    data = open_data(config["data"])
    families = {name: candidates(config, data, name, overrides.get(name, {})) for name in names}
    if not any(families.values()):
        raise InputError(f"No model of {names} suits this data and budget={config['budget']}.")
    chosen = []
    for runs in filter(None, families.values()):
        best = select([_finish(own, data) for own in runs.values()])
        others = (runs[best.folder] | {"seed": seed} for seed in seeds[1:])
        chosen.append(Repeats([best, *(_finish(own, data) for own in others)]))
    ranking = rank(chosen)
    key = identity({}, *sorted(run.folder.name for runs in chosen for run in runs))
    path = Path(config["runs"]) / f"comparison-{data.name}-{key[:8]}"
    write_json(path.with_name(f"{path.name}.json"), ranking)
    show_ranking(ranking)
    page = write_report([run for runs in chosen for run in runs], path)
    log_comparison(config, ranking, path)
    print(f"Saved in {path}.json; the report is {page}")


def _finish(config: Config, data: Splits) -> FinishedRun:
    run = Run(config, data)
    size = f"{run.model.n_parameters:,} parameters"
    print(f"{run.model.family}: {size}, in {run.folder}", file=sys.stderr)
    return run.finish()


def candidates(config: Config, data: Splits, name: str, given: Config) -> dict[Path, Config]:
    """What a family selects among, by folder: sizes within the budget, and smoothing."""
    family = family_named(name)
    problem = Problem.of(data, config["recipe"], RunOptions.of(config).budget)
    budgets: list[int | None] = [max(1, problem.ceiling // divisor) for divisor in BUDGET_DIVISORS]
    if problem.paper_sizes:
        budgets = [None]
    elif problem.recipe == "quick":
        budgets = budgets[::2]
    distinct: dict[Path, Config] = {}
    for budget in budgets:
        for alternative in family.alternatives(problem) if problem.recipe == "tuned" else [{}]:
            candidate = config | {
                "model": {"family": name, **alternative, **given},
                "budget": budget,
            }
            try:
                distinct[Run(candidate, data).folder] = candidate
            except UnsuitedError as error:
                if not distinct and budget == budgets[0]:
                    print(f"{name} is left out. {error}", file=sys.stderr)
                break
    return distinct
