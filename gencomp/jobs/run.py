"""Train one model, evaluate it, and save both in the run's folder."""

import re
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch

import gencomp
from gencomp.api import MODEL_FILE, load, model_named, read_checkpoint, save
from gencomp.callbacks.history import History
from gencomp.common.devices import accelerator_for
from gencomp.data.images import BinarizedMNIST
from gencomp.data.splits import Splits
from gencomp.evaluation.examples import make_examples
from gencomp.evaluation.masks import make_masks
from gencomp.evaluation.options import EvaluationOptions
from gencomp.evaluation.record import error_record, likelihood_record
from gencomp.evaluation.stored import (
    EXAMPLES_FILE,
    RESULT_FILE,
    SCORES_FILE,
    WEIGHTS_FILE,
    FinishedRun,
    read_json,
)
from gencomp.fitting.base import VALIDATION
from gencomp.jobs.folder import bring_forward, claim, identity, write_json
from gencomp.jobs.logs import log_result, open_logger
from gencomp.jobs.options import TARGET, Config, RunOptions
from gencomp.models.capabilities import Normaliser
from gencomp.models.model import Model
from gencomp.models.recipes import Recipe
from gencomp.models.trainer import make_trainer
from gencomp.models.training import train
from gencomp.partition.options import PartitionOptions
from gencomp.reporting.terminal import show_result
from gencomp.rows.schema import Schema

RESUME_FILE = "last.ckpt"
FIT_FILE = "fit.json"  # what training adds to each result
SHOWING_FLAGS = ("enable_progress_bar", "log_every_n_steps")  # they change no result


def main(config: Config, folder: Path | None) -> None:
    options = dict(config["model"])
    family = options.pop("family")
    model = model_named(options.pop(TARGET, family), **options)
    finished = Run(model, open_data(config["data"]), config, folder).finish()
    show_result(finished)


def read_data(options: Config, schema: Schema | None = None) -> Splits:
    if "path" not in options:
        return BinarizedMNIST(**options)
    from gencomp.data.table_data import TableData  # image runs need not wait for pandas

    return TableData(schema=schema, **options)


def open_data(options: Config, schema: Schema | None = None) -> Splits:
    """Read the data, and show how."""
    data = read_data(options, schema)
    print(data.summary, end="\n\n", flush=True)
    return data


class Training(ABC):
    """Making one checks its settings and names its folder; `finish` does the work.

    Its `id` follows from all that training depends on, and from nothing else.
    """

    folder: Path

    def __init__(self, model: Model[Any], data: Splits, config: Config) -> None:
        self.data, self.options, self.recipe = data, RunOptions.of(config), Recipe.of(config)
        self.flags = flags = dict(config["trainer"])
        self.model = model = model.unfitted()
        if (epochs := flags.pop("max_epochs", None)) is not None:  # schedules must know their end
            model.given = model.options_class.given(model.given | {"epochs": epochs})
        flags["accelerator"] = accelerator_for(flags["accelerator"])
        self.ais = PartitionOptions.parse(config["ais"], "ais.")
        self.evaluation = EvaluationOptions.parse(config["evaluation"], "evaluation.")
        resolved = model.resolve(model.problem(data, self.recipe, self.options.budget))
        training = {
            "version": gencomp.__version__,
            "model": {"family": model.family, **resolved.model_dump()},
            "recipe": self.recipe.name,
            "seed": self.options.seed,
            "trainer": {key: flag for key, flag in flags.items() if key not in SHOWING_FLAGS},
            "fingerprint": data.fingerprint,
        }
        if model.source:
            training |= {"name": model.name, "source": model.source}
        labels = [part.labels for part in data.parts[:3]] if model.uses_labels else []
        key = identity(training, data.schema.record(), *labels)
        self.config: Config = {k: v for k, v in config.items() if k != "presets"} | training
        self.config |= {"id": key, "data": data.settings, "trainer": flags}

    @property
    @abstractmethod
    def is_finished(self) -> bool:
        """Whether `finish` has only to read the result."""

    @abstractmethod
    def finish(self) -> FinishedRun: ...

    def _name(self, key: str) -> str:
        name = re.sub(r"[^\w.]", "_", self.model.name)
        return f"{name}-{self.data.name}-{key[:8]}"

    def _prepare(self) -> None:
        self.model.prepare(self.data, self.recipe, self.options.seed, self.options.budget)

    def _train(self, data: Splits, resumes: bool = True, **more: Any) -> None:
        if (resume := self.folder / RESUME_FILE).exists():
            read_checkpoint(resume)  # Lightning would not name the cause
        train(self.model, data, resume if resumes else None, **more, **self.flags)

    def _normalise(self) -> bool:
        """Estimate log Z if the model lacks it, and say whether it did."""
        model = self.model
        if not model.can(Normaliser) or (machine := model.require(Normaliser)).has_log_z(self.ais):
            return False
        machine.estimate_log_z(self.ais, self.data.train, self.folder)
        return True

    def _score(self) -> dict[str, Any]:
        self.model.effort = self.evaluation.effort
        result, scored = likelihood_record(self.model, self.data)
        if scored:
            np.save(self.folder / SCORES_FILE, scored.rows.numpy())
        if scored and scored.weights is not None:
            np.save(self.folder / WEIGHTS_FILE, scored.weights.numpy())
        keys = ("recipe", "seed", "version", "source")
        return result | {key: self.config[key] for key in keys if key in self.config}


