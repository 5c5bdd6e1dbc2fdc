"""The options of a machine with links inside its layers."""

from typing import Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from gencomp.families.rbm.options import RBMOptions
from gencomp.models.options import OrOff


class BMOptions(RBMOptions):
    visible_links: bool = False
    """Link the visible units to one another too."""
    sites: OrOff[PositiveInt] = None
    """Hidden units, chosen at random, that a training sweep draws; off draws all."""
    mean_field_passes: PositiveInt = 4
    """Of the positive phase."""
    link_rate: PositiveFloat = 0.03
    """The links' share of the learning rate; with more they run away."""

    @model_validator(mode="after")
    def _visible_units_sum_out(self) -> Self:
        if self.visible_links and (self.collapsed_sweeps or self.exact_gradient):
            raise ValueError("visible_links rule out collapsed_sweeps and exact_gradient")
        return self
