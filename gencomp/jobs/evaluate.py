"""Score a saved model again under another annealing budget, beside its own result."""

import time
from pathlib import Path

import gencomp
from gencomp.api import load, winner_in
from gencomp.common.settings import InputError, user_path
from gencomp.evaluation.record import likelihood_record
from gencomp.evaluation.stored import EVALUATIONS, RESULT_FILE, FinishedRun
from gencomp.jobs.folder import claim, identity, read_config, write_json
from gencomp.jobs.options import Config
from gencomp.jobs.run import open_data
from gencomp.models.capabilities import Normaliser
from gencomp.models.migration import fingerprint_of_format_1
from gencomp.partition.options import PartitionOptions
from gencomp.reporting.terminal import show_result


def main(config: Config, folder: Path | None) -> None:
    options, run = PartitionOptions.parse(config["ais"], "ais."), user_path(str(config["run"]))
    run = winner_in(run) or run
    trained = read_config(run, "data", "fingerprint", "recipe", "seed")
    model = load(run, config["trainer"]["accelerator"], config["module"])
    data = open_data(_where_now(trained["data"], config["data"], run), model.schema)
    if trained["fingerprint"] not in (data.fingerprint, fingerprint_of_format_1(data)):
        raise InputError(f"The data has changed since {run} was trained.")
    settings = {"ais": options.model_dump(), "version": gencomp.__version__}
    key = identity(settings, trained["id"], model.source)
    folder = folder or run / EVALUATIONS / key[:8]
    with claim(folder, settings | {"run": str(run), "id": key}, (RESULT_FILE,)):
        if not (reused := (folder / RESULT_FILE).exists()):
            started = time.perf_counter()
            if model.can(Normaliser):
                model.require(Normaliser).estimate_log_z(options, data.train, folder)
            result, _ = likelihood_record(model, data)
            result["data"]["fingerprint"] = trained["fingerprint"]  # so that a report pairs them
            if (run / RESULT_FILE).exists():
                result["options"] = FinishedRun(run).result["options"]
            result |= {key: trained[key] for key in ("recipe", "seed")} | settings
            write_json(
                folder / RESULT_FILE,
                result | {"seconds": {"evaluate": time.perf_counter() - started}},
            )
    show_result(FinishedRun(folder, reused))


def _where_now(stored: Config, given: Config, run: Path) -> Config:
    if not isinstance(stored, dict) or not all(map(str.isidentifier, map(str, stored))):
        raise InputError(f"The config of {run} is damaged.")
    data = stored | {key: path for key, path in given.items() if path is not None}
    for key in given:
        if data.get(key) and not user_path(str(data[key])).exists():
            raise InputError(
                f"There is no data at {data[key]}. If it has moved, set data.{key}=PATH."
            )
    return data
