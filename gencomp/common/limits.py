"""Budgets of work that no machine would finish, refused before any training."""

from typing import Annotated, Any

from pydantic import Field

from gencomp.common.settings import InputError

MOST_EFFORT = 10_000
MOST_CHAINS, MOST_TEMPERATURES = 10**6, 10**8
MOST_SWEEPS = 10**12  # a thousand times the paper's longest annealing

Effort = Annotated[float, Field(gt=0, le=MOST_EFFORT)]


def checked_effort(effort: float) -> float:
    if not 0 < effort <= MOST_EFFORT:
        raise InputError(f"effort={effort}: it must be positive, and at most {MOST_EFFORT:,}.")
    return float(effort)


def checked_annealing(options: Any) -> Any:
    """A validator of `PartitionOptions`."""
    chains, length = options.chains * options.repeats, "max_sweeps"
    steps = max(1, options.max_sweeps // options.sweeps)
    if options.steps:
        steps, length = options.steps, "steps"
    for count, most, unit, keys in (
        (chains, MOST_CHAINS, "chains", "chains or repeats"),
        (steps, MOST_TEMPERATURES, "temperatures", length),
        (chains * steps * options.sweeps, MOST_SWEEPS, "sweeps", f"{length}, sweeps or chains"),
    ):
        if count > most:
            raise ValueError(f"This annealing asks for over {most:,} {unit}; lower {keys}.")
    return options
