"""Memory for the compiled passes."""

import math

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits import tasks
from gencomp.circuits.cpu.kernels import Answers, run_rows
from gencomp.circuits.cpu.tiles import TILE, Job, Workspace
from gencomp.circuits.layout import FAN_IN, FIRST, KIND, LAST, LEAVES, WIDTH, Layout
from gencomp.circuits.parameters import Table
from gencomp.circuits.tasks import Outputs, Task
from gencomp.common.draws import draw_seed
from gencomp.simd.jit import use_torch_threads

OVERREACH = 8  # the counting kernel reads and writes whole blocks of eight
WRITTEN_FIRST = ("values", "exponents", "factors")


class CPUBackend:
    def __init__(self, layout: Layout, columns: np.ndarray) -> None:
        regions, fan_ins = layout.regions.copy(), layout.leaves[:, FAN_IN]
        self.n_features, self.root_size = int(columns.max()) + 1, int(regions[-1, FAN_IN])
        n_units, most_inputs = int(regions[:, WIDTH].sum()), int(regions[:, FAN_IN].max())
        self.sizes = {
            "features": self.n_features,
            "values": n_units,
            "flows": n_units,
            "exponents": len(regions),
            "factors": len(regions),
            "inputs": most_inputs + OVERREACH,
            "input_exponents": int((regions[:, LAST] - regions[:, FIRST]).max()),
            "input_flows": most_inputs + OVERREACH,
            "means": self.n_features,
        }
        # The kernels' leaf regions list features, not variables.
        regions[regions[:, KIND] == LEAVES, FIRST] = fan_ins.cumsum() - fan_ins
        self.layout = layout._replace(regions=regions, variables=columns)

    def run(self, table: Table, rows: Tensor, task: Task) -> Outputs:
        n_rows = len(rows)
        threads = max(1, min(use_torch_threads(), math.ceil(n_rows / TILE)))
        n_counts = len(table.entries) if task.kind == tasks.COUNT else 0
        counts = (torch.empty if n_rows else torch.zeros)(threads, n_counts + OVERREACH)
        means = torch.empty(n_rows if task.kind > tasks.COUNT else 0, rows.shape[1])
        root_inputs = torch.empty(n_rows if task.root_posterior else 0, self.root_size)
        answers = Answers(np.empty(n_rows), counts.numpy(), means.numpy(), root_inputs.numpy())
        job = Job(
            table.entries.numpy(),
            table.leaf_log2s.numpy(),
            np.zeros(0, np.float32) if table.unit_log2s is None else table.unit_log2s.numpy(),
            (torch.empty(0, 0) if task.root_flows is None else task.root_flows)
            .contiguous()
            .numpy(),
            float(task.share),
            float(task.keep),
            task.kind,
            self.n_features // rows.shape[1],
            threads * TILE,
        )
        memory = {
            name: (torch.empty if name in WRITTEN_FIRST else torch.zeros)(
                threads, size, TILE
            ).numpy()
            for name, size in self.sizes.items()
        }
        seed = draw_seed(task.generator) if task.generator else 0
        run_rows(self.layout, job, Workspace(**memory), rows.contiguous().numpy(), seed, answers)
        for other in counts[1:]:
            counts[0] += other
        log_prob = torch.from_numpy(answers.log2_probabilities * math.log(2))
        return Outputs(log_prob, counts[0, :n_counts], means, root_inputs)
