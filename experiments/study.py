"""The paper's experiments under its recipe, then the tuned comparison with three seeds.

python experiments/study.py                        # everything; run it again to resume
python experiments/study.py table2 table8          # some parts
python experiments/study.py tuned launcher=slurm   # KEY=VALUE goes to every command

Without a GPU, annealing is shortened unless --full is given: all but the first two rows of Table 7
get a tenth of the temperatures and one repeat, and only a run's own estimate is checked in reverse.
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import torch

from gencomp.evaluation.stored import EXAMPLES_FILE, RESULT_FILE, find_runs
from gencomp.reporting import published as paper
from gencomp.reporting.catalogue import catalogue
from gencomp.reporting.study import FIGURES

# Each part's presets in conf/experiment/. Parts share runs, which are trained once.
PARTS = {
    "table2": ["smoothing"],
    "table3": ["independent", "capacity", "graphs", "lengths"],
    "table4": ["capacity", "graphs"],
    "table5": ["graphs", "lengths"],
    "table6": ["graphs"],
    "table7": ["lengths"],
    "lengths": ["lengths"],
    "table8": ["boltzmann", "boltzmann_sweeps", "lengths"],
    "tuned": ["tuned", "tuned_graphs", "tuned_narrow", "tuned_capacity"],
}
SHORT_ANNEALING = ["ais.steps=10000", "ais.repeats=1"]


def call(command, *arguments):
    subprocess.run([sys.executable, "-m", f"gencomp.{command}", *arguments], check=True)


def missing_budgets(runs, full):
    """The `evaluate` arguments of each row of Table 7 that no run has yet."""
    rows = FIGURES[FIGURES.quantity == "log_z.value"]
    for dataset in catalogue(find_runs(runs)):
        name = paper.paper_name(dataset)
        for place, row in enumerate(rows.itertuples()):
            if not (name and getattr(row, name)):
                continue
            budget, short = paper.settings_of(row, name), not full and place >= 2
            if paper.following(dataset.estimates, "rbm", budget) or (
                short and paper.our_run(row, dataset)
            ):
                continue
            trained = paper.following(dataset.entries, "rbm", {"epochs": budget.pop("epochs")})
            budget |= {"repeats": 3, "schedule": "linear", "base": "data"}
            if short:
                budget = paper.shortened(budget) | {"repeats": 1, "reverse": False}
            if trained:
                keys = (f"ais.{key}={value}" for key, value in budget.items())
                yield [f"run='{trained.runs[0].folder}'", *keys]


def keep_records(runs, folder):
    """Copy what the report reads: each record, and the examples of first seeds."""
    for run in find_runs(runs):
        target = folder / run.folder.relative_to(runs)
        target.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run.folder / RESULT_FILE, target / RESULT_FILE)
        if run.examples and run.result["seed"] == 0 and run.result["parameters"] > 600_000:
            shutil.copyfile(run.folder / EXAMPLES_FILE, target / EXAMPLES_FILE)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("words", nargs="*", metavar="PART or KEY=VALUE", help=", ".join(PARTS))
    parser.add_argument("--runs", type=Path, default=Path("runs/study"))
    parser.add_argument("--keep", type=Path, help="a folder to copy the small records to")
    parser.add_argument("--full", action="store_true", default=torch.cuda.is_available())
    arguments = parser.parse_args()
    overrides = [word for word in arguments.words if "=" in word]
    parts = [word for word in arguments.words if "=" not in word] or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}; choose from {', '.join(PARTS)}")
    runs = f"runs='{arguments.runs}'"
    for preset in dict.fromkeys(preset for part in parts for preset in PARTS[part]):
        short = SHORT_ANNEALING if preset == "lengths" and not arguments.full else []
        call("run", f"experiment={preset}", runs, *short, *overrides)
    if "table7" in parts:
        shared = [own for own in overrides if own.startswith(("launcher", "hydra", "trainer.acc"))]
        for budget in list(missing_budgets(arguments.runs, arguments.full)):
            call("evaluate", *budget, *shared)
    if arguments.keep:
        keep_records(arguments.runs, arguments.keep)
    call("report", runs)


if __name__ == "__main__":
    main()
