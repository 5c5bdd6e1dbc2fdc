"""The last stage of a Boltzmann machine's training."""

from collections.abc import Callable
from typing import Any

from lightning.pytorch import Callback
from torch import Tensor

from gencomp.common.chunks import spread
from gencomp.common.progress import progress_bar
from gencomp.common.seeds import stream
from gencomp.gibbs.devices import make_sampler
from gencomp.partition.balancing import rebalanced


class BalanceModes(Callback):
    """Correct the biases until the modes' shares match the data's, at most `rounds` times."""

    def __init__(self, rounds: int, complete: Callable[..., Tensor]) -> None:
        self.rounds, self.complete = rounds, complete  # which draws the rows' missing values

    def on_fit_end(self, trainer: Any, model: Any) -> None:
        if not self.rounds:
            return
        model.to(trainer.strategy.root_device)  # Lightning has moved it to the CPU by now
        generator = stream(model.seed, "balance")
        rows = spread(trainer.datamodule.train, 20_000).to(model.device)
        states = self.complete(make_sampler(model.machine), rows, model.visible_rates, generator)
        steps = min(1000, max(250, trainer.global_step // 7))  # in proportion to the training
        for _ in progress_bar(range(self.rounds), "balancing modes", self.rounds):
            machine = rebalanced(model.machine, states, generator, rows.weights, steps)
            if machine is None:
                break
            model.set_biases(machine.biases)
