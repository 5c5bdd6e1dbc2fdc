"""What goes to a run's logger."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger
from lightning.pytorch.utilities import rank_zero_only

from gencomp.evaluation.stored import flattened, is_trusted
from gencomp.jobs.options import Config
from gencomp.jobs.wandb_run import wandb_run

HEADER = ["model", "data", "parameters", "validation", "test", "error", "kind", "trusted"]


@contextmanager
def open_logger(config: Config, folder: Path) -> Iterator[Logger]:
    options = dict(config["logger"])
    with _as_rank_zero():
        if options.pop("kind") == "csv":
            logger = CSVLogger(folder, name="logs", flush_logs_every_n_steps=1000, **options)
            yield logger
            logger.save()
        else:
            with wandb_run(options, config, folder) as wandb:
                yield wandb


@contextmanager
def _as_rank_zero() -> Iterator[None]:
    """Lightning logs nothing if SLURM_PROCID or RANK is not 0, but each task is its own run."""
    state = vars(rank_zero_only)
    rank, state["rank"] = state["rank"], 0
    try:
        yield
    finally:
        state["rank"] = rank


def log_result(logger: Logger, result: dict[str, Any], folder: Path) -> None:
    values = flattened({"result": result}, "/").items()
    logger.log_metrics({key: float(own) for key, own in values if isinstance(own, int | float)})
    if not isinstance(logger, WandbLogger):
        return
    logger.log_table("comparison", HEADER, [_row(result)])  # W&B stacks a group's rows
    if curve := result.get("curve"):  # whole, even if a job was killed with points unsent
        logger.log_table("curve", ["epoch", "validation"], curve)
    for path in sorted(folder.glob("pictures/*.png")):
        logger.log_image(f"pictures/{path.stem}", [str(path)])
    if (log_z := result["log_z"]) and log_z["method"] != "exact":
        checks = {"forward": log_z["value"], **log_z["bounds"]}
        checks |= {f"reverse from {start}": value for start, value in log_z["reverse"].items()}
        rows = [[name, value, value - log_z["value"]] for name, value in checks.items()]
        logger.log_table("annealing", ["check", "log Z", "difference"], rows)
        logger.experiment.summary["result/log_z/problems"] = "; ".join(log_z["problems"])


def log_comparison(config: Config, ranking: list[dict[str, Any]], folder: Path) -> None:
    if config["logger"]["kind"] != "wandb":
        return
    header, rows = ["rank", *HEADER, "mean of seeds", "behind best", "its error"], []
    for entry in ranking:
        gap = entry["behind_best"] or {"mean": None, "standard_error": None}
        rows.append([entry["rank"], *_row(entry["result"]), entry["seeds"]["mean"], *gap.values()])
    with open_logger(config, folder) as logger:
        assert isinstance(logger, WandbLogger)
        logger.log_table("ranking", header, rows)


def _row(result: dict[str, Any]) -> list[Any]:
    test, validation = (
        result[part] or defaultdict(lambda: None) for part in ("test", "validation")
    )
    return [
        result["model"], result["data"]["name"], result["parameters"],
        validation["log_likelihood"], test["log_likelihood"], test["standard_error"],
        test["kind"], is_trusted(result),
    ]  # fmt: skip
