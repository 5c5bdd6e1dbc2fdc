"""A run's Lightning logger."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger, Logger, WandbLogger

from gencomp.cli import Config


@contextmanager
def open_logger(config: Config, folder: Path) -> Iterator[Logger]:
    options = dict(config["logger"])
    if options.pop("kind") == "csv":
        logger: Logger = CSVLogger(folder, name="logs", flush_logs_every_n_steps=1000, **options)
        yield logger
        logger.save()
        return
    wandb = WandbLogger(name=folder.name, save_dir=folder, config=config, **options)
    exit_code = 1
    try:
        yield wandb
        exit_code = 0
    finally:
        wandb.experiment.finish(exit_code)  # or the next job of a sweep would log into this run


def numbers(record: dict[str, Any], prefix: str) -> dict[str, float]:
    """The numbers of a nested record, under keys like `prefix/test/log_likelihood`."""
    found: dict[str, float] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            found |= numbers(value, f"{prefix}/{key}")
        elif isinstance(value, int | float):
            found[f"{prefix}/{key}"] = float(value)
    return found
