import itertools
import math

import numpy as np
import pytest
import torch
from oracles import SIGNIFICANCE, random_machine, states
from scipy import stats

from gencomp.gibbs.cpu.sampler import CPUSampler
from gencomp.gibbs.devices import make_sampler
from gencomp.gibbs.gradients import Phase, loss_gradient
from gencomp.gibbs.machine import Base, Machine
from gencomp.gibbs.reference import TorchSampler
from gencomp.gibbs.units import units_of
from gencomp.partition import enumeration, estimate
from gencomp.partition.balancing import rebalanced
from gencomp.partition.conditioning import Conditioned, Effort
from gencomp.partition.enumeration import enumeration_cost, exact_log_partition
from gencomp.partition.estimate import estimate_log_partition, rough_log_partition
from gencomp.partition.listing import Listing
from gencomp.partition.options import PartitionOptions
from gencomp.partition.route import balanced_route, drawn_from, rate_base
from gencomp.partition.sampling import annealed_samples
from gencomp.rows.batch import Batch

SIZES = (3, 2, 5, 3, 2)
WIDE = (5,) * 37 + (2,) * 35 + (3, 40, 3, 3, 1000, 40, 70)  # full, partial and single tiles

any_links = pytest.mark.parametrize("links", [0, 1, 2], ids=["restricted", "hidden", "both"])
any_sampler = pytest.mark.parametrize("sampler", [CPUSampler, TorchSampler])


def all_codes(sizes):
    return torch.tensor(list(itertools.product(*map(range, sizes))))


def one_hot(codes, sizes):
    columns = (torch.eye(q)[codes[:, i].long(), int(q == 2) :] for i, q in enumerate(sizes))
    return torch.cat(list(columns), dim=1).double()


def random_codes(n, sizes, generator):
    return torch.stack([torch.randint(q, (n,), generator=generator) for q in sizes], dim=1)


def variable_of_units(sizes):
    return torch.tensor([i for i, q in enumerate(sizes) for _ in range(1 if q == 2 else q)])


def potts(sizes=SIZES, n_hidden=3, scale=0.7, links=0, seed=0):
    variables = variable_of_units(sizes)
    tensors = list(random_machine(len(variables), n_hidden, scale, seed, links))
    if links == 2:
        tensors[4] *= variables[:, None] != variables
    return Machine(*tensors, visible_sizes=sizes)


def log_joint(machine):
    """(rows of `all_codes`, hidden states): -E(v, h)."""
    weights, a, b, *links = (tensor.double() for tensor in machine)
    v, h = one_hot(all_codes(machine.visible_sizes), machine.visible_sizes), states(len(b))
    terms = [h @ b, v @ a]
    for layer, (units, matrix) in enumerate(zip((h, v), links, strict=False)):
        terms[layer] += torch.einsum("ni,ij,nj->n", units, matrix.triu(1), units)
    return v @ weights @ h.T + terms[1][:, None] + terms[0]


def fits(samples, probabilities, sizes=SIZES):
    """A chi-squared test of unit states, with the rare ones pooled."""
    codes = units_of(sizes).codes(samples)
    assert torch.equal(one_hot(codes, sizes), samples.double()), "each variable has one value"
    counts = np.bincount(np.ravel_multi_index(codes.T.numpy(), sizes), minlength=math.prod(sizes))
    expected = (probabilities / probabilities.sum()).numpy() * len(samples)
    if counts[expected == 0].any():
        return False
    rare = expected < 5
    counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    return stats.chi2.sf(statistic, len(counts) - 1) > SIGNIFICANCE


def within_five_errors(samples, expected):
    errors = samples.double().std(dim=0) / math.sqrt(len(samples))
    return ((samples.double().mean(dim=0) - expected).abs() <= 5 * errors + 1e-6).all()


def random_states(machine, n, generator):
    sizes = machine.visible_sizes
    return machine.states_for(one_hot(random_codes(n, sizes, generator), sizes).float(), generator)


# The layer.


