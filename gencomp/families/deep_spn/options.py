"""The options of a deep circuit."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from gencomp.families.circuit.options import CircuitOptions
from gencomp.models.options import OrOff


class DeepOptions(CircuitOptions):
    sizes = ("max_parameters",)

    region_graph: Literal["random", "spatial", "learned", "bisection", "chow_liu"] = "learned"
    """How variables are split; spatial for images. Learned is the better of the last two."""
    max_parameters: PositiveInt = 1
    """The size that the widths fill."""
    width: OrOff[PositiveFloat] = None
    """The hidden states of a region of one bit. Set, it replaces max_parameters."""
    leaf_size: PositiveInt = 8
    """The most variables in a region that is not split."""
    quad: bool = True
    """A spatial region is cut both by rows and by columns."""
    n_replicas: PositiveInt = 1
    """Trees under the root."""
    ensemble: bool = True
    """Replicas each learn from all rows, rather than share them out."""
