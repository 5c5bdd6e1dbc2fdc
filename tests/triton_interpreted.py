"""The Triton kernels give the right answers in Triton's interpreter. It needs no GPU.

Run by `make kernels`, in a process of its own with TRITON_INTERPRET=1.
"""

import pytest
import torch
from backends import assert_agrees_with_torch, binary_case, built, mixed_case
from oracles import fits, log_unnormalised, posterior, random_machine, states

from gencomp.circuits import tasks
from gencomp.circuits.gpu.backend import GPUBackend
from gencomp.circuits.reference import ReferenceBackend
from gencomp.gibbs.gpu.sampler import GPUSampler
from gencomp.gibbs.machine import Base
from gencomp.gibbs.reference import TorchSampler

any_links = pytest.mark.parametrize("links", [0, 1, 2], ids=["restricted", "hidden", "both"])
pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in exp")


@pytest.fixture
def few_chains(monkeypatch):
    """With links each chain of a tile is a program, and the interpreter is slow."""
    monkeypatch.setattr("gencomp.gibbs.gpu.sampler.CHAIN_TILE", 2)


def test_the_passes_equal_torch_on_a_graph_that_is_no_tree():
    assert_agrees_with_torch(GPUBackend, *binary_case("shared regions", 70))


def test_the_passes_equal_torch_on_wide_regions_of_mixed_variables():
    assert_agrees_with_torch(GPUBackend, *mixed_case(20))


def test_draws_average_to_the_marginals(generator):
    network, rows = binary_case("shared regions", 2)
    table, rows = network.passes.table, network.features.for_passes(rows)
    expected = built(ReferenceBackend, network).run(table, rows, tasks.Task(tasks.MARGINALISE))
    task = tasks.Task(tasks.SAMPLE, generator)
    drawn = built(GPUBackend, network).run(table, rows.repeat(256, 1), task).means.view(256, 2, -1)
    assert ((drawn.mean(dim=0) - expected.means).abs() < 5 * drawn.std(dim=0) / 16 + 0.01).all()


@any_links
def test_a_sweep_without_noise_equals_torch(links, generator, few_chains):
    """Weights so large that each draw is all but certain, in more than one tile of each kind."""
    machine = random_machine(130, 40, 3000.0, links=links)
    sampler = GPUSampler(machine)
    start = (torch.rand(3, machine.state_width, generator=generator) < 0.5).float()
    held = torch.rand(3, 130, generator=generator) < 0.3
    found, expected = (
        own.run(start, generator, held=held).states
        for own in (sampler, TorchSampler(sampler.sampled_machine()))
    )
    assert torch.equal(found, expected) and not torch.equal(found, start)


@any_links
def test_log_weights_equal_torch(links, generator, few_chains):
    machine = random_machine(9, 40, 0.3, links=links)
    base = Base(torch.randn(9, generator=generator), torch.randn(3, 40, generator=generator))
    sampler = GPUSampler(machine, base)
    start = (torch.rand(3, machine.state_width, generator=generator) < 0.5).float()
    found, expected = (
        own.run(start, generator, betas=(0.125, 1, 0.5), held=start < 2).log_weights
        for own in (sampler, TorchSampler(sampler.sampled_machine(), base))
    )
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_a_sweep_keeps_the_conditional_distribution(generator):
    machine, row = random_machine(4, 3), torch.tensor([1, torch.nan, torch.nan, torch.nan])
    _, expected = posterior(log_unnormalised(machine).softmax(dim=0), row)
    start = states(4)[torch.multinomial(expected, 1024, True, generator=generator)].float()
    swept = GPUSampler(machine).run(
        start, generator, held=~row.isnan().expand(1024, -1), average=True
    )
    assert fits(swept.states, expected) and not torch.equal(swept.states, start)
    assert (swept.means.mean(dim=0) - expected @ states(4))[1:].abs().max() < 5 * 0.5 / 32
