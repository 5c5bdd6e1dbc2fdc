"""A validation likelihood for an RBM while it trains."""

from typing import Any

from lightning.pytorch import Callback, Trainer

from gencomp.partition.enumeration import enumeration_cost, exact_log_partition
from gencomp.partition.tracking import CHAINS, SWEEPS_A_STEP, Tracker

TIME_SHARE = 0.1
SWEEPS_LIKE_A_GRADIENT = 8  # what an update, or a step between machines, costs beside its sweeps


class AnnealedImportanceSampling(Callback):
    """Before each validation, sets the model's `running_log_z`, for a tenth of training's work."""

    def __init__(self) -> None:
        self.tracker: Tracker | None = None
        self.updates = 0

    def on_train_start(self, trainer: Trainer, model: Any) -> None:
        if self.tracker is None:
            self.tracker = Tracker.start(model.machine, model.base, model.seed)

    def on_validation_start(self, trainer: Trainer, model: Any) -> None:
        if self.tracker is None or trainer.state.fn != "fit":
            return
        updates, self.updates = trainer.global_step - self.updates, trainer.global_step
        machine, chains = model.machine, len(model.chains)
        spent = updates * chains * (model.options.k + SWEEPS_LIKE_A_GRADIENT)
        if enumeration_cost(machine) <= 2**20:
            model.running_log_z = exact_log_partition(machine)
            return
        steps = TIME_SHARE * spent / (CHAINS * (SWEEPS_A_STEP + 3 * SWEEPS_LIKE_A_GRADIENT))
        model.running_log_z = self.tracker.follow(machine, max(1, round(steps)), model.seed)

    def state_dict(self) -> dict[str, Any]:
        return {"tracker": self.tracker and vars(self.tracker), "updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.tracker, self.updates = (
            state["tracker"] and Tracker(**state["tracker"]),
            state["updates"],
        )
