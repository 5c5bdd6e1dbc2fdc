"""Images moved by a pixel, which a classifier should not mind."""

import math

import torch

from gencomp.common.draws import uniform_like
from gencomp.rows.batch import Batch


def shifted(rows: Batch, shape: tuple[int, ...], share: float, generator: torch.Generator) -> Batch:
    """That share of the images goes up, down, left or right. The edge repeats."""
    device = rows.values.device
    pixels = torch.arange(math.prod(shape), device=device).view(shape)
    moves = []
    for axis in (0, 1):
        places = torch.arange(shape[axis], device=device)
        moves += [
            pixels.index_select(axis, (places + step).clamp(0, shape[axis] - 1)) for step in (-1, 1)
        ]
    chosen = (uniform_like(rows.values[:, 0], generator) * (4 / share)).clamp_(max=4).long()
    sources = torch.stack([*moves, pixels]).flatten(start_dim=1)[chosen]
    return rows.map(lambda tensor: tensor.gather(1, sources) if tensor.ndim == 2 else tensor)
