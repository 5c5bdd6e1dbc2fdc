"""A validation likelihood for a Boltzmann machine while it trains."""

from typing import Any

from lightning.pytorch import Callback, Trainer

from gencomp.common.seeds import stream
from gencomp.data.splits import batches_an_epoch
from gencomp.partition.estimate import rough_log_partition

WORK_SHARE = 0.1
SWEEPS_LIKE_A_GRADIENT = 8  # what an update costs beside its sweeps


class AnnealedImportanceSampling(Callback):
    """Before each validation, estimates `log_z` for a tenth of training's work.

    Each estimate starts afresh. Chains carried from one epoch's weights to the next would be
    cheaper, but their errors add up: to hundreds of nats at the tuned learning rate.
    """

    log_z: float | None = None

    def on_validation_start(self, trainer: Trainer, model: Any) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        updates = batches_an_epoch(trainer) * (trainer.check_val_every_n_epoch or 1)
        work = updates * len(model.chains) * (model.options.k + SWEEPS_LIKE_A_GRADIENT)
        generator = stream(model.seed, "curve", trainer.global_step)
        self.log_z = rough_log_partition(
            model.machine, model.chain_rows, WORK_SHARE * work, generator
        )
