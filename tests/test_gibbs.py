import pytest
import torch
from oracles import fits, log_joint, log_unnormalised, posterior, random_machine, states

from gencomp.gibbs.cpu.sampler import CPUSampler
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.reference import TorchSampler

any_links = pytest.mark.parametrize("links", [0, 1, 2], ids=["restricted", "hidden", "both"])
reference_too = pytest.mark.parametrize(
    "sampler_of", [make_sampler, TorchSampler], ids=["kernel", "reference"], indirect=True
)


@pytest.fixture
def sampler_of(device, request):
    make = getattr(request, "param", make_sampler)

    def sampler_of(machine, base=None):
        base = base and Base(*(bias.to(device) for bias in base))
        return make(machine.map(lambda tensor: tensor.to(device)), base)

    return sampler_of


def coin_flips(n, width, generator):
    return (torch.rand(n, width, generator=generator) < 0.5).float()


def state_probabilities(machine):
    scores = log_unnormalised(machine) if machine.is_restricted else log_joint(machine).flatten()
    return scores.softmax(dim=0)


def test_free_energy_sums_out_the_hidden_units():
    machine = random_machine(5, 4)
    torch.testing.assert_close(-machine.double().free_energy(states(5)), log_unnormalised(machine))


@pytest.mark.parametrize("links", [1, 2])
def test_the_energy_is_exact_and_mean_field_is_a_close_bound(links):
    machine = random_machine(4, 6, scale=0.7, links=links).double()
    torch.testing.assert_close(-machine.state_energy(states(10)), log_joint(machine).flatten())
    gaps = log_unnormalised(machine) + machine.free_energy(states(4))
    assert 0 < gaps.min() < gaps.max() < 0.25


@any_links
@pytest.mark.parametrize("beta", [1.0, 0.4])
@reference_too
def test_chains_follow_the_tempered_distribution(sampler_of, links, beta, generator):
    machine, base = random_machine(5, 4, links=links), random_machine(5, 4, seed=1).biases
    tempered = machine.with_biases(base.towards(machine.biases, beta), beta)
    start = torch.zeros(40_000, machine.state_width)
    ends = sampler_of(machine, base).run(start, generator, 40, (beta, beta)).states
    assert fits(ends, state_probabilities(tempered))
    assert not fits(ends, state_probabilities(tempered) ** 1.1)


@any_links
def test_units_in_different_words_and_blocks_interact(sampler_of, links, generator):
    small = random_machine(5, 4, links=links)
    visible, hidden = torch.eye(131)[[0, 31, 32, 64, 130]], torch.eye(140)[[1, 33, 63, 139]]
    sides = [(visible, hidden), (visible,), (hidden,), (hidden, hidden), (visible, visible)]
    spread = [
        maps[0].T @ tensor @ maps[1] if tensor.ndim == 2 else tensor @ maps[0]
        for tensor, maps in zip(small, sides, strict=False)
    ]
    machine = Machine(*spread)
    ends = sampler_of(machine).run(torch.zeros(10_000, machine.state_width), generator, 30).states
    assert fits(ends[:, :131].cpu() @ visible.T, log_unnormalised(small).softmax(dim=0))


@any_links
@reference_too
def test_held_units_stay_and_the_rest_follow_the_conditional(sampler_of, links, generator):
    machine, row = (
        random_machine(6, 5, links=links),
        torch.tensor([1, torch.nan, 0, *[torch.nan] * 3]),
    )
    start, held = torch.zeros(60_000, machine.state_width), ~row.isnan().expand(60_000, -1)
    start[:, :6] = row.nan_to_num()
    _, expected = posterior(log_unnormalised(machine).softmax(dim=0), row)
    mixed = sampler_of(machine).run(start, generator, 40, held=held).states
    assert fits(mixed[:, :6], expected)
    means = sampler_of(machine).run(mixed, generator, 10, held=held, average=True).means
    assert (means.mean(dim=0).cpu() - expected @ states(6))[row.isnan()].abs().max() < 0.005


@any_links
@pytest.mark.parametrize("scale", [0.0, 0.1, 30.0])
def test_integer_inputs_neither_drift_nor_overflow(scale, links, generator):
    machine = random_machine(200, 150, scale, links=links)
    machine.weights[:, 0], machine.weights[:, 1] = 10 * scale, -10 * scale  # the widest spans
    sampler, start = CPUSampler(machine), coin_flips(11, machine.state_width, generator)
    start[0], start[1] = 0, 1
    for sweeps in (0, 300):
        ends, *_, field = sampler.run(start, generator, sweeps)
        expected = sampler.sampled_machine().hidden_field(ends[:, :200], machine.hidden_of(ends))
        torch.testing.assert_close(field.double(), expected, atol=0.01, rtol=1e-5)
    assert (sampler.sampled_machine().weights - machine.weights).abs().max() <= 1 / 256


