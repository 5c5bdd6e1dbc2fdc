"""A job's run on W&B: one run, however often the job is stopped and resumed."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lightning.pytorch.loggers import WandbLogger

from gencomp.common.files import atomic
from gencomp.common.settings import InputError
from gencomp.jobs.options import Config

ID_FILE = "wandb/unfinished_run"
STEP = "trainer/global_step"  # Lightning's name for it


@contextmanager
def wandb_run(options: Config, config: Config, folder: Path) -> Iterator[WandbLogger]:
    """The run's id stays in the folder until the job ends well."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    kept = folder / ID_FILE
    if not kept.exists():
        with atomic(kept) as partial:
            partial.write_text(uuid.uuid4().hex[:12])
    own = {"name": folder.name, "dir": folder.absolute(), "config": config, "id": kept.read_text()}
    logger = _Reconnecting(own | {"resume": "allow", "allow_val_change": True} | options)
    logger.start()
    exit_code = 1
    try:
        yield logger
        exit_code = 0
    finally:
        logger.finish(exit_code)  # or the next job of a sweep would log into this run
    kept.unlink()


class _Reconnecting(WandbLogger):
    """Slurm's SIGTERM ends the client's helper process, while the job goes on until requeued."""

    def __init__(self, settings: Config) -> None:
        super().__init__()
        self.settings = settings

    def start(self) -> None:
        import wandb  # slow to import

        try:
            self._experiment = run = wandb.init(**self.settings)
        except (wandb.Error, ValueError, TypeError) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            advice = "logger.mode=offline needs neither an account nor a network"
            raise InputError(f"W&B did not start: {cause}. {advice}.") from None
        run.define_metric(STEP)
        run.define_metric("*", step_metric=STEP, step_sync=True)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        try:
            super().log_metrics(metrics, step)
        except ConnectionError:
            self.finish(1)
            self.start()
            super().log_metrics(metrics, step)

    def finish(self, exit_code: int) -> None:
        import wandb
        from wandb.sdk.mailbox import HandleAbandonedError, MailboxClosedError

        try:
            self.experiment.finish(exit_code)
        except (ConnectionError, HandleAbandonedError, MailboxClosedError):
            with suppress(ConnectionError):
                wandb.teardown()  # so that the next run starts another helper
