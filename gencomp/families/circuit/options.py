"""The options that circuits share."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from gencomp.models.options import ModelOptions


class CircuitOptions(ModelOptions):
    optimizer: Literal["em", "adam"] = "em"
    """Mini-batch EM, or Adam."""
    start: Literal["rows", "noise"] = "rows"
    """Leaves near training rows, or near one half."""
    learning_rate: PositiveFloat = 1e-3
    """Adam's."""
    step_size: float = Field(0.3, gt=0, le=1)
    """EM's first; it falls quadratically to the last."""
    last_step_size: float = Field(0.001, gt=0, le=1)
    """EM's last."""
    momentum: float = Field(0.8, ge=0, lt=1)
    """Of EM's running counts."""
    alpha: NonNegativeFloat = 0.01
    """EM's pseudo-count for leaves."""
    sum_alpha: NonNegativeFloat = 0.01
    """EM's pseudo-count for sums."""
    shrinkage: NonNegativeFloat = 0.0
    """Pseudo-rows for each leaf, at the overall rates. It suits sparse data."""
