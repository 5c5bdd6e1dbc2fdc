"""Sweeps on the CPU, with the weights rounded to whole steps."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gencomp.draws import draw_seed
from gencomp.gibbs.cpu.kernels import Chains, Layer, run_chains
from gencomp.gibbs.cpu.rounding import RoundedLayer, RoundedWeights, padded
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler, Swept
from gencomp.simd.jit import aligned_zeros, use_torch_threads

LOG2_E = 1 / math.log(2)
CHAINS_IN_GROUP = 64  # they share each block of weights, and their own state still fits in L2


class CPUSampler(Sampler):
    def __init__(self, machine: Machine, base: Base | None = None) -> None:
        super().__init__(machine, base)
        use_torch_threads()
        self.rounded = RoundedWeights(machine)
        self.visible_layer, self.hidden_layer = map(
            self._layer, self.rounded.layers, machine.biases, self.base
        )

    def _layer(self, rounded: RoundedLayer, bias: Tensor, base: Tensor) -> Layer:
        size, step = len(rounded.centres), self.rounded.step * LOG2_E
        biases, bases = (np.atleast_2d(t.numpy()).astype(np.float64) * LOG2_E for t in (bias, base))
        floats = np.zeros((3, len(bases), padded(size)), np.float32)
        floats[0, :, :size], floats[1, :, :size] = bases, biases - bases
        floats[2, :, :size] = biases - bases + step * rounded.centres
        idle_input = np.zeros(padded(size), rounded.weights.dtype)
        idle_input[:size] = -rounded.centres
        return Layer(
            rounded.weights, rounded.links, idle_input, floats[0], floats[1], floats[2], step, size
        )

    def sampled_machine(self) -> Machine:
        return self.machine.map(self.rounded.values).with_biases(self.machine.double().biases)

    def run(
        self,
        states: Tensor,
        generator: torch.Generator,
        sweeps: int = 1,
        betas: Sequence[float] = (1.0, 1.0),
        held: Tensor | None = None,
        average: bool = False,
    ) -> Swept:
        n_chains, n_visible, threads = len(states), self.visible_layer.size, use_torch_threads()
        given = [states.numpy(), np.zeros((n_chains, 0)) if held is None else held.numpy()]
        visible = _chains(self.visible_layer, *(array[:, :n_visible] for array in given))
        hidden = _chains(self.hidden_layer, *(array[:, n_visible:] for array in given))
        log2_weights = np.zeros(n_chains)
        means = aligned_zeros((n_chains if average else 0, padded(n_visible)), torch.float32)
        groups = min(n_chains, threads * math.ceil(n_chains / (threads * CHAINS_IN_GROUP)))
        run_chains(
            groups, self.visible_layer, self.hidden_layer, visible, hidden,
            np.asarray(betas, np.float32), sweeps, draw_seed(generator), log2_weights, means,
        )  # fmt: skip
        ends, layer = _units(self.visible_layer, visible), self.hidden_layer
        if not self.machine.is_restricted:
            ends = torch.cat([ends, _units(layer, hidden)], dim=1)
        at_centre = torch.from_numpy((layer.base + layer.offset)[:, : layer.size] / LOG2_E)
        inputs = torch.from_numpy(hidden.inputs)[:, : layer.size]
        n_sweeps = sweeps * (len(betas) - 1)
        return Swept(
            ends.float(),
            torch.from_numpy(log2_weights / LOG2_E),
            torch.from_numpy(means[:, :n_visible] / n_sweeps) if average else None,
            inputs.float().mul_(self.rounded.step).add_(at_centre),
        )


def _chains(layer: Layer, states: np.ndarray, held: np.ndarray) -> Chains:
    flags = np.zeros((2, len(states), len(layer.idle_input)), bool)
    flags[0, :, : states.shape[1]], flags[1, :, : held.shape[1]] = states, held
    flags[1, :, layer.size :] = True
    words = np.packbits(flags, axis=2, bitorder="little").view(np.uint32)
    inputs = torch.from_numpy(layer.idle_input).repeat(len(states), 1).numpy()
    return Chains(words[0], words[1], inputs)


def _units(layer: Layer, chains: Chains) -> Tensor:
    bits = chains.bits.view(np.uint8)
    return torch.from_numpy(np.unpackbits(bits, axis=1, count=layer.size, bitorder="little"))
