"""The paper's experiments under its recipe, then the tuned comparison with three seeds.

python experiments/study.py                        # everything; run it again to resume
python experiments/study.py table2 table8          # some parts
python experiments/study.py tuned launcher=slurm   # KEY=VALUE goes to every command
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

from gencomp.evaluation.stored import EXAMPLES_FILE, RESULT_FILE, find_runs
from gencomp.reporting import published as paper
from gencomp.reporting.catalogue import catalogue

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


def call(command, *arguments):
    subprocess.run([sys.executable, "-m", f"gencomp.{command}", *arguments], check=True)


def missing_budgets(runs):
    """The `evaluate` arguments of each row of Table 7 that no run has yet."""
    rows = paper.FIGURES[paper.FIGURES.quantity == "log_z.value"]
    for dataset in catalogue(find_runs(runs)):
        name = paper.paper_name(dataset)
        for row in rows.itertuples():
            if not (name and getattr(row, name)) or paper.our_run(row, dataset):
                continue
            budget = paper.settings_of(row, name)
            del budget["epochs"]
            for entry in dataset.entries:
                if entry.recipe == "paper" and paper.describes(row, name, entry, tuple(budget)):
                    budget |= {"repeats": 3, "schedule": "linear", "base": "data"}
                    keys = (f"ais.{key}={value}" for key, value in budget.items())
                    yield [f"run='{entry.runs[0].folder}'", *keys]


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
    arguments = parser.parse_args()
    overrides = [word for word in arguments.words if "=" in word]
    parts = [word for word in arguments.words if "=" not in word] or list(PARTS)
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is named {unknown.pop()}; choose from {', '.join(PARTS)}")
    runs = f"runs='{arguments.runs}'"
    for preset in dict.fromkeys(preset for part in parts for preset in PARTS[part]):
        call("run", f"experiment={preset}", runs, *overrides)
    if "table7" in parts:
        shared = [own for own in overrides if own.startswith(("launcher", "hydra", "trainer.acc"))]
        for budget in list(missing_budgets(arguments.runs)):
            call("evaluate", *budget, *shared)
    if arguments.keep:
        keep_records(arguments.runs, arguments.keep)
    call("report", runs)


if __name__ == "__main__":
    main()
