"""The options of a mixture."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from gencomp.models.options import ModelOptions


class MixtureOptions(ModelOptions):
    sizes = ("n_components",)

    n_components: PositiveInt = 1
    """K, the number of latent classes."""
    alpha: NonNegativeFloat = 0.1
    """Added to each component's count of each value."""
    start: Literal["rows", "uniform"] = "rows"
    """Near training rows, or with means from 0.25 to 0.75."""
    restarts: PositiveInt = 1
    """Runs of `epochs` EM iterations each, of which the best stays."""
    tolerance: NonNegativeFloat = 1e-3
    """A run ends when an iteration gains less, in nats a row."""
    accelerate: bool = False
    """Compiled EM with momentum, which ends at an optimum in far fewer iterations."""
    keep_empty: bool = False
    """Otherwise an empty component takes half of a large one."""
