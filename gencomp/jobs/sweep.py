"""What a sweep shows when all its jobs have ended."""

import time
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from gencomp.common.settings import user_path

MOST_LINES = 150  # of a table in the terminal; the report has longer ones
CLOCK_SKEW = 0.02  # seconds; a file's time is coarser than the clock


class LatentClassSummary(Callback):
    """Jobs may run elsewhere, so we find them by the config that each one writes as it starts."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self.started = time.time() - CLOCK_SKEW

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        from gencomp.evaluation.stored import CONFIG_FILE, RESULT_FILE, FinishedRun

        folder = user_path(str(config.hydra.sweep.dir))
        configs = (
            path for path in folder.glob(f"*/{CONFIG_FILE}") if path.stat().st_mtime >= self.started
        )
        runs = [
            FinishedRun(path.parent) for path in configs if path.with_name(RESULT_FILE).exists()
        ]
        runs = [run for run in runs if "profiles" in run.result.get("classes", {})]
        if len(runs) > 1 or (runs and not runs[0].result["test"]):
            _summarise(runs, folder)


def _summarise(runs: list[Any], folder: Path) -> None:
    from gencomp.common.seeds import digest
    from gencomp.reporting.catalogue import catalogue
    from gencomp.reporting.latent_classes import class_tables
    from gencomp.reporting.report import write_report
    from gencomp.reporting.terminal import show_table

    for dataset in catalogue(runs):
        for table in class_tables(dataset.runs, dataset.slug):
            if len(table.frame) <= MOST_LINES:
                show_table(table)
        best = min(dataset.runs, key=lambda run: run.result["classes"]["bic"])
        key = digest(sorted(run.folder.name for run in dataset.runs))[:8]
        page = write_report(dataset.runs, folder / f"classes-{dataset.slug}-{key}")
        print(f"The chosen model is in {best.folder}; the report is {page}")
