"""Train one model, evaluate it, and save both in the run's folder."""

import json
import signal
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.exceptions import SIGTERMException

from gencomp.api import MODEL_FILE, load, read_checkpoint, save
from gencomp.callbacks.history import History
from gencomp.data.images import BinarizedMNIST
from gencomp.data.splits import Splits
from gencomp.evaluation.examples import make_examples
from gencomp.evaluation.masks import make_masks
from gencomp.evaluation.options import EvaluationOptions
from gencomp.evaluation.record import likelihood_record, pixel_record
from gencomp.evaluation.stored import EXAMPLES_FILE, RESULT_FILE, SCORES_FILE, FinishedRun
from gencomp.jobs.folder import claim, identity, write_json
from gencomp.jobs.logs import log_result, open_logger
from gencomp.jobs.options import Config, RunOptions
from gencomp.models.base import VALIDATION
from gencomp.models.energy import EnergyModel
from gencomp.models.families import family_named
from gencomp.partition.options import PartitionOptions
from gencomp.reporting.terminal import show_result
from gencomp.rows.schema import Schema
from gencomp.training import accelerator_for, make_trainer, train

RESUME_FILE = "last.ckpt"
FIT_FILE = "fit.json"  # what training adds to the result, until there is one


def main(config: Config, folder: Path | None) -> None:
    finished = Run(config, open_data(config["data"]), folder).finish()
    show_result(finished.result, finished.folder)


def open_data(options: Config, schema: Schema | None = None) -> Splits:
    """Read the data, and show how."""
    if "path" in options:
        from gencomp.data.table_data import TableData  # image runs need not wait for pandas

        data: Splits = TableData(schema=schema, **options)
    else:
        data = BinarizedMNIST(**options)
    print(data.summary, end="\n\n", flush=True)
    return data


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
        self.masks = make_masks(data, self.evaluation)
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
        columns: list[object] = [data.schema.record()]
        columns += [part.labels for part in data.parts[:3]] if self.model.uses_labels else []
        key = identity(self.config | {"budget": None}, *columns, *self.masks.values())
        self.config["id"] = key
        self.folder = folder or options.runs / f"{self.model.family}-{data.name}-{key[:8]}"

    def finish(self) -> FinishedRun:
        """Do whatever is left: nothing if `result.json` exists."""
        with claim(self.folder, self.config, (RESULT_FILE, MODEL_FILE, RESUME_FILE)):
            if not (self.folder / RESULT_FILE).exists():
                with open_logger(self.config, self.folder) as logger:
                    fit = self._fit(logger)
                    started = time.perf_counter()
                    result = self._evaluate() | fit
                    result["seconds"]["evaluate"] = time.perf_counter() - started
                    log_result(logger, result, self.folder)
                write_json(self.folder / RESULT_FILE, result)
                (self.folder / FIT_FILE).unlink(missing_ok=True)
        return FinishedRun(self.folder)

    def _fit(self, logger: Any) -> dict[str, Any]:
        """Return the curve, and the seconds that training took since it last resumed."""
        if (self.folder / MODEL_FILE).exists():
            self.model = load(self.folder, self.flags["accelerator"])
            kept = self.folder / FIT_FILE
            return dict(json.loads(kept.read_text())) if kept.exists() else {"seconds": {"fit": 0}}
        if (resume := self.folder / RESUME_FILE).exists():
            read_checkpoint(resume)  # Lightning would not name the cause
        started, history = time.perf_counter(), History(VALIDATION)
        try:
            train(self.model, self.data, resume, logger=logger, callbacks=[history], **self.flags)
        except SIGTERMException:
            raise SystemExit(128 + signal.SIGTERM) from None  # Lightning would exit with 0
        seconds = {"fit": time.perf_counter() - started, "epoch": history.epoch_seconds}
        fit = {"curve": history.state["curve"], "seconds": seconds}
        write_json(self.folder / FIT_FILE, fit)
        save(self.model, self.folder)
        resume.unlink(missing_ok=True)
        return fit

    def _evaluate(self) -> dict[str, Any]:
        model, data = self.model, self.data
        if isinstance(model, EnergyModel):
            model.effort = self.evaluation.effort
            if model.log_z is None:
                model.estimate_log_z(self.ais, data.train, self.folder)
                save(model, self.folder)
        result, scores = likelihood_record(model, self.data)
        np.save(self.folder / SCORES_FILE, scores.numpy())
        test = data.test[: self.evaluation.rows]
        if self.evaluation.pictures and data.schema.image_shape and data.schema.is_binary:
            from gencomp.reporting.pictures import save_pictures  # Matplotlib is slow to import

            examples = make_examples(model, test, self.masks)
            np.savez_compressed(self.folder / EXAMPLES_FILE, allow_pickle=False, **examples)
            save_pictures(examples, model.family, self.folder / "pictures")
        device = torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else "cpu"
        run = {"recipe": self.config["recipe"], "seed": model.seed, "device": device}
        return result | run | pixel_record(model, test, self.masks)
