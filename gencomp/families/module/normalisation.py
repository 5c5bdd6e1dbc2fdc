"""Whether the user's module sums to one. A variable that sees itself would win any ranking."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks, spread
from gencomp.common.seeds import seeded_globally
from gencomp.families.module.distribution import Outside
from gencomp.models.likelihood import Standing
from gencomp.rows.batch import Batch

MOST_STATES = 2**16  # up to here the trained model itself is enumerated
SMALL_STATES, SMALL_VALUES = 2**10, 4
TOLERANCE = 1e-3  # of the logarithm of the sum
STEPS, LEARNING_RATE = 40, 0.05
SAMPLED_ROWS, APART = 2000, 8


def verdict(trained: Outside, make: Callable[[tuple[int, ...]], Outside], rows: Batch) -> Standing:
    """`make` builds the same module for other sizes, and `rows` are those that it learnt from."""
    sizes = trained.schema.sizes
    if fault := _batch_fault(trained, spread(rows.values, 64)):
        return _standing(fault)
    if math.prod(sizes) <= MOST_STATES:
        return _standing(_fault(trained, "its probabilities"))
    complete = rows.values[~rows.missing.any(dim=1)]
    if len(complete):
        distinct = spread(complete, SAMPLED_ROWS).unique(dim=0)
        if not (log_sum := float(_scores(trained, distinct).logsumexp(dim=0))) <= TOLERANCE:
            return _standing(
                f"{len(distinct):,} different rows together have a probability of {_total(log_sum)}"
            )
    small = _small_sizes(sizes)
    try:
        with seeded_globally(torch.device("cpu"), "normalisation"):
            instance = _trained_briefly(make(small))
            fault = _fault(instance, f"on {len(small)} variables its probabilities")
    except Exception as error:  # the user's code may raise anything
        cause = " ".join(str(error).split())[:200]
        return Standing("unchecked", caveat=f"it could not be summed with sizes={small} ({cause})")
    return _standing(fault, f"it was summed to one on {len(small)} variables, not at full size")


def _standing(fault: str | None, caveat: str | None = None) -> Standing:
    return Standing("unnormalised", failure=fault) if fault else Standing(caveat=caveat)


def _batch_fault(outside: Outside, states: Tensor) -> str | None:
    """Statistics of the batch carry a row's values to its own score."""
    together = _scores(outside, states)[:APART]
    apart = torch.stack([_scores(outside, row.repeat(2, 1))[0] for row in states[:APART]])
    if torch.allclose(apart, together, 1e-4, TOLERANCE, equal_nan=True):
        return None
    gap = float((apart - together).nan_to_num().abs().max())
    return f"a row's score changes by {gap:.3g} nats with the other rows of its batch"


def _total(log_sum: float) -> str:
    return f"{math.exp(min(log_sum, 700)):.4g}"


def _small_sizes(sizes: tuple[int, ...]) -> tuple[int, ...]:
    small: list[int] = []
    for size in sizes:
        if math.prod(small) * min(size, SMALL_VALUES) > SMALL_STATES:
            break
        small.append(min(size, SMALL_VALUES))
    return tuple(small)


def _states(sizes: tuple[int, ...]) -> Tensor:
    return torch.cartesian_prod(*map(torch.arange, sizes)).view(-1, len(sizes))


@torch.no_grad()
def _scores(outside: Outside, states: Tensor) -> Tensor:
    device = outside.eval().device
    return by_chunks(
        lambda part: outside.log_prob(Batch(part.to(device))).cpu(), states, outside.row_width
    )


@torch.no_grad()
def _fault(outside: Outside, subject: str) -> str | None:
    states = _states(outside.schema.sizes)
    scores = _scores(outside, states)
    if not abs(log_sum := float(scores.logsumexp(dim=0))) <= TOLERANCE:
        return f"{subject} sum to {_total(log_sum)}, not 1"
    if hasattr(outside, "marginal_log_prob"):
        generator, device = torch.Generator().manual_seed(0), outside.device
        chosen = states[torch.multinomial(scores.exp(), 16, True, generator=generator)]
        rows = Batch(chosen).hide(torch.rand(chosen.shape, generator=generator) < 0.5)
        agree = ((states == rows.values[:, None]) | rows.missing[:, None]).all(dim=2)
        expected = scores.where(agree, -math.inf).logsumexp(dim=1)
        found = outside.marginal_log_prob(rows.to(device)).cpu()  # type: ignore[operator]
        if not (gap := float((found - expected).abs().max())) <= 10 * TOLERANCE:
            return f"its marginal_log_prob is {gap:.3g} nats from the sum over the gaps"
    return None


@torch.enable_grad()
def _trained_briefly(outside: Outside) -> Outside:
    """Starting weights of zero would hide a leak, and training is what exploits one."""
    sizes = torch.tensor(outside.schema.sizes)
    # Each variable mostly repeats a hidden one, so any dependence, even a circular one, pays.
    codes = torch.randint(SMALL_VALUES, (256, 1)) + (torch.rand(256, len(sizes)) < 0.15)
    rows = Batch(codes % sizes)
    if parameters := [parameter for parameter in outside.parameters() if parameter.requires_grad]:
        optimizer = torch.optim.Adam(parameters, LEARNING_RATE)
        for _ in range(STEPS):
            optimizer.zero_grad()
            loss = -outside.train().log_prob(rows).mean()
            if not loss.isfinite():
                raise FloatingPointError("its likelihood is not finite")
            loss.backward()
            optimizer.step()
    return outside
