"""A candidate of a search: trained and scored as a run is, but only its scores are kept."""

import time
import warnings
from typing import Any

from gencomp.api import save
from gencomp.common.progress import quietly
from gencomp.data.folds import is_small, without_validation
from gencomp.data.splits import Splits
from gencomp.evaluation.stored import FinishedTrial
from gencomp.jobs.folder import identity, write_json
from gencomp.jobs.options import Config
from gencomp.jobs.run import RESUME_FILE, Training
from gencomp.models.model import Model

TRIALS = "search"  # their folder, among the runs


class Trial(Training):
    """Unless it `stops_early`, training does not see the validation rows."""

    def __init__(self, model: Model[Any], data: Splits, config: Config, stops_early: bool) -> None:
        super().__init__(model, data, config)
        self.stops_early = stops_early
        settings = [self.config["id"], self.ais.model_dump(), self.evaluation.effort, stops_early]
        self.folder = self.options.runs / TRIALS / self._name(identity(settings))

    @property
    def is_finished(self) -> bool:
        return (self.folder / FinishedTrial.file).exists()

    def finish(self) -> FinishedTrial:
        finished = FinishedTrial(self.folder, reused=self.is_finished)
        if not finished.reused:
            started = time.perf_counter()
            # A short training is meant not to converge.
            with quietly(), warnings.catch_warnings(action="ignore"):
                self._prepare()
                self.folder.mkdir(parents=True, exist_ok=True)
                data = self.data if self.stops_early else without_validation(self.data)
                self._train(data, resumes=not is_small(len(data.train), data.schema.width))
                self._normalise()
                result = self._score() | {"seconds": {"fit": time.perf_counter() - started}}
            if not len(self.data.validation):  # a fold's last model, which the report asks
                save(self.model, self.folder)
            write_json(self.folder / finished.file, result)
            (self.folder / RESUME_FILE).unlink(missing_ok=True)
        self.model.require_within(self.options.budget, finished.result["parameters"])
        return finished
