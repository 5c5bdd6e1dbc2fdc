"""The passes in plain torch, on logarithms. They are slow, but differentiable, and take zeros."""

import math

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits import tasks
from gencomp.circuits.layout import (
    FAN_IN,
    FIRST,
    KIND,
    LAST,
    LEAVES,
    OUTER,
    UNITS_AT,
    WIDTH,
    Layout,
)
from gencomp.circuits.parameters import Table
from gencomp.circuits.tasks import Outputs, Task
from gencomp.common.draws import choose
from gencomp.common.settings import InputError


class ReferenceBackend:
    """Scores, marginals, samples and max-product, in the table's own precision."""

    def __init__(self, layout: Layout, columns: np.ndarray) -> None:
        self.layout = layout
        leaves = np.flatnonzero(layout.regions[:, KIND] == LEAVES).tolist()
        features = torch.from_numpy(columns).split(layout.leaves[:, FAN_IN].tolist())
        self.features = dict(zip(leaves, features, strict=True))  # of each leaf region

    def run(self, table: Table, rows: Tensor, task: Task) -> Outputs:
        is_binary = rows.dtype == torch.uint8
        features = torch.stack([rows == 0, rows == 1], dim=2).flatten(1) if is_binary else rows
        features, nothing = features.to(table.entries), table.entries.new_empty(0)
        values, products = self._upward(table, features, task.kind == tasks.MAXIMISE)
        log_prob = values[-1][:, 0].double()
        if task.kind == tasks.SCORE:
            return Outputs(log_prob, nothing, nothing, nothing)
        if log_prob.isinf().any():
            raise InputError("A row has probability 0, so nothing can be conditioned on it.")
        means = self._downward(table, torch.zeros_like(features), products, task).float()
        return Outputs(log_prob, nothing, means[:, 1::2] if is_binary else means, nothing)

    def _matrices(self, entries: Tensor) -> dict[int, Tensor]:
        """(width, fan-in) of each region that `entries` reaches."""
        regions = self.layout.regions
        stored = [
            n
            for n in np.argsort(self.layout.table_starts)
            if self.layout.table_starts[n] < len(entries)
        ]
        parts = entries.split((regions[stored, WIDTH] * regions[stored, FAN_IN]).tolist())
        return {n: part.view(regions[n, WIDTH], -1) for n, part in zip(stored, parts, strict=True)}

    def _partitions(self, region: np.ndarray) -> list[list[int]]:
        partitions = self.layout.partitions[region[FIRST] : region[LAST]]
        return [self.layout.children[first:last].tolist() for first, last, _ in partitions]

    def _upward(
        self, table: Table, features: Tensor, maximise: bool
    ) -> tuple[list[Tensor], dict[int, Tensor]]:
        """Each region's log-probabilities, and its products on a scale where the largest is 1."""
        weights, leaves = self._matrices(table.entries), self._matrices(table.leaf_log2s)
        values: list[Tensor] = []
        products = {}
        for number, region in enumerate(self.layout.regions):
            if region[KIND] == LEAVES:
                inputs, log2s = features[:, self.features[number]], leaves[number]
                never = log2s.isinf()
                log2_values = inputs @ log2s.masked_fill(never, 0).T
                if table.unit_log2s is not None:
                    log2_values += table.unit_log2s[region[UNITS_AT] :][: region[WIDTH]]
                ruled_out = inputs @ never.to(inputs).T > 0
                values.append(log2_values.masked_fill(ruled_out, -math.inf) * math.log(2))
                continue
            logs = torch.cat(
                [
                    (values[parts[0]][:, :, None] + values[parts[1]][:, None]).flatten(1)
                    if region[KIND] == OUTER
                    else torch.stack([values[part] for part in parts]).sum(dim=0)
                    for parts in self._partitions(region)
                ],
                dim=1,
            )
            top = logs.detach().amax(dim=1, keepdim=True).nan_to_num(neginf=0)
            products[number] = scaled = (logs - top).exp()
            own = weights[number]
            sums = (scaled[:, None] * own).amax(dim=2) if maximise else scaled @ own.T
            values.append(sums.log() + top)
        return values, products

    def _downward(
        self, table: Table, means: Tensor, products: dict[int, Tensor], task: Task
    ) -> Tensor:
        """A unit's flow is the posterior probability that a row goes through it."""
        regions, matrices = self.layout.regions, self._matrices(table.entries)
        flows = [means.new_zeros(len(means), width) for width in regions[:, WIDTH]]
        flows[-1] += 1
        for number, region in reversed(list(enumerate(regions))):
            flow, matrix = flows[number], matrices[number]
            if region[KIND] == LEAVES:
                means[:, self.features[number]] += flow @ matrix
                continue
            sums = products[number] @ matrix.T
            shares = (flow / sums).where(flow > 0, 0) @ matrix * products[number]
            if task.kind != tasks.MARGINALISE:  # one product takes it all
                chosen = choose(shares, task.generator) if task.generator else shares.argmax(dim=1)
                reached = flow.sum(dim=1, keepdim=True)
                shares = torch.zeros_like(shares).scatter_(1, chosen[:, None], reached)
            counts = self.layout.partitions[region[FIRST] : region[LAST], 2].tolist()
            for parts, share in zip(self._partitions(region), shares.split(counts, 1), strict=True):
                if region[KIND] == OUTER:
                    pairs = share.unflatten(1, (regions[parts[0], WIDTH], -1))
                    flows[parts[0]] += pairs.sum(dim=2)
                    flows[parts[1]] += pairs.sum(dim=1)
                else:
                    for part in parts:
                        flows[part] += share
        return means
