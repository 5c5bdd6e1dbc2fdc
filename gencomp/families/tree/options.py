"""The options of a Chow-Liu tree."""

from pydantic import PositiveFloat, PositiveInt

from gencomp.models.options import ModelOptions, OrOff


class TreeOptions(ModelOptions):
    sizes = ("max_parameters",)

    alpha: PositiveFloat = 1.0
    """Pseudo-counts for each cell of a table, shared out by the variable's own rates."""
    max_parameters: OrOff[PositiveInt] = None
    """The weakest edges are left out until the forest has no more; off keeps the whole tree."""
