"""What the compiled sweep works on. States are bits, 32 to a word."""

from typing import NamedTuple

import numpy as np

WORD = 32
BLOCK = 64  # units whose inputs are summed in registers; their weights stay in L2 across chains


class Layer(NamedTuple):
    """A unit's field in log2, at inverse temperature β, is base + β·(step·input + offset).

    The biases have one row, or one for each chain.
    """

    weights: np.ndarray  # (blocks, padded units of the other layer, BLOCK), whole steps
    links: np.ndarray  # (units, padded units) in whole steps, or empty
    idle_input: np.ndarray  # the input while all units are off; centres the integer range
    base: np.ndarray
    excess: np.ndarray  # of the machine's bias over the base's
    offset: np.ndarray  # the excess, less the idle input
    step: float
    size: int


class Chains(NamedTuple):
    """One layer's state in every chain."""

    bits: np.ndarray  # (chains, words)
    propagated: np.ndarray  # (chains, words): the bits that the other layer's inputs stand for
    held: np.ndarray  # (chains, words): clamped units and padding
    inputs: np.ndarray  # (chains, padded units)


class Sweeps(NamedTuple):
    """See `Sampler.run`."""

    states: np.ndarray
    held: np.ndarray
    betas: np.ndarray
    sweeps: int
    seed: int


class Ends(NamedTuple):
    """See `Swept`. The last two are padded, and `means` are sums, or empty."""

    states: np.ndarray
    log_weights: np.ndarray
    means: np.ndarray
    hidden_field: np.ndarray
