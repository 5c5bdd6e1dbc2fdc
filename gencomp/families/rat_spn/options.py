"""The options of a RAT-SPN."""

from pydantic import PositiveInt

from gencomp.families.circuit.options import CircuitOptions
from gencomp.models.options import ModelOptions


class RATSizes(ModelOptions):
    sizes = ("depth", "n_replicas", "n_inputs", "n_sums")

    depth: PositiveInt = 4
    """D, the times that the variables are halved."""
    n_replicas: PositiveInt = 1
    """R, the random trees."""
    n_inputs: PositiveInt = 1
    """I, the distributions in each leaf region."""
    n_sums: PositiveInt = 1
    """S, the sums in each other region."""


class RATOptions(RATSizes, CircuitOptions):
    n_roots: PositiveInt = 1
    """C; above one, a last sum mixes them."""