@any_links
@pytest.mark.parametrize("sweeps", [1, 70])
@pytest.mark.parametrize("bases", [(), (5,)], ids=["one base", "a base a chain"])
def test_log_weights_equal_the_change_in_energy(sampler_of, links, sweeps, bases, generator):
    machine = random_machine(70, 1100, 0.3, links=links)
    base = Base(
        torch.randn(70, generator=generator), torch.randn(*bases, 1100, generator=generator)
    )
    sampler, start = sampler_of(machine, base), coin_flips(5, machine.state_width, generator)
    rounded = sampler.sampled_machine().map(torch.Tensor.cpu)
    first, last = (
        rounded.with_biases(
            Base(*map(torch.Tensor.double, base)).towards(rounded.biases, beta), beta
        )
        for beta in (0.125, 0.5)
    )
    for _ in range(3):  # a GPU records the second call and replays the third
        found = sampler.run(start, generator, sweeps, (0.125, 0, 1, 0.5), start < 2).log_weights
        expected = first.state_energy(start) - last.state_energy(start)
        torch.testing.assert_close(found.cpu(), expected, atol=2e-3, rtol=0)


@any_links
@pytest.mark.parametrize("scale", [0.1, 30.0], ids=["16 bits", "32 bits"])
def test_tables_give_the_same_chains_as_flips(scale, links, monkeypatch, generator):
    machine = random_machine(200, 150, scale, links=links)
    start = coin_flips(150, machine.state_width, generator)

    def run(chains_in_group):  # one chain never repays a table, and many hot ones do
        monkeypatch.setattr("gencomp.gibbs.cpu.sampler.CHAINS_IN_GROUP", chains_in_group)
        return CPUSampler(machine).run(start, generator.manual_seed(1), 3, (0, 0.01, 1))

    alone, together = run(1), run(150)
    torch.testing.assert_close(alone, together, atol=0, rtol=0)
    rounded, ends = CPUSampler(machine).sampled_machine(), together.states
    expected = rounded.hidden_field(ends[:, :200], machine.hidden_of(ends))
    torch.testing.assert_close(together.hidden_field.double(), expected, atol=0.01, rtol=1e-5)


def test_threads_do_not_change_the_chains():
    machine, threads = random_machine(40, 30, 0.3), torch.get_num_threads()

    def run(n_threads):
        torch.set_num_threads(n_threads)
        generator = torch.Generator().manual_seed(0)
        return CPUSampler(machine).run(torch.zeros(301, 40), generator, 5).states

    alone, together = run(1), run(2)
    torch.set_num_threads(threads)
    assert torch.equal(alone, together)


def test_diverged_weights_are_named():
    machine = random_machine(4, 3)
    machine.weights[1, 1] = torch.nan
    with pytest.raises(FloatingPointError, match="learning rate"):
        CPUSampler(machine)


def test_a_weighted_row_counts_as_its_copies(generator):
    machine, counts = random_machine(5, 4, links=2), torch.tensor([3, 0, 1, 2])
    rows, chains = coin_flips(10, 9, generator).split([4, 6])
    model, copies = Phase(chains, chains[:, 5:]), rows.repeat_interleave(counts, dim=0)
    weighted, repeated = (
        loss_gradient(machine, data, model, torch.linspace(0, 1, 9))
        for data in (Phase(rows, rows[:, 5:], counts), Phase(copies, copies[:, 5:]))
    )
    torch.testing.assert_close(list(weighted), list(repeated))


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
    gradient = loss_gradient(machine, *phases, torch.cat([mu, nu]) if centre else None)
    for found, expected in zip(gradient, (weights, a, b), strict=True):
        torch.testing.assert_close(found.double(), expected.grad, atol=1e-4, rtol=0)


def test_the_gradient_of_links_is_a_difference_of_centred_moments(generator):
    data, model, centres = *coin_flips(30, 9, generator).split([10, 20]), torch.linspace(0, 1, 9)
    moments = [(rows - centres).T @ (rows - centres) / len(rows) for rows in (data, model)]
    phases = [Phase(rows, rows[:, 5:]) for rows in (data, model)]
    found = loss_gradient(random_machine(5, 4, links=2), *phases, centres)
    expected = moments[1] - moments[0]
    torch.testing.assert_close(found.hidden_links, expected[5:, 5:], atol=1e-4, rtol=0)
    torch.testing.assert_close(found.visible_links, expected[:5, :5], atol=1e-4, rtol=0)