@pytest.mark.parametrize("sizes", [SIZES, (2, 2, 2), (4, 4), (1000, 2)])
def test_a_layer_equals_sums_over_its_states(sizes, generator):
    layer, codes = units_of(sizes), all_codes(sizes)
    units = one_hot(codes, sizes)
    assert torch.equal(layer.states(codes.short()).double(), units)
    assert torch.equal(layer.codes(units), codes) and torch.equal(layer.codes(units.byte()), codes)
    variables = variable_of_units(sizes)
    assert torch.equal(layer.linkable(units.device), variables[:, None] != variables)
    assert 2 * layer.n_links == layer.linkable(units.device).sum()

    field = 2 * torch.randn(4, layer.n_units, generator=generator).double()
    scores = field @ units.T
    p, means = scores.softmax(dim=1), layer.means(field)
    torch.testing.assert_close(means, p @ units)
    torch.testing.assert_close(layer.means(layer.biases(means)), means)
    torch.testing.assert_close(layer.log_normaliser(field), scores.logsumexp(dim=1))
    torch.testing.assert_close(layer.entropy(field), -(p * p.log()).sum(dim=1))
    torch.testing.assert_close(layer.log_prob(units, means[0]), p[0].log())
    assert torch.equal(layer.likeliest(means), units[p.argmax(dim=1)])
    values = torch.eye(max(sizes)).double()[codes]
    torch.testing.assert_close(layer.probabilities(means), torch.einsum("rs,svq->rvq", p, values))
    assert fits(layer.draw(means[0].float().expand(5000, -1), generator), p[0], sizes)

    given = units[-1].masked_fill(variables > 0, torch.nan)
    expected = scores[:, codes[:, 0] == sizes[0] - 1].logsumexp(dim=1)
    torch.testing.assert_close(layer.log_normaliser(field, given), expected)


def test_rates_count_observed_values_by_weight():
    codes = torch.tensor([[2, 1, 0], [0, 0, 0], [0, 1, 0]], dtype=torch.uint8)
    observed = torch.tensor([[1, 1, 0], [0, 1, 0], [1, 1, 0]], dtype=torch.bool)
    layer, rows = units_of((3, 2, 4)), Batch(codes, observed, torch.tensor([3.0, 5.0, 0.5]))
    expected = [1.5 / 6.5, 1 / 6.5, 4 / 6.5, 4.5 / 10.5] + [0.25] * 4
    assert layer.rates(rows).tolist() == pytest.approx(expected)
    assert layer.rates(rows, alpha=0)[4:].tolist() == [0.25] * 4
    assert torch.equal(layer.rates(layer.states(codes)), layer.rates(Batch(codes)))


def test_sizes_must_fit_the_weights():
    with pytest.raises(ValueError, match="4 visible units"):
        Machine(*random_machine(5, 2), visible_sizes=(3, 2))
    with pytest.raises(ValueError, match="at least 2 values"):
        units_of((3, 1))


# The sweep.


@any_sampler
@any_links
def test_chains_follow_the_tempered_distribution(sampler, links, generator):
    machine, base, beta = potts(scale=1.0, links=links), potts(seed=1).biases, 0.6
    tempered = machine.with_biases(base.towards(machine.biases, beta), beta)
    start = random_states(machine, 1, generator).expand(15_000, -1)
    ends = sampler(machine, base).run(start, generator, 15, (beta, beta)).states
    expected = log_joint(tempered).logsumexp(dim=1).softmax(dim=0)
    assert fits(machine.visible_of(ends), expected)
    assert not fits(machine.visible_of(ends), expected**1.2)


@any_sampler
@any_links
def test_held_variables_stay_and_the_rest_follow_the_conditional(sampler, links, generator):
    machine, n, codes = potts(scale=0.5, links=links), 10_000, all_codes(SIZES)
    row, observed = torch.tensor([[2, 1, 0, 0, 0]]), torch.tensor([True, True, False, False, False])
    free = ~machine.visible.per_unit(observed)
    held = ~free[:4].expand(n, -1)  # the units after these are free too
    start = machine.states_for(one_hot(row, SIZES).float().expand(n, -1), generator)
    expected = log_joint(machine).exp().sum(dim=1) * (codes == row)[:, observed].all(dim=1)
    mixed = sampler(machine).run(start, generator, 15, held=held).states
    assert fits(machine.visible_of(mixed), expected)
    means = sampler(machine).run(mixed, generator, 2, held=held, average=True).means
    exact = expected @ one_hot(codes, SIZES) / expected.sum()
    assert within_five_errors(means[:, free], exact[free])


