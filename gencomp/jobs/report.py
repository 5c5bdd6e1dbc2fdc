"""Report on a folder of runs."""

from pathlib import Path

from gencomp.common.settings import user_path
from gencomp.evaluation.stored import find_runs
from gencomp.jobs.options import Config
from gencomp.reporting.report import write_report


def main(config: Config, folder: Path | None) -> None:
    runs = user_path(str(config["runs"]))
    output = user_path(str(config["output"])) if config["output"] else folder or runs
    print(f"The report is {write_report(find_runs(runs), output)}")
