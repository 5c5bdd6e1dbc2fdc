"""The options of a pairwise model."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from gencomp.models.options import ModelOptions, OrOff


class PairwiseOptions(ModelOptions):
    sizes = ("max_parameters",)

    method: Literal["pseudo_likelihood", "pcd"] = "pseudo_likelihood"
    """Predict each variable from the rest; or follow the likelihood, with persistent chains."""
    max_parameters: OrOff[PositiveInt] = None
    """The most dependent pairs are linked, as far as this allows; off links them all."""
    weight_decay: NonNegativeFloat = 0.0
    """The factor of an L2 penalty on the links."""
    learning_rate: PositiveFloat = 0.01
    """Adam's, at its peak. It falls linearly to zero."""
    k: PositiveInt = 10
    """Sweeps in an update: of PCD's chains, and to draw missing values."""
    n_chains: PositiveInt = 256
    """Persistent chains of PCD."""
