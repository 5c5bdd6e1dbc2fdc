"""The options of a RAT-SPN classifier."""

from typing import Literal

from pydantic import Field, PositiveFloat

from gencomp.families.rat_spn.options import RATSizes


class ClassifierOptions(RATSizes):
    start: Literal["rows", "noise"] = "noise"
    """Leaves near training rows, or near one half."""
    learning_rate: PositiveFloat = 0.03
    """Adam's."""
    decay: bool = True
    """The learning rate falls linearly to zero."""
    ce_weight: float = Field(1.0, ge=0, le=1)
    """λ in λ·CE - (1 - λ)·log p(x) / variables."""
    keep_inputs: float = Field(0.7, gt=0, le=1)
    """The share of inputs that dropout keeps."""
    keep_sums: float = Field(1.0, gt=0, le=1)
    """The share of each sum's products that dropout keeps."""
    shift: float = Field(0.0, ge=0, le=1)
    """The share of training images that are moved by a pixel."""
    learn_variance: bool = False
    """Of Gaussian leaves."""
    deviation: PositiveFloat = 1.0
    """Of Gaussian leaves, in those of the data."""
    sum_noise: PositiveFloat = 1.5
    """The spread of the sums' logits at the start; deep layers of even sums pass no gradient."""
