"""AdamW, with Muon's orthogonalised steps for whole matrices."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.9
QUINTIC = (3.4445, -4.775, 2.0315)  # as in torch.optim.Muon; it drives singular values towards 1
ITERATIONS = 4
ADAM_STEP = 0.2  # about the root mean square of Adam's steps, so that one learning rate serves


def orthogonalised(matrices: Tensor) -> Tensor:
    """Roughly U·Vᵀ of each matrix U·S·Vᵀ, by Newton-Schulz iterations."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalised(matrices.mT).mT
    a, b, c = QUINTIC
    x = matrices / (matrices.float().norm(dim=(-2, -1), keepdim=True) + 1e-7).to(matrices.dtype)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


class MuonAdamW(torch.optim.AdamW):
    """Groups with a dtype under "muon" are orthogonalised in it.

    torch's own Muon always takes bfloat16, which many CPUs emulate slowly.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            for matrix in group["params"] if "muon" in group else ():
                self._step_matrix(matrix, group)
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrix(self, matrix: Tensor, group: dict[str, Any]) -> None:
        gradient, matrix.grad = matrix.grad, None  # so AdamW passes over it
        if gradient is None or not matrix.numel():
            return
        state = self.state[matrix]
        if not state:  # AdamW's loader expects a step in every state
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        direction = orthogonalised(ahead.to(group["muon"]))
        size = group["lr"] * ADAM_STEP * math.sqrt(max(matrix.shape[-2:]))
        matrix.mul_(1 - group["lr"] * group["weight_decay"]).sub_(direction, alpha=size)