@pytest.mark.parametrize("links", [0, 2])
def test_every_kind_of_tile_draws_from_its_softmax(links, generator):
    machine, n = potts(WIDE, 70, 0.1, links), 2000
    machine.hidden_bias.copy_(60 * machine.hidden_bias.sign())  # the hidden state is then known
    if links:
        machine.visible_links.zero_()
    machine.visible_bias[:5] += 300  # beyond the range of exp
    sampler, layer = CPUSampler(machine), machine.visible
    start = random_states(machine, 1, generator).expand(n, -1)
    swept, rounded = sampler.run(start, generator, average=True), sampler.sampled_machine()
    means = layer.means(rounded.visible_bias + rounded.weights @ (machine.hidden_bias > 0).double())
    torch.testing.assert_close(swept.means.double(), means.expand(n, -1), atol=1e-4, rtol=0)
    visible = machine.visible_of(swept.states)
    assert torch.equal(one_hot(layer.codes(visible), WIDE), visible.double())
    counts = visible.sum(dim=0).numpy()
    tails = np.minimum(stats.binom.cdf(counts, n, means), stats.binom.sf(counts - 1, n, means))
    assert 2 * tails.min() > SIGNIFICANCE / len(counts)
    correlations = layer.codes(visible).double().T.corrcoef().nan_to_num().fill_diagonal_(0)
    assert correlations.abs().max() < 7 / math.sqrt(n)  # five errors, over 3,000 pairs


@any_links
def test_the_kernel_and_the_reference_agree_on_a_wide_machine(links, generator):
    machine = potts(WIDE[:-3], 40, 0.15, links)
    start, base = random_states(machine, 600, generator), potts(WIDE[:-3], 40, seed=1).biases
    runs = [
        sampler(machine, base).run(start, generator, 8, (0.5, 0.5, 1))
        for sampler in (CPUSampler, TorchSampler)
    ]
    assert within_five_errors(runs[0].log_weights - runs[1].log_weights, 0)
    assert within_five_errors(torch.sub(*(machine.state_energy(run.states) for run in runs)), 0)
    for ends, *_, field in runs:  # the kernel's inputs have followed every flip
        expected = machine.hidden_field(machine.visible_of(ends), machine.hidden_of(ends))
        torch.testing.assert_close(field, expected, atol=0.02, rtol=0)


@any_sampler
@any_links
def test_log_weights_equal_the_change_in_energy(sampler, links, generator):
    machine = potts(WIDE, 20, 0.1, links)
    sizes = machine.weights.shape
    base = Base(*(torch.randn(5, size, generator=generator) for size in sizes))
    sampler, start = sampler(machine, base), random_states(machine, 5, generator)
    rounded = sampler.sampled_machine()
    first, last = (
        rounded.with_biases(Base(*map(torch.Tensor.double, base)).towards(rounded.biases, b), b)
        for b in (0.125, 0.5)
    )
    swept = sampler.run(start, generator, 1, (0.125, 0, 1, 0.5), start < 2)
    assert torch.equal(swept.states, start)
    expected = first.state_energy(start) - last.state_energy(start)
    torch.testing.assert_close(swept.log_weights, expected, atol=2e-3, rtol=0)


@any_links
@pytest.mark.parametrize("scale", [0.0, 0.1, 30.0], ids=["none", "16 bits", "32 bits"])
def test_integer_inputs_neither_drift_nor_overflow(scale, links, generator):
    machine = potts(WIDE, 30, scale, links)
    sampler, start = CPUSampler(machine), random_states(machine, 7, generator)
    ends, *_, field = sampler.run(start, generator, 100)
    visible, rounded = machine.visible_of(ends), sampler.sampled_machine()
    expected = rounded.hidden_field(visible, machine.hidden_of(ends))
    torch.testing.assert_close(field.double(), expected, atol=0.01, rtol=1e-5)
    assert torch.equal(one_hot(machine.visible.codes(visible), WIDE), visible.double())
    assert sampler.run(start[:0], generator).states.shape == (0, machine.state_width)


@pytest.mark.parametrize("sizes", [(40, 2, 35), (30, 3, 3)])
def test_links_between_variables_that_span_words(sizes, generator):
    machine = potts(sizes, 2, links=2)
    ends = CPUSampler(machine).run(random_states(machine, 20_000, generator), generator, 30).states
    assert fits(machine.visible_of(ends), log_joint(machine).exp().sum(dim=1), sizes)


def test_grouping_does_not_change_the_chains(monkeypatch, generator):
    machine = potts(WIDE, 30, 0.2)
    start = random_states(machine, 50, generator)

    def run(chains_in_group):
        monkeypatch.setattr("gencomp.gibbs.cpu.sampler.CHAINS_IN_GROUP", chains_in_group)
        return CPUSampler(machine).run(start, generator.manual_seed(1), 3, average=True)

    torch.testing.assert_close(run(1), run(50), atol=0, rtol=0)


