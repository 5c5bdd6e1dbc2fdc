"""Images moved by a pixel, which a classifier should not mind."""

import math

import torch
from torch import Tensor

from gencomp.draws import uniform_like


def shifted(
    rows: Tensor, shape: tuple[int, ...], share: float, generator: torch.Generator
) -> Tensor:
    """That share of the images goes up, down, left or right. The edge repeats."""
    pixels = torch.arange(math.prod(shape), device=rows.device).view(shape)
    moves = []
    for axis in (0, 1):
        places = torch.arange(shape[axis], device=rows.device)
        moves += [
            pixels.index_select(axis, (places + step).clamp(0, shape[axis] - 1)) for step in (-1, 1)
        ]
    chosen = (uniform_like(rows[:, 0], generator) * (4 / share)).clamp_(max=4).long()
    return rows.gather(1, torch.stack([*moves, pixels]).flatten(start_dim=1)[chosen])
