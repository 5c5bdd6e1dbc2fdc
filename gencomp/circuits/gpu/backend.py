"""The passes on a GPU, level by level. Nothing here waits for the device."""

import math

import numpy as np
import torch
import triton
from torch import Tensor
from torch.nn.functional import pad

from gencomp.circuits import tasks
from gencomp.circuits.gpu import kernels
from gencomp.circuits.gpu.wiring import Level, Wiring
from gencomp.circuits.layout import FAN_IN, TABLE_AT, Layout
from gencomp.circuits.parameters import Table
from gencomp.circuits.tasks import Outputs, Task
from gencomp.common.draws import uniform_like

ROWS = kernels.ROWS.value
CELLS_AT_ONCE = 2**27


class GPUBackend:
    def __init__(self, layout: Layout, columns: np.ndarray, device: torch.device) -> None:
        self.wiring, self.n_regions = Wiring(layout, columns, device), len(layout.regions)
        at, size = layout.regions[-1, [TABLE_AT, FAN_IN]]
        self.root_weights = slice(at, at + size)

    def run(self, table: Table, rows: Tensor, task: Task) -> Outputs:
        cells = self.wiring.n_inputs + 2 * self.wiring.n_values + len(table.entries) // ROWS
        size = ROWS * max(1, CELLS_AT_ONCE // (cells * ROWS))
        return tasks.in_parts(lambda *part: _Pass(self, *part).outputs(), table, rows, task, size)


class _Pass:
    def __init__(self, backend: GPUBackend, table: Table, rows: Tensor, task: Task) -> None:
        self.wiring, self.table, self.task, self.n_rows = backend.wiring, table, task, len(rows)
        self.root_weights = table.entries[backend.root_weights]
        self.tiles, self.is_binary = max(1, triton.cdiv(len(rows), ROWS)), rows.dtype == torch.uint8
        self.values, self.inputs, self.tops = (
            table.entries.new_empty(size, self.tiles * ROWS)
            for size in (self.wiring.n_values, self.wiring.n_inputs, backend.n_regions)
        )
        columns = pad(rows, (0, 0, 0, self.tiles * ROWS - len(rows))).T
        if self.is_binary:
            columns = columns[:, None] == torch.arange(2, device=rows.device)[:, None]
        self.values[: self.wiring.n_features].view(columns.shape).copy_(columns)

    def _gather(self, source: Tensor, target: Tensor, edges: tuple[Tensor, ...], at: range) -> None:
        grid = (triton.cdiv(len(at), kernels.UNITS.value), self.tiles)
        kernels.gather_sums[grid](source, target, *edges, at.start, at.stop)

    def _inputs_of(self, level: Level) -> Tensor:
        return self.inputs[level.inputs.start : level.inputs.stop]

    def _upward(self) -> None:
        task, table, levels = self.task, self.table, self.wiring.levels
        for level in levels:
            leaf = level is levels[0]
            self._gather(self.values, self.inputs, self.wiring.factors, level.inputs)
            if task.generator and task.keep < 1 and not leaf and level is not levels[-1]:
                inputs = self._inputs_of(level)
                inputs.add_(
                    uniform_like(inputs, task.generator) >= task.keep, alpha=tasks.DROPPED_LOG2
                )
            kernels.mix[len(level.unit_tiles), self.tiles](
                level.unit_tiles, table.leaf_log2s if leaf else table.entries, self.inputs,
                self.values, self.tops, leaf, task.kind == tasks.MAXIMISE and not leaf,
            )  # fmt: skip
            if leaf and table.unit_log2s is not None:
                peaks = table.unit_log2s[self.wiring.leaf_units, None]
                self.values[level.units.start : level.units.stop] += peaks

    def _root_inputs(self) -> Tensor:
        logs = self._inputs_of(self.wiring.levels[-1])[:, : self.n_rows]
        return (logs - self.tops[-1, : self.n_rows]).exp2().T

    def _downward(self, counts: Tensor | None) -> Tensor:
        task, levels, flows = self.task, self.wiring.levels, torch.zeros_like(self.values)
        flows[-1, : self.n_rows] = 1
        for level in reversed(levels):
            leaf, inputs = level is levels[0], self._inputs_of(level)
            if level is not levels[-1]:
                self._gather(self.inputs, flows, self.wiring.consumers, level.units)
            elif task.root_flows is not None:
                joint = self._root_inputs() * self.root_weights
                steered = task.root_flows + task.share * joint / joint.sum(dim=1, keepdim=True)
                inputs.zero_()[:, : self.n_rows] = steered.T
                continue
            kernels.share[len(level.input_tiles), self.tiles](
                level.input_tiles, self.table.entries, self.inputs, self.values, self.tops, flows,
                counts, len(self.table.entries), leaf,
            )  # fmt: skip
            if task.kind in (tasks.SAMPLE, tasks.MAXIMISE) and not leaf:
                if task.generator:  # the largest of p / Exp(1) is a draw from p
                    inputs /= -uniform_like(inputs, task.generator).clamp_(min=1e-30).log_()
                kernels.keep_largest[len(level.regions), self.tiles](level.regions, self.inputs)
        return flows

    def outputs(self) -> Outputs:
        self._upward()
        kind, n_features = self.task.kind, self.wiring.n_features
        counts = means = root_inputs = self.values.new_empty(0)
        if self.task.root_posterior:
            root_inputs = self._root_inputs()
        if kind == tasks.COUNT:
            counts = self.values.new_zeros(self.tiles, len(self.table.entries))
            self._downward(counts)
            counts = counts.sum(dim=0) if self.tiles > 1 else counts[0]
        elif kind != tasks.SCORE:
            flows = self._downward(None)
            self._gather(self.inputs, flows, self.wiring.consumers, range(n_features))
            means = flows[self.is_binary : n_features : 1 + self.is_binary, : self.n_rows].T
        log_prob = self.values[-1, : self.n_rows].double() * math.log(2)
        return Outputs(log_prob, counts, means, root_inputs)
