"""Report on a folder of runs."""

from pathlib import Path

from gencomp.evaluation.stored import find_runs
from gencomp.jobs.options import Config
from gencomp.reporting.report import write_report


def main(config: Config, folder: Path | None) -> None:
    runs = Path(str(config["runs"])).expanduser()
    output = Path(str(config["output"])).expanduser() if config["output"] else folder or runs
    print(f"The report is {write_report(find_runs(runs), output)}")