@any_links
def test_other_devices_get_a_sampler_that_reads_nothing_back(links, generator, monkeypatch):
    """A tensor on the meta device has no values, so any wait for one would raise."""
    for module in ("common.draws", "gibbs.units", "gibbs.reference"):
        monkeypatch.setattr(f"gencomp.{module}.generator_on", lambda _, source: source)
    start = random_states(potts(links=links), 4, generator).to("meta")
    sampler = make_sampler(potts(links=links).map(lambda tensor: tensor.to("meta")))
    swept = sampler.run(start, generator, 1, (0, 1), start > 0, average=True)
    assert swept.states.shape == start.shape and swept.means.is_meta


# The gradient.


@any_links
@pytest.mark.parametrize("centred", [False, True])
def test_the_gradient_of_weighted_phases_equals_autograd(links, centred, generator):
    machine, n_visible = potts(links=links), units_of(SIZES).n_units
    visible, hidden = one_hot(all_codes(SIZES), SIZES), states(3)
    counts = torch.rand(len(visible), generator=generator).double()
    centres = torch.rand(n_visible + 3, generator=generator) * centred
    mu, nu = centres.double().split([n_visible, 3])

    leaves = [tensor.double().requires_grad_() for tensor in machine]
    weights, a, b, *couplings = leaves
    a, b = a - weights @ nu, b - mu @ weights
    couplings = [matrix.triu(1) + matrix.triu(1).T for matrix in couplings]
    b = b - couplings[0] @ nu if links else b
    a = a - couplings[1] @ mu if links == 2 else a
    scores = log_joint(Machine(weights, a, b, *couplings, visible_sizes=SIZES))
    log_prob = scores.logsumexp(dim=1).log_softmax(dim=0)
    (-counts @ log_prob / counts.sum()).backward()

    pairs = torch.cat([visible.repeat_interleave(8, dim=0), hidden.repeat(len(visible), 1)], dim=1)
    rows, scores = pairs.float(), scores.detach()
    phases = [
        Phase(rows[:, : machine.state_width], rows[:, n_visible:], row_weights.flatten())
        for row_weights in (counts[:, None] * scores.softmax(dim=1), scores.exp())
    ]
    gradient = loss_gradient(machine, *phases, centres if centred else None)
    expected = [leaf.grad for leaf in leaves]
    if links == 2:
        expected[4] *= machine.visible.linkable(rows.device)
    found = [*list(gradient)[:3], *(matrix.triu(1) for matrix in list(gradient)[3:])]
    torch.testing.assert_close([tensor.double() for tensor in found], expected, atol=1e-5, rtol=0)


# log Z and queries.


@any_links
@pytest.mark.parametrize(
    ("sizes", "n_hidden"), [(SIZES, 3), (SIZES, 9), ((4,), 1), ((2, 300, 3), 2)]
)
@pytest.mark.parametrize("cells", [64, 2**17], ids=["blocks", "at once"])
def test_enumeration_equals_brute_force(sizes, n_hidden, links, cells, monkeypatch):
    monkeypatch.setattr(enumeration, "CELLS_AT_ONCE", cells)
    machine = potts(sizes, n_hidden, 1.5, links)
    scores = log_joint(machine).logsumexp(dim=1)
    assert exact_log_partition(machine) == pytest.approx(float(scores.logsumexp(dim=0)), abs=1e-9)
    visible = one_hot(all_codes(sizes), sizes)
    torch.testing.assert_close(Listing(machine, Batch(all_codes(sizes))).log_sums(), scores)
    assert (-machine.double().free_energy(visible) <= scores + 1e-7).all()


def test_enumeration_lists_the_layer_with_fewer_states():
    assert enumeration_cost(potts((21, 21), 30)) == 21 * 21 * 30
    assert enumeration_cost(potts((21, 21), 8)) == 2**8 * 42


