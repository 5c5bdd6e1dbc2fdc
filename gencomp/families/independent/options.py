"""The options of independent variables."""

from pydantic import NonNegativeFloat

from gencomp.models.options import ModelOptions


class IndependentOptions(ModelOptions):
    alpha: NonNegativeFloat = 1.0
    """Added to the count of each value."""
