"""Exact queries on a circuit."""

from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits import tasks
from gencomp.circuits.features import Features
from gencomp.circuits.layout import FAN_IN, TABLE_AT, Layout
from gencomp.circuits.parameters import Parametrisation, Table
from gencomp.circuits.reference import ReferenceBackend
from gencomp.circuits.tasks import Outputs, Task
from gencomp.common.devices import runs_triton
from gencomp.rows.batch import Batch


class Backend(Protocol):
    def run(self, table: Table, rows: Tensor, task: Task) -> Outputs:
        """`rows` are float features; or for binary variables, bytes that are 0, 1 or neither."""


def make_backend(layout: Layout, columns: np.ndarray, device: torch.device) -> Backend:
    """`columns` are the features of the leaf regions, one region after another."""
    if device.type == "cpu":
        from gencomp.circuits.cpu.backend import CPUBackend

        return CPUBackend(layout, columns)
    if runs_triton(device):
        from gencomp.circuits.gpu.backend import GPUBackend

        return GPUBackend(layout, columns, device)
    return ReferenceBackend(layout, columns, device)


class Passes:
    """A circuit with its parameter table fixed."""

    def __init__(
        self, backend: Backend, features: Features, parametrisation: Parametrisation, table: Table
    ) -> None:
        self.backend, self.features = backend, features
        self.parametrisation, self.table = parametrisation, table

    def _run(self, rows: Batch, task: Task, table: Table | None = None) -> Outputs:
        return self.backend.run(table or self.table, self.features.for_passes(rows), task)

    def log_prob(self, rows: Batch) -> Tensor:
        return self._run(rows, Task(tasks.SCORE)).log_prob + self.features.log_factor(rows)

    def root_posterior(self, rows: Batch) -> Tensor:
        """(rows, inputs of the root): the probability that a row goes through each."""
        at, size = self.parametrisation.layout.regions[-1, [TABLE_AT, FAN_IN]]
        inputs = self._run(rows, Task(tasks.SCORE, root_posterior=True)).root_inputs
        joint = inputs * self.table.entries[at : at + size]
        return joint / joint.sum(dim=1, keepdim=True)

    def expected_counts(self, rows: Batch, task: Task) -> tuple[Tensor, Tensor]:
        """How much the rows are expected to use each table entry; and log p."""
        log_prob, counts, *_ = self._run(rows, task)
        first_weight = len(self.table.leaf_log2s)
        counts[first_weight:] *= self.table.entries[first_weight:]
        return counts, log_prob + self.features.log_factor(rows)

    def posterior_means(self, rows: Batch) -> Tensor:
        """Leaf means weighted by their posterior: for a missing variable, its exact marginal."""
        return self.features.summarise(self._run(rows, Task(tasks.MARGINALISE)).means)

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        """Values from the leaves at the end of one exact posterior draw of every sum's choice."""
        return self.features.pick(self._run(rows, Task(tasks.SAMPLE, generator)).means, generator)

    def best(self, rows: Batch) -> Tensor:
        """The modes of the leaves that max-product backtracks to."""
        table = self.parametrisation.at_peaks(self.table)
        return self.features.pick(self._run(rows, Task(tasks.MAXIMISE), table).means)