@any_links
def test_annealing_finds_log_z_and_the_bounds_stay_below_it(links, generator):
    sizes = SIZES if links == 2 else SIZES * 4
    machine = potts(sizes, 6, links=links)
    codes, truth = random_codes(200, sizes, generator).byte(), exact_log_partition(machine)
    rows = Batch(codes, weights=torch.rand(200, generator=generator))
    rows = rows.hide(torch.rand(codes.shape, generator=generator) < 0.2)
    found = estimate_log_partition(machine, PartitionOptions(steps=500), rows)
    assert found.trusted and found.value == pytest.approx(truth, abs=5 * found.standard_error)
    assert truth - 3 < found.lower_bound <= truth + 1e-6
    assert found.scouted == pytest.approx(truth, abs=0.3)


def test_a_rough_estimate_is_near(monkeypatch, generator):
    monkeypatch.setattr(estimate, "enumeration_cost", lambda _: math.inf)
    machine = potts(SIZES * 4, 6)
    found = rough_log_partition(machine, random_states(machine, 99, generator), 2e5, generator)
    assert found == pytest.approx(exact_log_partition(machine), abs=0.2)


def test_a_mode_that_a_row_of_no_weight_leads_to_is_found(generator):
    sizes = (4,) * 60
    peak = random_codes(1, sizes, generator)
    weights = 2 * one_hot(peak, sizes).float().T.expand(-1, 4)
    hidden_bias = torch.full((4,), (3 - 60 * math.log((math.exp(8) + 3) / 4)) / 4)
    machine = Machine(weights, torch.zeros(240), hidden_bias, visible_sizes=sizes)
    codes = torch.cat([random_codes(300, sizes, generator), peak]).byte()
    rows = Batch(codes, weights=(torch.arange(301) < 300).float())
    found = estimate_log_partition(machine, PartitionOptions(steps=200, chains=32), rows)
    assert exact_log_partition(machine) - found.value > 2
    assert "mean field bound exceeds" in str(found)


def test_rows_are_drawn_by_weight(generator):
    drawn = drawn_from(torch.eye(4), 100, generator, torch.tensor([0.0, 30, 0, 10]))
    assert drawn.sum(dim=0).tolist() == [0, 75, 0, 25]


@any_links
def test_queries_equal_enumeration(links, generator):
    machine, codes, n = potts(links=links), all_codes(SIZES), 2000
    row, observed = torch.tensor([[0, 1, 4, 0, 0]]), torch.tensor([False, True, True, False, False])
    rows = Batch(row.short().expand(n, -1), observed.expand(n, -1))
    route = [rate_base(machine, machine.visible_of(random_states(machine, 50, generator)))]
    chains = Conditioned(machine, route, rows, Effort(4, 60, 10), generator)
    mass = log_joint(machine).exp().sum(dim=1) * (codes == row)[:, observed].all(dim=1)
    assert within_five_errors(chains.log_sums().exp(), mass.sum())
    assert fits(chains.draw()[0], mass)
    exact = mass @ one_hot(codes, SIZES) / mass.sum()
    torch.testing.assert_close(chains.means()[0].mean(dim=0).double(), exact, atol=0.015, rtol=0)


@pytest.mark.parametrize("links", [1, 2])
def test_annealing_sums_out_linked_hidden_units(links, generator):
    machine, codes = potts(links=links), all_codes(SIZES).byte()
    sums = Conditioned(
        machine, [], Batch(codes), Effort(8, 30, 0), generator, "mean field"
    ).log_sums()
    assert within_five_errors((sums - log_joint(machine).logsumexp(dim=1)).exp(), 1)


@any_links
def test_samples_follow_the_machine(links, generator):
    machine = potts(links=links)
    typical = machine.visible_of(random_states(machine, 99, generator))
    route = balanced_route(machine, typical, generator, 5, 256)
    samples = annealed_samples(machine, route, 3000, 100, generator).values
    assert fits(samples, log_joint(machine).exp().sum(dim=1))


def test_balancing_moves_modes_towards_their_weighted_shares(generator):
    sizes = (3,) * 20
    modes = one_hot(torch.tensor([[0] * 20, [1] * 20]), sizes).float()
    weights = 4 * (modes[1] - modes[0])[:, None]
    machine = Machine(weights, 4 * modes[0], torch.zeros(1), visible_sizes=sizes)

    def second_share(machine):
        scores = -machine.transposed().free_energy(torch.tensor([[0.0], [1.0]]))
        return float(scores.softmax(dim=0)[1])

    balanced = rebalanced(machine, modes, generator, torch.tensor([1.0, 9.0]))
    assert second_share(machine) == pytest.approx(0.5, abs=1e-4)
    assert 0.65 < second_share(balanced) < 0.97  # one round goes most of the way to 0.9
