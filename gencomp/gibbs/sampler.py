"""The sweep primitive behind training, annealing, completion and sampling."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gencomp.draws import draw_seed
from gencomp.gibbs.kernels import Chains, Layer, run_chains
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.reference import Swept, TorchSampler
from gencomp.gibbs.rounding import RoundedWeights, padded
from gencomp.simd.jit import aligned_zeros, use_torch_threads

LOG2_E = 1 / math.log(2)
CHAINS_IN_GROUP = 64  # they share each block of weights, and their own state still fits in L2


def make_sampler(machine: Machine, base: Base | None = None) -> TorchSampler:
    """The fastest sampler for the machine's device."""
    on_cpu = machine.weights.device.type == "cpu"
    return (CompiledSampler if on_cpu else TorchSampler)(machine, base)


class CompiledSampler(TorchSampler):
    """The same sweeps on the CPU, with the weights rounded to whole steps."""

    def __init__(self, machine: Machine, base: Base | None = None) -> None:
        super().__init__(machine, base)
        use_torch_threads()
        self.rounded = rounded = RoundedWeights(machine.weights)
        visible_excess = machine.visible_bias.double() - self.base.visible_bias
        hidden_excess = machine.hidden_bias.double() - self.base.hidden_bias
        self.visible_excess = visible_excess.numpy() * LOG2_E
        self.visible_layer = self._layer(
            rounded.into_visible, rounded.visible_centres, self.base.visible_bias, visible_excess
        )
        self.hidden_layer = self._layer(
            rounded.into_hidden, rounded.hidden_centres, self.base.hidden_bias, hidden_excess
        )

    def _layer(
        self, weights: np.ndarray, centres: np.ndarray, base: Tensor, excess: Tensor
    ) -> Layer:
        size, step = len(base), self.rounded.step
        floats = np.zeros((2, padded(size)), np.float32)
        floats[0, :size] = base.numpy() * LOG2_E
        floats[1, :size] = (excess.numpy() + step * centres.astype(np.float64)) * LOG2_E
        idle_input = np.zeros(padded(size), weights.dtype)
        idle_input[:size] = -centres.astype(np.int64)
        return Layer(weights, idle_input, floats[0], floats[1], step * LOG2_E, size)

    def sampled_machine(self) -> Machine:
        return self.machine.double()._replace(weights=self.rounded.values())

    def run(
        self,
        visible: Tensor,
        generator: torch.Generator,
        sweeps: int = 1,
        betas: Sequence[float] = (1.0, 1.0),
        held: Tensor | None = None,
        average: bool = False,
    ) -> Swept:
        n_chains, n_visible = visible.shape
        visible_chains = _chains(self.visible_layer, n_chains, visible, held)
        hidden_chains = _chains(self.hidden_layer, n_chains)
        log2_weights = np.zeros(n_chains)
        means = aligned_zeros((n_chains if average else 0, padded(n_visible)), torch.float32)
        threads = use_torch_threads()
        groups = min(n_chains, threads * math.ceil(n_chains / (threads * CHAINS_IN_GROUP)))
        run_chains(
            groups,
            self.visible_layer,
            self.hidden_layer,
            visible_chains,
            hidden_chains,
            self.visible_excess,
            np.asarray(betas, np.float32),
            sweeps,
            draw_seed(generator),
            log2_weights,
            means,
        )
        bits = visible_chains.bits.view(np.uint8)
        states = np.unpackbits(bits, axis=1, count=n_visible, bitorder="little")
        n_sweeps = sweeps * (len(betas) - 1)
        inputs = torch.from_numpy(hidden_chains.inputs)[:, : self.hidden_layer.size]
        at_centre = self.hidden_layer.base + self.hidden_layer.excess
        centre_field = torch.from_numpy(at_centre[: self.hidden_layer.size] / LOG2_E)
        return Swept(
            torch.from_numpy(states).float(),
            torch.from_numpy(log2_weights / LOG2_E),
            torch.from_numpy(means[:, :n_visible] / n_sweeps) if average else None,
            inputs.float().mul_(self.rounded.step).add_(centre_field),
        )


def _chains(
    layer: Layer, n_chains: int, states: Tensor | None = None, held: Tensor | None = None
) -> Chains:
    flags = np.zeros((2, n_chains, len(layer.base)), bool)
    flags[1, :, layer.size :] = True
    for flag, given in zip(flags, (states, held), strict=True):
        if given is not None:
            flag[:, : layer.size] = given.numpy()
    words = np.packbits(flags, axis=2, bitorder="little").view(np.uint32)
    inputs = torch.from_numpy(layer.idle_input).repeat(n_chains, 1).numpy()
    return Chains(words[0], words[1], inputs)
