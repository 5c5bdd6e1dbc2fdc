"""Train one model, evaluate it, and save both in the run's folder."""

import signal
import time
from pathlib import Path
from typing import Any

import numpy as np
from lightning.pytorch.utilities.exceptions import SIGTERMException
from pydantic import PositiveInt

from gencomp.api import MODEL_FILE, load, read_checkpoint, save
from gencomp.cli import Config
from gencomp.data.images import BinarizedMNIST
from gencomp.data.splits import Splits
from gencomp.data.table import TableData
from gencomp.evaluation.masks import make_masks
from gencomp.evaluation.options import EvaluationOptions
from gencomp.evaluation.ranking import RESULT_FILE, SCORES_FILE, FinishedRun
from gencomp.evaluation.record import likelihood_record, pixel_record
from gencomp.jobs.folder import claim, identity, write_json
from gencomp.jobs.logs import numbers, open_logger
from gencomp.models.energy import EnergyModel
from gencomp.models.families import family_named
from gencomp.partition.options import PartitionOptions
from gencomp.reporting.tables import show_result
from gencomp.settings import Settings
from gencomp.training import accelerator_for, make_trainer, train

RESUME_FILE = "last.ckpt"
TIMING_FILE = "fit_seconds.txt"


class RunOptions(Settings):
    seed: int = 0
    budget: PositiveInt | None = None
    runs: Path = Path("runs")

    @classmethod
    def of(cls, config: Config) -> "RunOptions":
        return cls.parse({key: config[key] for key in cls.model_fields})


def main(config: Config, folder: Path | None) -> None:
    finished = Run(config, open_data(config["data"]), folder).finish()
    show_result(finished.result, finished.folder)


def open_data(options: Config) -> Splits:
    return TableData(**options) if "path" in options else BinarizedMNIST(**options)


class Run:
    """Making one checks every setting and names the folder; `finish` does the work."""

    def __init__(self, config: Config, data: Splits, folder: Path | None = None) -> None:
        options = RunOptions.of(config)
        flags, given = dict(config["trainer"]), dict(config["model"])
        if (epochs := flags.pop("max_epochs")) is not None:
            given["epochs"] = epochs  # schedules must know where they end
        flags["accelerator"] = accelerator_for(flags["accelerator"])
        self.model = family_named(given.pop("family"))(**given)
        self.ais = PartitionOptions.parse(config["ais"], "ais.")
        self.evaluation = EvaluationOptions.parse(config["evaluation"], "evaluation.")
        self.masks = make_masks(data.rows, self.evaluation)
        self.model.prepare(data, config["recipe"], options.seed, options.budget)
        make_trainer(self.model, data, **flags)  # refuses bad flags before a folder exists
        self.data, self.flags = data, flags
        self.config = config | {
            "model": {"family": self.model.family, **self.model.options.model_dump()},
            "data": data.options.model_dump(mode="json"),  # type: ignore[attr-defined]
            "fingerprint": data.fingerprint,
            "trainer": flags,
            "ais": self.ais.model_dump() if isinstance(self.model, EnergyModel) else {},
        }
        # The budget only chooses sizes, which the resolved options state.
        columns: list[object] = [data.rows.image_shape, data.rows.coding]
        columns += data.rows.labels or [] if self.model.uses_labels else []
        key = identity(self.config | {"budget": None}, *columns, *self.masks.values())
        self.config["id"] = key
        self.folder = folder or options.runs / f"{self.model.family}-{data.name}-{key[:8]}"

    def finish(self) -> FinishedRun:
        """Do whatever is left: nothing if `result.json` exists."""
        with claim(self.folder, self.config, (RESULT_FILE, MODEL_FILE, RESUME_FILE)):
            if not (self.folder / RESULT_FILE).exists():
                with open_logger(self.config, self.folder) as logger:
                    seconds = {"fit": self._fit(logger)}
                    started = time.perf_counter()
                    result = self._evaluate()
                    result["seconds"] = seconds | {"evaluate": time.perf_counter() - started}
                    logger.log_metrics(numbers(result, "result"))
                write_json(self.folder / RESULT_FILE, result)
                (self.folder / TIMING_FILE).unlink(missing_ok=True)
        return FinishedRun(self.folder)

    def _fit(self, logger: Any) -> float:
        """Return the seconds that training took since it last resumed."""
        if (self.folder / MODEL_FILE).exists():
            self.model = load(self.folder, self.flags["accelerator"])
            timing = self.folder / TIMING_FILE
            return float(timing.read_text()) if timing.exists() else 0.0
        if (self.folder / RESUME_FILE).exists():
            read_checkpoint(self.folder / RESUME_FILE)  # Lightning would not name the cause
        started = time.perf_counter()
        try:
            train(self.model, self.data, self.folder / RESUME_FILE, logger=logger, **self.flags)
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning would exit with 0
        seconds = time.perf_counter() - started
        (self.folder / TIMING_FILE).write_text(str(seconds))
        save(self.model, self.folder)
        (self.folder / RESUME_FILE).unlink(missing_ok=True)
        return seconds

    def _evaluate(self) -> dict[str, Any]:
        model, rows = self.model, self.data.rows
        if isinstance(model, EnergyModel):
            model.effort = self.evaluation.effort
            if model.log_z is None:
                model.estimate_log_z(self.ais, rows.train, self.folder)
                save(model, self.folder)
        result, scores = likelihood_record(model, self.data)
        np.save(self.folder / SCORES_FILE, scores.numpy())
        test = rows.test[: self.evaluation.rows]
        if self.evaluation.pictures and rows.image_shape and not rows.sizes:
            from gencomp.reporting.pictures import save_pictures  # Matplotlib is slow to import

            save_pictures(model, test, self.masks, self.folder / "pictures")
        run = {"recipe": self.config["recipe"], "seed": model.seed}
        return result | run | pixel_record(model, test, self.masks)
