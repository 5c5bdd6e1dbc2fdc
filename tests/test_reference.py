"""The plain-torch passes and sweep, which serve a GPU that Triton does not."""

import pytest
import torch
from backends import assert_agrees_with_torch, binary_case, built, mixed_case, tasks_of
from oracles import clustered_rows, random_machine
from test_circuits import GRAPHS

import gencomp
from gencomp.circuits import reference, tasks
from gencomp.circuits.passes import make_backend
from gencomp.circuits.reference import ReferenceBackend
from gencomp.circuits.tasks import Task
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.reference import TorchSampler


@pytest.mark.parametrize("graph", [*GRAPHS, "mixed"])
def test_the_passes_equal_the_kernels(graph, monkeypatch):
    monkeypatch.setattr(reference, "CELLS_AT_ONCE", 10_000)  # several parts
    case = mixed_case(70) if graph == "mixed" else binary_case(graph, 70)
    assert_agrees_with_torch(make_backend, *case)


def test_dropout_equals_that_of_the_kernels_on_average(generator):
    network, rows = binary_case("rat", 1)
    rows, table = network.features.for_passes(rows).expand(2000, -1), network.passes.table
    counts = []
    for make in (make_backend, ReferenceBackend):
        backend, task = built(make, network), Task(tasks.COUNT, generator, keep=0.6)
        runs = [backend.run(table, part, task).counts for part in rows.split(50)]
        counts.append(torch.stack(runs)[:, : len(table.leaf_log2s)])
    error = (sum(own.var(dim=0) for own in counts) / 40).sqrt() + 1e-3
    assert ((counts[0] - counts[1]).mean(dim=0).abs() < 6 * error).all()
    undropped = backend.run(table, rows[:50], Task(tasks.COUNT)).counts[: len(error)]
    assert ((counts[1].mean(dim=0) - undropped).abs() > 6 * error).any()


@pytest.mark.parametrize("links", [0, 1, 2], ids=["restricted", "hidden", "both"])
def test_a_sweep_and_its_log_weights_equal_the_kernels(links, generator):
    """The weights are so large that each draw is all but certain."""
    machine, base = random_machine(70, 40, 3000.0, links=links), random_machine(70, 40, seed=1)
    start = (torch.rand(5, machine.state_width, generator=generator) < 0.5).float()
    held, kernels = start[:, :70].flip(0) > 0, make_sampler(machine, base.biases)
    found, expected = (
        sampler.run(start, generator, betas=(0.5, 0.75, 1), held=held)
        for sampler in (TorchSampler(kernels.sampled_machine(), base.biases), kernels)
    )
    assert torch.equal(found.states, expected.states) and not torch.equal(found.states, start)
    torch.testing.assert_close(found.log_weights, expected.log_weights, atol=0, rtol=1e-5)


def test_training_passes_stay_on_their_device_and_never_wait_for_it():
    """A meta tensor has no values to read, as a CUDA graph has none while it is recorded."""
    network, rows = binary_case("rat", 5)
    backend, rows = built(ReferenceBackend, network, "meta"), network.features.for_passes(rows)
    for table, task, _ in tasks_of(network, 5)[:3]:
        table = type(table)(*(own.to("meta") for own in table[:2]))
        flows = None if task.root_flows is None else task.root_flows.to("meta")
        assert backend.run(table, rows.to("meta"), task._replace(root_flows=flows)).log_prob.is_meta


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (gencomp.DeepSPN(epochs=5), 1e-3),
        (gencomp.SPN(epochs=5, optimizer="adam"), 1e-3),
        (gencomp.RBM(n_hidden=4, epochs=30), 0.15),
    ],
    ids=["em", "adam", "machine"],
)
def test_a_fit_in_plain_torch_ends_where_the_kernels_do(model, tolerance, monkeypatch):
    def score():
        fitted = gencomp.fit(model.unfitted(), rows, recipe="quick", accelerator="cpu")
        return fitted.likelihood(rows).mean

    rows = clustered_rows(200, 8)
    expected = score()
    monkeypatch.setattr("gencomp.families.circuit.distribution.make_backend", ReferenceBackend)
    monkeypatch.setattr("gencomp.gibbs.cpu.sampler.CPUSampler", TorchSampler)
    assert score() == pytest.approx(expected, abs=tolerance)
