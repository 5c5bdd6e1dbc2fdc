"""Score a saved model again under another annealing budget, beside its own result."""

import time
from pathlib import Path

from gencomp.api import load
from gencomp.common.settings import InputError, user_path
from gencomp.evaluation.record import likelihood_record
from gencomp.evaluation.stored import RESULT_FILE, FinishedRun
from gencomp.jobs.folder import claim, identity, read_config, write_json
from gencomp.jobs.options import Config
from gencomp.jobs.run import open_data
from gencomp.models.energy import EnergyModel
from gencomp.models.migration import fingerprint_of_format_1
from gencomp.partition.options import PartitionOptions
from gencomp.reporting.terminal import show_result


def main(config: Config, folder: Path | None) -> None:
    options = PartitionOptions.parse(config["ais"], "ais.")
    run = user_path(str(config["run"]))
    run_config, model = read_config(run), load(run, config["trainer"]["accelerator"])
    data = open_data(run_config["data"], model.schema)
    if run_config["fingerprint"] not in (data.fingerprint, fingerprint_of_format_1(data)):
        raise InputError(f"The data has changed since {run} was trained.")
    key = identity({"ais": options.model_dump()}, run_config["id"])
    folder = folder or run / "evaluations" / key[:8]
    with claim(folder, {"run": str(run), "ais": options.model_dump(), "id": key}, (RESULT_FILE,)):
        if not (folder / RESULT_FILE).exists():
            started = time.perf_counter()
            if isinstance(model, EnergyModel):
                model.estimate_log_z(options, data.train, folder)
            result, _ = likelihood_record(model, data)
            seconds = {"evaluate": time.perf_counter() - started}
            result["data"]["fingerprint"] = run_config["fingerprint"]  # so that a report pairs them
            result |= {key: run_config[key] for key in ("recipe", "seed")}
            result |= {"ais": options.model_dump(), "seconds": seconds}
            write_json(folder / RESULT_FILE, result)
    show_result(FinishedRun(folder).result, folder)
