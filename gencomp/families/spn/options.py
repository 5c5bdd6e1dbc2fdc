"""The options of the paper's network."""

from typing import Literal

from pydantic import PositiveInt

from gencomp.families.circuit.options import CircuitOptions


class SPNOptions(CircuitOptions):
    sizes = ("n_replicas", "n_components")

    region_graph: Literal["random", "spatial", "learned"] = "learned"
    """How variables are split; spatial for images."""
    n_replicas: PositiveInt = 1
    """Trees under the root."""
    n_components: PositiveInt = 1
    """Units in each region."""
    depth: PositiveInt = 4
    """Times that the variables are halved."""
