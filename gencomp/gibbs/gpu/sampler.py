"""Sweeps on a GPU, with the weights rounded to 16 bits. Nothing here waits for the device."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from gencomp.common.draws import generator_on
from gencomp.common.replay import Replay
from gencomp.gibbs.gpu.kernels import SOURCE_TILE, draw_layer, store_inputs
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.sampler import Sampler, Swept

LARGEST_WEIGHT = 127 * 256  # in steps
NEVER_ON = -100.0  # the bias of padding
SWEEPS_A_GRAPH = 100
CHAIN_TILE, UNIT_TILE = 64, 32


class Layer(NamedTuple):
    limbs: Tensor  # (units, 2, sources): the other layer's; with links, the whole state
    links: Tensor | None  # (units, units)
    biases: Tensor  # (1 or chains, 2, units): the base's, and the machine's excess over it


class GPUSampler(Sampler):
    def __init__(self, machine: Machine, base: Base | None = None) -> None:
        super().__init__(machine, base)
        couplings = (machine.weights, machine.hidden_links, machine.visible_links)
        sizes = [torch.linalg.vector_norm(own, torch.inf) for own in couplings if own is not None]
        self.step = torch.stack(sizes).amax().float().clamp(min=1e-6) / LARGEST_WEIGHT
        self.sizes = n_visible, n_hidden = machine.weights.shape
        weights = _padded(self._in_steps(machine.weights))
        self.first_hidden, self.width = len(weights), sum(weights.shape)
        self.layers = []
        for hidden, links in enumerate((machine.visible_links, machine.hidden_links)):
            sources = weights.T if hidden else weights
            if links is not None:
                links = _padded(self._in_steps(links))
                sources = torch.cat([sources, links] if hidden else [links, sources], dim=1)
                links = links * self.step
            high = (sources + 128) >> 8
            limbs = torch.stack([high, sources - 256 * high], dim=1).to(torch.int8).contiguous()
            own, room = self.base[hidden], (0, len(sources) - (n_visible, n_hidden)[hidden])
            pair = [pad(own, room, value=NEVER_ON), pad(machine.biases[hidden] - own, room)]
            biases = torch.stack(pair, dim=-2).view(-1, 2, len(sources)).float()
            self.layers.append(Layer(limbs, links, biases))

    def _in_steps(self, weights: Tensor) -> Tensor:
        return (weights.float() / self.step).round_().to(torch.int16)

    def sampled_machine(self) -> Machine:
        rounded = self.machine.map(lambda own: self._in_steps(own) * self.step.double())
        return rounded.with_biases(self.machine.double().biases)

    def _laid_out(self, units: Tensor) -> Tensor:
        n_chains, n_visible = len(units), self.sizes[0]
        laid = self.step.new_zeros(n_chains + -n_chains % CHAIN_TILE, self.width, dtype=torch.int8)
        for first, part in ((0, units[:, :n_visible]), (self.first_hidden, units[:, n_visible:])):
            laid[:n_chains, first : first + part.shape[1]] = part
        return laid

    def run(
        self,
        states: Tensor,
        generator: torch.Generator,
        sweeps: int = 1,
        betas: Sequence[float] = (1.0, 1.0),
        held: Tensor | None = None,
        average: bool = False,
    ) -> Swept:
        machine, n_chains, n_sweeps = self.machine, len(states), sweeps * (len(betas) - 1)
        states = states.to(machine.weights)
        log_weights, means = states.new_zeros(n_chains, dtype=torch.float64), None
        if n_sweeps and n_chains:
            schedule = states.new_full((n_sweeps + 2,), betas[0])  # padded at both ends
            if len(set(betas)) > 1:
                schedule[1:-1] = states.new_tensor(betas[1:]).repeat_interleave(sweeps)
                schedule[-1] = betas[-1]
                log_weights += (schedule[1] - schedule[0]) * self._visible_rate(states)
            laid, gains, means = self._sweep(states, generator, schedule, held, average)
            log_weights += gains.sum(dim=0)[:n_chains]
            parts = (laid[:n_chains, : self.sizes[0]], laid[:n_chains, self.first_hidden :])
            states = torch.cat(parts, dim=1)[:, : machine.state_width].float()
            means = None if means is None else means[:n_chains, : self.sizes[0]] / n_sweeps
        field = machine.hidden_field(machine.visible_of(states), machine.hidden_of(states))
        return Swept(states, log_weights, means, field)

    def _visible_rate(self, states: Tensor) -> Tensor:
        """The visible layer's part of the first step's weight, for each unit of β."""
        machine = self.sampled_machine()
        visible, hidden = machine.visible_of(states), machine.hidden_of(states)
        rate = machine.visible_bias - self.base.visible_bias
        if hidden is not None:
            inputs = machine.transposed().hidden_field(hidden, visible) - machine.visible_bias
            rate = rate + inputs / 2
        return (visible * rate).sum(dim=1)

    def _sweep(
        self,
        states: Tensor,
        generator: torch.Generator,
        schedule: Tensor,
        held: Tensor | None,
        average: bool,
    ) -> list[Any]:
        """The padded states, gains and means."""
        laid, device = self._laid_out(states), states.device
        gains = laid.new_zeros(self.width // UNIT_TILE, len(laid), dtype=torch.float64)
        means = torch.zeros_like(laid, dtype=torch.float32) if average else None
        work: list[Any] = [
            laid,
            gains,
            means,
            None if held is None else self._laid_out(held),
            self.step,
        ]
        for limbs, links, biases in self.layers:
            spare_chains = len(laid) - len(biases) if len(biases) > 1 else 0
            work += [limbs, links, pad(biases, (0, 0, 0, 0, 0, spare_chains))]
        firsts = range(0, len(schedule) - 2, SWEEPS_A_GRAPH)
        seeds = torch.randint(
            2**62, (len(firsts),), generator=generator_on(device, generator), device=device
        )
        for first, seed in zip(firsts, seeds, strict=True):
            betas = schedule[first : first + SWEEPS_A_GRAPH + 2]
            launch = _replayed if len(betas) > 10 and laid.numel() < 2**23 else _launch
            work = launch(betas, seed, *work)
        return work[:3]


def _padded(matrix: Tensor) -> Tensor:
    n_rows, n_columns = matrix.shape
    return pad(matrix, (0, -n_columns % SOURCE_TILE.value, 0, -n_rows % SOURCE_TILE.value))


def _launch(betas: Tensor, seed: Tensor, *work: Any) -> list[Any]:
    """Sweep at each of `betas[1:-1]`, in place."""
    states, gains, means, held, step = work[:5]
    layers, (n_chains, width) = (Layer(*work[5:8]), Layer(*work[8:])), states.shape
    joint, first_hidden = any(own.links is not None for own in layers), len(layers[0].limbs)
    stored = states.new_empty(states.numel() if joint else 1, dtype=torch.float32)
    for sweep in range(len(betas) - 2):
        for hidden in (1, 0):
            limbs, links, biases = layers[hidden]
            n_units, _, n_sources = limbs.shape
            sources = (width, 0 if hidden or links is not None else first_hidden, n_sources)
            grid, tile = (n_chains // CHAIN_TILE, n_units // UNIT_TILE), (CHAIN_TILE, UNIT_TILE)
            if links is not None:
                store_inputs[grid](
                    states, limbs, step, stored, *sources, n_units, *tile, num_stages=4
                )
                grid, tile = (n_chains, 1), (1, triton.next_power_of_2(n_units))
            draw_layer[grid](
                states, limbs, links, step, stored, biases, held, None if hidden else means, gains,
                betas, seed, sweep, *sources, first_hidden * hidden, n_units, len(biases) > 1,
                hidden, int(joint), *tile, num_stages=4,
            )  # fmt: skip
    return list(work)


_replayed = Replay(_launch)
