"""Random draws. Generators are on the CPU, so that a seed means the same on every device."""

import torch
from torch import Tensor


def bernoulli(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    """Draws as 0.0 and 1.0."""
    noise = torch.rand(probabilities.shape, generator=generator).to(probabilities.device)
    return (noise < probabilities).float()


def choose(weights: Tensor, generator: torch.Generator) -> Tensor:
    """An index for each row, in proportion to its weights."""
    passed = weights.cumsum(dim=1)
    noise = 1 - torch.rand(len(weights), 1, generator=generator).to(passed)
    return torch.searchsorted(passed, noise * passed[:, -1:])[:, 0]


def draw_seed(generator: torch.Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator))
