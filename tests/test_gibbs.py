import pytest
import torch
from oracles import fits, log_unnormalised, posterior, random_machine, states

from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.reference import TorchSampler
from gencomp.gibbs.sampler import CompiledSampler

both_samplers = pytest.mark.parametrize("sampler", [TorchSampler, CompiledSampler])


def coin_flips(n, width, generator):
    return (torch.rand(n, width, generator=generator) < 0.5).float()


def test_free_energy_sums_out_the_hidden_units():
    machine = random_machine(5, 4)
    torch.testing.assert_close(-machine.double().free_energy(states(5)), log_unnormalised(machine))


@both_samplers
@pytest.mark.parametrize("beta", [1.0, 0.4])
def test_chains_follow_the_tempered_distribution(sampler, beta, generator):
    machine, other = random_machine(6, 5), random_machine(6, 5, seed=1)
    base = Base(other.visible_bias, other.hidden_bias)
    tempered = Machine(torch.zeros(6, 5), *base).towards(machine, beta)
    swept = sampler(machine, base).run(torch.zeros(40_000, 6), generator, 40, (beta, beta))
    assert fits(swept.visible, log_unnormalised(tempered).softmax(dim=0))
    assert not fits(swept.visible, (1.1 * log_unnormalised(tempered)).softmax(dim=0))


def test_units_in_different_words_and_blocks_interact(generator):
    small, visible, hidden = random_machine(5, 4), [0, 31, 32, 64, 130], [1, 33, 63, 69]
    machine = Machine(torch.zeros(131, 70), torch.zeros(131), torch.zeros(70))
    machine.weights[torch.tensor(visible)[:, None], hidden] = small.weights
    machine.visible_bias[visible], machine.hidden_bias[hidden] = small[1:]
    swept = CompiledSampler(machine).run(torch.zeros(20_000, 131), generator, 30)
    assert fits(swept.visible[:, visible], log_unnormalised(small).softmax(dim=0))


@both_samplers
def test_held_units_stay_and_the_rest_follow_the_conditional(sampler, generator):
    machine, row = random_machine(6, 5), torch.tensor([1, torch.nan, 0, *[torch.nan] * 3])
    start, held = row.nan_to_num().expand(20_000, -1), ~row.isnan().expand(20_000, -1)
    _, expected = posterior(log_unnormalised(machine).softmax(dim=0), row)
    mixed = sampler(machine).run(start, generator, 40, held=held).visible
    assert fits(mixed, expected)
    means = sampler(machine).run(mixed, generator, 10, held=held, average=True).means.mean(dim=0)
    assert (means - expected @ states(6))[row.isnan()].abs().max() < 0.005


@pytest.mark.parametrize("scale", [0.0, 0.1, 30.0])
def test_integer_inputs_neither_drift_nor_overflow(scale, generator):
    machine = random_machine(200, 150, scale)
    machine.weights[:, 0], machine.weights[:, 1] = 10 * scale, -10 * scale  # the widest spans
    sampler = CompiledSampler(machine)
    start = torch.cat([coin_flips(9, 200, generator), torch.ones(1, 200), torch.zeros(1, 200)])
    for sweeps in (0, 300):
        swept = sampler.run(start, generator, sweeps)
        expected = sampler.sampled_machine().hidden_field(swept.visible)
        torch.testing.assert_close(swept.hidden_field.double(), expected, atol=0.01, rtol=1e-5)
    assert (sampler.sampled_machine().weights - machine.weights).abs().max() <= 1 / 256


def test_compiled_log_weights_equal_the_reference(generator):
    machine, other = random_machine(70, 1100, 0.3), random_machine(70, 1100, seed=1)
    base, start = Base(*other[1:]), coin_flips(5, 70, generator)
    compiled = CompiledSampler(machine, base)
    reference = TorchSampler(compiled.sampled_machine(), Base(*other.double()[1:]))
    held = torch.ones(5, 70, dtype=torch.bool)
    found, expected = (
        sampler.run(start, generator, 1, (0, 0.25, 1, 0.5), held).log_weights
        for sampler in (compiled, reference)
    )
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_threads_do_not_change_the_chains():
    sampler, threads = CompiledSampler(random_machine(40, 30, 0.3)), torch.get_num_threads()

    def run(n_threads):
        torch.set_num_threads(n_threads)
        return sampler.run(torch.zeros(301, 40), torch.Generator().manual_seed(0), 5).visible

    assert torch.equal(run(1), run(threads))


def test_diverged_weights_are_named():
    machine = random_machine(4, 3)
    machine.weights[1, 1] = torch.nan
    with pytest.raises(FloatingPointError, match="learning rate"):
        CompiledSampler(machine)


@pytest.mark.parametrize("centre", [0.0, 0.3])
def test_gradient_equals_autograd_with_phases_of_different_sizes(centre, generator):
    machine = random_machine(7, 5)
    data, model = coin_flips(10, 7, generator), coin_flips(23, 7, generator)
    mu, nu = torch.full((7,), centre), torch.full((5,), centre / 2)
    weights = machine.weights.double().requires_grad_()
    a = (machine.visible_bias + machine.weights @ nu).double().requires_grad_()
    b = (machine.hidden_bias + mu @ machine.weights).double().requires_grad_()
    centred = Machine(weights, a - weights @ nu.double(), b - mu.double() @ weights)
    (centred.free_energy(data).mean() - centred.free_energy(model).mean()).backward()
    phases = [Phase(rows, machine.hidden_field(rows).sigmoid()) for rows in (data, model)]
    for found, expected in zip(loss_gradient(*phases, mu, nu), (weights, a, b), strict=True):
        torch.testing.assert_close(found.double(), expected.grad, atol=1e-4, rtol=0)
