"""The options of a machine that is trained by contrastive divergence."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gencomp.models.options import ModelOptions, OrOff


class RBMOptions(ModelOptions):
    sizes = ("n_hidden",)

    n_hidden: PositiveInt = 1
    """Hidden units."""
    exact_gradient: bool = False
    """Sum over every state of a small layer, in place of chains."""
    persistent: bool = True
    """PCD-k; or CD-k, whose chains start from the batch."""
    k: PositiveInt = 10
    """Sweeps in an update."""
    collapsed_sweeps: NonNegativeInt = 0
    """More sweeps in an update, with the visible units summed out; they free strong units."""
    n_chains: PositiveInt = 256
    """Persistent chains."""
    burn_in: NonNegativeInt = 0
    """Sweeps before the first update."""
    optimizer: Literal["adam", "sgd"] = "adam"
    """Adam, or plain gradient steps."""
    learning_rate: PositiveFloat = 0.007
    """At its peak."""
    momentum: float = Field(0.0, ge=0, lt=1)
    """The optimiser's."""
    decay: bool = True
    """The learning rate falls linearly to zero."""
    weight_decay: NonNegativeFloat = 0.0
    """The factor of an L2 penalty."""
    sparsity: NonNegativeFloat = 0.0
    """The factor of an L1 penalty."""
    clip_norm: OrOff[PositiveFloat] = None
    """The largest norm of the whole gradient."""
    centred: bool = True
    """The gradient is that of units less their means."""
    weight_scale: PositiveFloat = 0.01
    """The weights' spread at the start."""
    copies: float = Field(0.0, ge=0, le=1)
    """The share of hidden units that start as copies of visible ones, each at most once."""
    hidden_bias: float = -4.0
    """At the start; few active units mix and generalise better."""
    balancing_rounds: NonNegativeInt = 5
    """Corrections of the modes' shares, after the last update."""
