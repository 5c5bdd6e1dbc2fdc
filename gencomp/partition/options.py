"""How log Z is to be found. These are the `ais.*` keys of the command line."""

from typing import Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gencomp.common.limits import checked_annealing
from gencomp.common.settings import Settings


class PartitionOptions(Settings):
    method: Literal["auto", "exact", "ais", "sis"] = "auto"
    steps: PositiveInt | None = None  # temperatures; left out, they rise until the checks agree
    chains: int = Field(default=256, ge=2)
    sweeps: PositiveInt = 1  # at each temperature
    repeats: PositiveInt = 1
    schedule: Literal["fitted", "linear"] = "fitted"
    base: Literal["balanced", "matched", "data", "uniform"] = "balanced"
    target_error: PositiveFloat = 0.1
    max_sweeps: PositiveInt = 100_000  # of one chain in one run
    seed: NonNegativeInt = 0
    reverse: bool = True  # without that check, an estimate is untrusted

    _is_feasible = model_validator(mode="after")(checked_annealing)

    @field_validator("reverse")
    @classmethod
    def _steps_are_given(cls, reverse: bool, others: ValidationInfo) -> bool:
        if not reverse and others.data.get("steps") is None:
            raise ValueError("set steps too, since the check decides how many are needed")
        return reverse
