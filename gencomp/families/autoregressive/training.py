"""Penalised maximum likelihood, by stochastic EM where rows have gaps."""

from typing import Any

import torch
from torch import Tensor

from gencomp.common.seeds import stream
from gencomp.families.autoregressive.optimizer import MuonAdamW
from gencomp.fitting.gradient import Autograd
from gencomp.rows.batch import Batch

FEWEST_PARTICLES, SHARE_OF_PARTICLES = 8, 1 / 16  # an update's, beside a query's
FEW_ROWS = 32  # a larger batch shares out their particles


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Emulated, it is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


class Penalised(Autograd):
    validations = 10

    def on_train_start(self, trainer: Any, model: Any) -> None:
        super().on_train_start(trainer, model)
        self.n_rows = trainer.datamodule.train.total_weight
        self.is_mixed = _is_mixed(model)

    def adam(self, model: Any) -> torch.optim.Optimizer:
        network = model.distribution.network
        matrices, weights = network.matrices(), network.weights()
        groups: list[dict[str, Any]] = [
            {"params": matrices, "muon": torch.bfloat16 if _is_mixed(model) else torch.float32},
            {"params": _without(weights, matrices)},
            {"params": _without(list(network.parameters()), weights), "weight_decay": 0.0},
        ]
        return MuonAdamW(
            groups, self.learning_rate, (0.9, 0.99), weight_decay=self.weight_decay, fused=True
        )

    def score(self, model: Any, batch: Batch) -> Tensor:
        """Gaps are drawn from the model: the gradient is then on average that of the observed."""
        distribution, values = model.distribution, batch.values
        if batch.has_gaps:
            share = SHARE_OF_PARTICLES * min(1, FEW_ROWS / len(batch))
            n = max(FEWEST_PARTICLES, int(share * distribution.n_particles))
            values = distribution.draw(batch, stream(model.seed, "gaps", model.global_step), n)
        with torch.autocast(model.device.type, torch.bfloat16, enabled=self.is_mixed):
            scores: Tensor = distribution.score(values, model.options.dropout)
        return scores

    @torch.no_grad()
    def on_before_optimizer_step(self, trainer: Any, model: Any, optimizer: Any) -> None:
        options = model.options
        for weights in model.distribution.network.weights():
            if options.l1_penalty and weights.numel():
                weights.grad.add_(weights.sign(), alpha=options.l1_penalty / self.n_rows)
            if options.l2_penalty and weights.numel():
                weights.grad.add_(weights, alpha=options.l2_penalty / self.n_rows)


def _is_mixed(model: Any) -> bool:
    return bool(model.options.mixed_precision) and has_bfloat16(model.device)


def _without(parameters: list[Tensor], others: list[Tensor]) -> list[Tensor]:
    return [parameter for parameter in parameters if all(parameter is not o for o in others)]
