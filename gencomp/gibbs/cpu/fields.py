"""The fields of a word of units, in log2, from their integer inputs."""

from typing import Any

from gencomp.gibbs.cpu.state import WORD
from gencomp.simd.jit import helper
from gencomp.simd.lanes import load, to_float


@helper
def biases_at(array: Any, chain: int, unit: int) -> Any:
    return load(array, (chain if len(array) > 1 else 0) * array.shape[1] + unit, WORD)


@helper
def excess_at(layer: Any, chains: Any, chain: int, unit: int) -> Any:
    """By how much the machine's field exceeds the base's."""
    inputs = load(chains.inputs, chain * chains.inputs.shape[1] + unit, WORD)
    return to_float(inputs) * layer.step + biases_at(layer.offset, chain, unit)
