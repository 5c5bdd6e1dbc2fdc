"""Random draws, made on the device that needs them."""

import torch
from torch import Tensor


def draw_seed(generator: torch.Generator) -> int:
    return int(torch.randint(2**62, (), generator=generator))


def generator_on(device: torch.device, generator: torch.Generator) -> torch.Generator:
    """The generator itself if it is on that device, and otherwise one that it seeds."""
    if generator.device.type == device.type:
        return generator
    return torch.Generator(device).manual_seed(draw_seed(generator))


def uniform_like(values: Tensor, generator: torch.Generator) -> Tensor:
    device = values.device
    return torch.rand(values.shape, generator=generator_on(device, generator), device=device)


def bernoulli(probabilities: Tensor, generator: torch.Generator) -> Tensor:
    """Draws as 0.0 and 1.0."""
    return (uniform_like(probabilities, generator) < probabilities).float()


def choose(weights: Tensor, generator: torch.Generator) -> Tensor:
    """An index for each row, in proportion to its weights."""
    passed = weights.cumsum(dim=1)
    total = passed[:, -1:]
    return torch.searchsorted(passed, (1 - uniform_like(total, generator)) * total)[:, 0]


def resampled(shares: Tensor, n: int, generator: torch.Generator) -> Tensor:
    """`n` indices in random order, each as near to n · its share times as can be."""
    marks = (torch.randperm(n, generator=generator) + torch.rand((), generator=generator)) / n
    passed = shares.cpu().double().cumsum(dim=0)
    return torch.searchsorted(passed, marks).clamp(max=len(shares) - 1)