class Run(Training):
    """It keeps its model, and measures more than likelihood."""

    def __init__(
        self, model: Model[Any], data: Splits, config: Config, folder: Path | None = None
    ) -> None:
        super().__init__(model, data, config)
        make_trainer(**self.flags)  # refuses bad flags before a folder exists
        self.masks = make_masks(data, self.evaluation)
        self.folder = folder or self.options.runs / self._name(self.config["id"])

    @property
    def is_finished(self) -> bool:
        has_result = (self.folder / RESULT_FILE).exists()
        return has_result and self._asks(FinishedRun(self.folder).result)

    def finish(self) -> FinishedRun:
        """Do whatever is left: nothing if this evaluation of this model has its result."""
        if not (self.folder / MODEL_FILE).exists():  # a refusal here leaves no folder behind
            self._prepare()
        with claim(self.folder, self.config, (RESULT_FILE, MODEL_FILE, RESUME_FILE)):
            finished = FinishedRun(self.folder, reused=bring_forward(self.folder, self._asks))
            if finished.reused:
                read_checkpoint(self.folder / MODEL_FILE)  # a result alone would hide its damage
            else:
                with open_logger(self.config, self.folder) as logger:
                    fit = self._fit(logger)
                    started = time.perf_counter()
                    result = self._evaluate() | fit
                    result["seconds"]["evaluate"] = time.perf_counter() - started
                    log_result(logger, result, self.folder)
                write_json(self.folder / RESULT_FILE, result)
        self.model.require_within(self.options.budget, finished.result["parameters"])
        return finished

    def _settings(self, with_ais: bool) -> dict[str, Any]:
        settings = self.evaluation.model_dump() | {"ais": self.ais.model_dump() if with_ais else {}}
        return settings | {"id": identity(settings, *self.masks.values())}

    def _asks(self, result: dict[str, Any]) -> bool:
        """Whether that result answers this run. Annealing matters only where there is a log Z."""
        settings = self._settings(with_ais=result["log_z"] is not None)
        return bool(result.get("evaluation", {}).get("id") == settings["id"])

    def _fit(self, logger: Any) -> dict[str, Any]:
        """Return the curve, and the seconds that training took since it last resumed."""
        if (self.folder / MODEL_FILE).exists():
            module = getattr(self.model, "module_class", None)
            self.model = load(self.folder, self.flags["accelerator"], module)
            kept = self.folder / FIT_FILE
            fit = read_json(kept, "seconds") if kept.exists() else {"seconds": {"fit": 0}}
            return fit | {"reused_model": True}
        started, history = time.perf_counter(), History(VALIDATION)
        self._train(self.data, logger=logger, callbacks=[history])
        seconds = {"fit": time.perf_counter() - started, "epoch": history.epoch_seconds}
        fit = {"curve": history.state["curve"], "seconds": seconds}
        write_json(self.folder / FIT_FILE, fit)
        save(self.model, self.folder)
        (self.folder / RESUME_FILE).unlink(missing_ok=True)
        return fit

    def _evaluate(self) -> dict[str, Any]:
        model, data, schema = self.model, self.data, self.data.schema
        if self._normalise():
            save(model, self.folder)
        result = self._score()
        test = data.test[: self.evaluation.rows]
        if self.evaluation.pictures and len(test) and schema.image_shape and schema.is_binary:
            from gencomp.reporting.pictures import save_pictures  # Matplotlib is slow to import

            examples = make_examples(model, test, self.masks)
            np.savez_compressed(self.folder / EXAMPLES_FILE, allow_pickle=False, **examples)
            save_pictures(examples, model.name, self.folder / "pictures")
        device = torch.cuda.get_device_name(model.device) if model.device.type == "cuda" else "cpu"
        run = {"device": device, "evaluation": self._settings(model.can(Normaliser))}
        return result | run | error_record(model, test, self.masks)
