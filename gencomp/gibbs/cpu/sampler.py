"""Sweeps on the CPU, with the weights rounded to whole steps."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from gencomp.common.draws import draw_seed
from gencomp.gibbs.cpu.kernels import run_chains
from gencomp.gibbs.cpu.layout import layout_of
from gencomp.gibbs.cpu.rounding import RoundedLayer, RoundedWeights, padded
from gencomp.gibbs.cpu.state import Ends, Layer, Sweeps
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler, Swept
from gencomp.simd.jit import serial, use_torch_threads

LOG2_E = 1 / math.log(2)
CHAINS_IN_GROUP = 160  # they share each block of weights and each table of sums


class CPUSampler(Sampler):
    def __init__(self, machine: Machine, base: Base | None = None) -> None:
        super().__init__(machine, base)
        use_torch_threads()
        self.layout = layout_of(machine.visible, machine.visible_links is not None)
        self.arranged = self.layout.arrange_machine(machine)
        self.rounded = RoundedWeights(self.arranged)
        biases = self.arranged.biases, self.layout.arrange_biases(self.base)
        self.layers = [
            _layer(layer, self.rounded.step * LOG2_E, _rows(bias), _rows(base_bias))
            for layer, bias, base_bias in zip(self.rounded.layers, *biases, strict=True)
        ]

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
        n, (n_visible, n_hidden) = len(states), self.arranged.weights.shape
        layout = self.layout
        job = Sweeps(
            np.ascontiguousarray(layout.arrange(states).numpy(), np.float32),
            np.zeros((n, 0), bool) if held is None else layout.arrange(held).contiguous().numpy(),
            np.asarray(betas, np.float32),
            sweeps,
            draw_seed(generator),
        )
        ends = Ends(
            np.empty((n, self.arranged.state_width), np.float32),
            np.zeros(n),
            np.zeros((n if average else 0, padded(n_visible)), np.float32),
            np.empty((n, padded(n_hidden)), np.float32),
        )
        threads = use_torch_threads()
        groups = min(n, threads * math.ceil(n / (threads * CHAINS_IN_GROUP)))
        visible, hidden = self.layers
        run_chains(groups, visible, hidden, layout.tiles, job, ends)
        n_sweeps, sums = sweeps * (len(betas) - 1), torch.from_numpy(ends.means[:, :n_visible])
        return Swept(
            layout.restore(torch.from_numpy(ends.states)),
            torch.from_numpy(ends.log_weights),
            layout.restore(sums) / n_sweeps if average else None,
            torch.from_numpy(np.ascontiguousarray(ends.hidden_field[:, :n_hidden])),
        )


def _rows(biases: Tensor) -> np.ndarray:
    return np.array(biases.numpy(), np.float64, order="C", ndmin=2)


@serial
def _layer(rounded: RoundedLayer, step: float, biases: np.ndarray, bases: np.ndarray) -> Layer:
    size, width = len(rounded.centres), rounded.weights.shape[0] * rounded.weights.shape[2]
    floats = np.zeros((3, len(bases), width), np.float32)
    base, excess, offset = floats[0], floats[1], floats[2]
    idle_input = np.zeros(width, rounded.weights.dtype)
    for row in range(len(bases)):
        for unit in range(size):
            above = (biases[min(row, len(biases) - 1), unit] - bases[row, unit]) * LOG2_E
            base[row, unit], excess[row, unit] = bases[row, unit] * LOG2_E, above
            offset[row, unit] = above + step * rounded.centres[unit]
            idle_input[unit] = -rounded.centres[unit]
    return Layer(rounded.weights, rounded.links, idle_input, base, excess, offset, step, size)
