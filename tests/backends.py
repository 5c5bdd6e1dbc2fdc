"""Small cases on which any circuit backend must agree with the one in plain torch."""

import pandas as pd
import torch
from oracles import clustered_rows, hide
from test_circuits import GRAPHS, with_random_values

import gencomp
from gencomp.circuits import tasks
from gencomp.circuits.layout import FAN_IN
from gencomp.circuits.reference import ReferenceBackend
from gencomp.circuits.tasks import Task
from gencomp.common.seeds import stream
from gencomp.data.given import as_splits


def binary_case(graph, n_rows):
    model = gencomp.Circuit.from_regions(with_random_values(GRAPHS[graph]()))
    return model.distribution, model.encode(hide(clustered_rows(n_rows, 7).double(), 0.3))


def mixed_case(n_rows):
    """Binary, categorical and real variables, in regions wider than a GPU's tiles."""
    x = torch.rand(n_rows, 4, generator=stream("mixed")).double()
    x[:, :3] = (x[:, :3] * torch.tensor([2, 3, 5])).floor()
    frame = pd.DataFrame(hide(x, 0.2).numpy(), columns=list("abcd"))
    model = gencomp.RATSPN(depth=1, n_replicas=1, n_inputs=18)
    model.prepare(data := as_splits(frame, real=["d"], categorical=["b", "c"]), "quick")
    return model.distribution, data.train


def built(make, network, device="cpu"):
    columns = network.features.columns(network.layout.variables)
    return make(network.layout, columns, torch.device(device))


def tasks_of(network, n_rows):
    """Each task that has one right answer, with its table and the output that holds it."""
    table, fan_in = network.passes.table, network.layout.regions[-1, FAN_IN]
    flows = torch.rand(n_rows, fan_in, generator=stream("flows"))
    return [
        (table, Task(tasks.SCORE, root_posterior=True), "root_inputs"),
        (table, Task(tasks.COUNT), "counts"),
        (table, Task(tasks.COUNT, root_flows=flows, share=-0.7), "counts"),
        (table, Task(tasks.MARGINALISE), "means"),
        (network.parametrisation.at_peaks(table), Task(tasks.MAXIMISE), "means"),
    ]


def assert_agrees_with_torch(make, network, rows):
    backend, reference = built(make, network), built(ReferenceBackend, network)
    rows = network.features.for_passes(rows)
    for table, task, name in tasks_of(network, len(rows)):
        found, expected = (own.run(table, rows, task) for own in (backend, reference))
        torch.testing.assert_close(found.log_prob, expected.log_prob, atol=2e-5, rtol=1e-5)
        found, expected = getattr(found, name), getattr(expected, name)
        if name == "root_inputs":  # each row has a scale of its own
            found, expected = (own / own.sum(dim=1, keepdim=True) for own in (found, expected))
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
