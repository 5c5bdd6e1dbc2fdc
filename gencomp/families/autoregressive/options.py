"""The options of an autoregressive model."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gencomp.models.options import ModelOptions

Order = Literal["dependence", "entropy", "given", "random"]


class AutoregressiveOptions(ModelOptions):
    sizes = ("n_hidden", "n_direct", "n_channels")

    n_hidden: NonNegativeInt = 0
    """Hidden units of MADE, where 0 makes the model linear; or of an image's earlier lines."""
    n_direct: NonNegativeInt = 0
    """MADE's weights from a value straight to a later one, for the most dependent pairs."""
    order: Order = "dependence"
    """Of MADE's variables. The image network goes line by line."""
    n_channels: NonNegativeInt = 0
    """Units in each layer that the pixels share; 0 takes MADE even for images."""
    n_layers: NonNegativeInt = 2
    """Gated residual layers that the pixels share."""
    radius: PositiveInt = 4
    """Those layers see the earlier pixels within this distance."""
    learning_rate: PositiveFloat = 0.01
    """At its peak; it falls linearly to zero."""
    l1_penalty: NonNegativeFloat = 0.0
    """Nats for each unit of Σ|w|, set against the log-likelihood of all the training rows."""
    l2_penalty: NonNegativeFloat = 0.0
    """Likewise for Σw² / 2."""
    weight_decay: NonNegativeFloat = 0.0
    """An update shrinks the weights by this times the learning rate."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of hidden units that an update leaves out."""
    mixed_precision: bool = False
    """Training multiplies in bfloat16 where the device has it. Queries never do."""
