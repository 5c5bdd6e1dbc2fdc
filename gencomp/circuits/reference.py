"""The passes in plain torch. They state the algorithm, and serve any device.

Upward, a leaf unit is linear in the features, and a sum unit is log Σ_i weight_i · product_i.
Downward, a unit's flow is the posterior probability that a row goes through it. Arrays are
(regions, units or inputs, rows), and values are log2-probabilities. In float64 the passes take
probabilities of 0. Scores are differentiable, and training never waits for the device.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits import tasks
from gencomp.circuits.layout import FAN_IN, KIND, LEAVES, TABLE_AT, UNITS_AT, WIDTH, Layout
from gencomp.circuits.parameters import Table
from gencomp.circuits.tasks import Outputs, Task
from gencomp.common.draws import uniform_like
from gencomp.common.settings import InputError

CELLS_AT_ONCE = 2**26


class Layer(NamedTuple):
    """Regions of one depth and shape, which are computed together."""

    is_leaf: bool
    units: Tensor  # (regions, width), among the values
    entries: Tensor  # (regions, width, fan-in), in the table
    inputs: Tensor  # (regions, fan-in) features of leaves, or (regions, fan-in, factors) values


class ReferenceBackend:
    @torch.inference_mode(False)  # its indices outlive a validation, and autograd keeps them
    def __init__(self, layout: Layout, columns: np.ndarray, device: torch.device) -> None:
        scopes = iter(np.split(columns, layout.leaves[:, FAN_IN].cumsum()))
        self.n_units, alike = int(layout.regions[:, WIDTH].sum()), defaultdict(list)
        for region, depth in zip(layout.regions, layout.depths(), strict=True):
            width, fan_in = region[[WIDTH, FAN_IN]]
            # One more value, log 1, stands for the factors that a product lacks.
            inputs = next(scopes) if region[KIND] == LEAVES else layout.factors(region)
            inputs = np.where(inputs < 0, self.n_units, inputs)
            entries = region[TABLE_AT] + np.arange(width * fan_in).reshape(width, fan_in)
            units = region[UNITS_AT] + np.arange(width)
            alike[depth, width, inputs.shape].append((units, entries, inputs))
        self.layers = [
            Layer(not key[0], *(torch.tensor(np.stack(own), device=device) for own in arrays))
            for key, arrays in ((key, zip(*alike[key], strict=True)) for key in sorted(alike))
        ]

    def run(self, table: Table, rows: Tensor, task: Task) -> Outputs:
        cells = 2 * self.n_units + sum(layer.inputs.numel() for layer in self.layers)
        if task.kind == tasks.MAXIMISE:
            cells += max(layer.entries.numel() for layer in self.layers)
        return tasks.in_parts(self._run, table, rows, task, max(1, CELLS_AT_ONCE // cells))

    def _run(self, table: Table, rows: Tensor, task: Task) -> Outputs:
        is_binary = rows.dtype == torch.uint8
        features = torch.stack([rows == 0, rows == 1], dim=2).flatten(1) if is_binary else rows
        features, nothing = features.T.to(table.entries).contiguous(), table.entries.new_empty(0)
        values, inputs = self._upward(table, features, task)
        log_prob = values[self.n_units - 1].double() * math.log(2)
        root_inputs = inputs[-1][0].T if task.root_posterior else nothing
        if task.kind == tasks.SCORE:
            return Outputs(log_prob, nothing, nothing, root_inputs)
        if task.kind != tasks.COUNT and log_prob.isinf().any():
            raise InputError("A row has probability 0, so nothing can be conditioned on it.")
        counts, means = self._downward(table, features, inputs, task)
        means = (means[1::2] if is_binary else means).T.float()
        return Outputs(log_prob, counts, means, root_inputs)

    def _upward(self, table: Table, features: Tensor, task: Task) -> tuple[Tensor, list[Tensor]]:
        """Every unit's value; and each layer's features, or its products with 1 as the largest."""
        values, inputs = features.new_zeros(self.n_units + 1, features.shape[1]), []
        for layer in self.layers:
            if layer.is_leaf:
                inputs.append(features[layer.inputs])
                values[layer.units] = _leaf_values(table, layer, inputs[-1])
                continue
            logs, weights = values[layer.inputs].sum(dim=2), table.entries[layer.entries]
            if task.generator and task.keep < 1 and layer is not self.layers[-1]:
                logs += tasks.DROPPED_LOG2 * (uniform_like(logs, task.generator) >= task.keep)
            top = logs.detach().amax(dim=1, keepdim=True).nan_to_num(neginf=0)
            inputs.append(products := (logs - top).exp2())
            if task.kind == tasks.MAXIMISE:
                sums = (weights[..., None] * products[:, None]).amax(dim=2)
            else:
                sums = weights @ products
            values[layer.units] = _floored(sums).log2() + top
        return values, inputs

    def _downward(
        self, table: Table, features: Tensor, inputs: list[Tensor], task: Task
    ) -> tuple[Tensor, Tensor]:
        """The counts, and the expected features (features, rows)."""
        counts, means = torch.zeros_like(table.entries), torch.zeros_like(features)
        flows = features.new_zeros(self.n_units + 1, features.shape[1])
        flows[self.n_units - 1].fill_(1)
        for layer, own in zip(reversed(self.layers), reversed(inputs), strict=True):
            flow, weights = flows[layer.units], table.entries[layer.entries]
            is_steered = task.root_flows is not None and layer is self.layers[-1]
            if not layer.is_leaf:
                flow = (flow / _floored(weights @ own)).where(flow != 0, 0)
            if task.kind == tasks.COUNT and not is_steered:
                counts[layer.entries] = flow @ own.mT
            if layer.is_leaf:
                if task.kind != tasks.COUNT:
                    means.index_add_(0, layer.inputs.flatten(), (weights.mT @ flow).flatten(0, 1))
                continue
            shares = weights.mT @ flow * own
            if task.root_flows is not None and is_steered:
                shares = task.root_flows.T + task.share * shares
            if task.kind in (tasks.SAMPLE, tasks.MAXIMISE):
                shares = _one_takes_all(shares, task.generator)
            for factor in layer.inputs.unbind(dim=2):
                flows.index_add_(0, factor.flatten(), shares.flatten(0, 1))
        return counts, means


def _leaf_values(table: Table, layer: Layer, features: Tensor) -> Tensor:
    log2s = table.leaf_log2s[layer.entries]
    never = log2s.isinf()
    values = log2s.masked_fill(never, 0) @ features
    if table.unit_log2s is not None:
        values = values + table.unit_log2s[layer.units, None]
    return values.masked_fill(never.to(features) @ features > 0, -math.inf)


def _floored(sums: Tensor) -> Tensor:
    """In float32 a sum of 0 is an underflow."""
    return sums if sums.dtype == torch.float64 else sums.clamp(min=tasks.LEAST_SUM)


def _one_takes_all(shares: Tensor, generator: torch.Generator | None) -> Tensor:
    """The largest share does; or a draw, as the largest of p / Exp(1) is one from p."""
    noise = -uniform_like(shares, generator).clamp_(min=1e-30).log_() if generator else 1
    chosen, is_reached = (shares / noise).argmax(dim=1, keepdim=True), shares.sum(1, True) > 0
    return torch.zeros_like(shares).scatter_(1, chosen, is_reached.to(shares))
