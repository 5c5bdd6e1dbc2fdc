"""Every figure of a machine is exact, or passes a check, or says that it did not."""

import math

import pytest
import torch
from oracles import (
    batch,
    clustered_rows,
    fits,
    hide,
    log_joint,
    log_unnormalised,
    posterior,
    random_machine,
    states,
)
from test_rbm import far_apart_modes

import gencomp
from gencomp import BM, RBM
from gencomp.gibbs import collapsed
from gencomp.gibbs.machine import Machine
from gencomp.partition import listing, queries
from gencomp.partition.balancing import rebalanced
from gencomp.partition.enumeration import exact_log_partition
from gencomp.partition.weights import bennett, jackknife_bias, log_mean_exp, summarise


def enumerated(machine, rows):
    """Each row's log-probability and marginals."""
    scores = log_unnormalised(machine).log_softmax(dim=0)
    every = states(rows.shape[1])
    agree = ((every == rows[:, None]) | rows.isnan()[:, None]).all(dim=2)
    terms = scores.where(agree, -math.inf)
    return terms.logsumexp(dim=1), terms.softmax(dim=1) @ every


def centred(machine):
    """Biases under which no unit is simply stuck, so that strong weights make many modes."""
    weights, a, b, *links = machine
    inner = [matrix.sum(dim=0) / 2 for matrix in links] + [0, 0]
    a, b = a / 10 - weights.sum(dim=1) / 2 - inner[1], b / 10 - weights.sum(dim=0) / 2 - inner[0]
    return Machine(weights, a, b, *links)


def model_of(machine):
    return (RBM if machine.is_restricted else BM).from_weights(*machine)


@pytest.mark.parametrize("links", [0, 1, 2])
@pytest.mark.parametrize("n_hidden", [3, 9], ids=["hidden states", "completions"])
def test_listing_equals_brute_force(links, n_hidden, monkeypatch, generator):
    monkeypatch.setattr(listing, "HIDDEN_AT_ONCE", 100 if n_hidden > 3 else 3)
    monkeypatch.setattr(listing, "CELLS_IN_CACHE", 150)
    machine = random_machine(6, n_hidden, links=links)
    rows = hide(clustered_rows(12, 6), torch.linspace(0, 1, 12)[:, None])
    model, (log_p, means) = model_of(machine), enumerated(machine, rows)
    found = model.likelihood(rows)
    assert found.kind == "exact" and found.trusted
    torch.testing.assert_close(found.rows, log_p, atol=1e-5, rtol=0)
    torch.testing.assert_close(model.marginals(rows), means.float(), atol=1e-5, rtol=0)
    joint = log_unnormalised(machine).softmax(dim=0)
    drawn = listing.Listing(machine, batch(rows[8:10])).draws(3000, generator)
    assert fits(drawn[1], posterior(joint, rows[9])[1]) and fits(model.sample(3000), joint)


@pytest.mark.parametrize("links", [0, 1])
@pytest.mark.parametrize("way", ["products", "fields", "torch"])
def test_collapsed_sweeps_weigh_and_reach_the_hidden_marginal(links, way, monkeypatch, generator):
    monkeypatch.setattr(collapsed, "LARGEST_EXPONENT", 0 if way == "fields" else 100)
    monkeypatch.setattr(collapsed, "_is_compiled", lambda _: way != "torch")
    machine, n = random_machine(7, 4, links=links), 3000
    row = torch.tensor([1, 0, *[math.nan] * 5])
    masses = log_joint(machine)[(states(7)[:, :2] == row[:2]).all(dim=1)].logsumexp(dim=0)
    sweeps, base = collapsed.Collapsed(machine, row.expand(n, -1)), torch.ones(4)
    hidden = torch.bernoulli(base.sigmoid().expand(n, -1), generator=generator)
    hidden, weights = sweeps.anneal(hidden, base, torch.linspace(0, 1, 21).tolist(), generator)
    found, error, _ = summarise(weights + 4 * math.log1p(math.e))
    assert found == pytest.approx(float(masses.logsumexp(dim=0)), abs=5 * error)
    assert fits(sweeps.sweep(hidden, generator, 20), masses.softmax(dim=0))


@pytest.mark.parametrize("scale", [8, 30])
def test_collapsed_products_of_many_large_factors_do_not_overflow(scale, generator):
    machine = centred(random_machine(900, 5, scale))
    sweeps, base = collapsed.Collapsed(machine), torch.zeros(5)
    start = torch.bernoulli(torch.full((40, 5), 0.5), generator=generator)
    weights = sweeps.anneal(start, base, [0, 0, 1], generator)[1]  # log p* after random flips
    assert not torch.allclose(weights, sweeps.log_marginal(start))
    nearest = (weights[:, None] - sweeps.log_marginal(states(5))).abs().amin(dim=1)
    assert nearest.max() < 0.05


@pytest.mark.parametrize(("links", "scale"), [(0, 8), (1, 4), (2, 4)])
def test_annealed_sums_raise_their_effort_until_they_are_right(links, scale, never_listed):
    machine = centred(random_machine(8, 8, scale, seed=1, links=links))
    rows = hide(clustered_rows(16, 8, noise=0.5), torch.linspace(-0.5, 0.95, 16)[:, None])
    model, (log_p, means) = model_of(machine), enumerated(machine, rows)
    found = model.likelihood(rows)
    assert found.trusted and found.mean == pytest.approx(float(log_p.mean()), abs=0.3)
    assert "rows are annealed" in found.record()["reason"] and 0 < found.standing.error <= 0.1
    assert (model.marginals(rows) - means).abs()[rows.isnan()].mean() < 0.1


def test_answers_that_fail_their_check_say_so(never_listed, monkeypatch):
    monkeypatch.setattr(queries, "MOST_RAISES", 0)
    monkeypatch.setattr(queries, "CHECKING_WORK", 0)
    monkeypatch.setattr("gencomp.partition.sampling.MOST_WORK_ON_STATES", 0)
    model = model_of(centred(random_machine(100, 18, 3)))
    model.effort, rows = 0.01, hide(clustered_rows(20, 100), 0.95)
    found = model.likelihood(rows)
    assert not found.trusted and "raise the effort" in found.record()["failure"]
    for name, ask in {
        "log-probabilities": lambda: model.log_prob(rows),
        "marginals": lambda: model.marginals(rows),
        "completions": lambda: model.sample(given=rows),
        "samples": lambda: model.sample(5),
    }.items():
        with pytest.warns(UserWarning, match=f"These {name} are.*UNTRUSTED"):
            ask()


def test_a_later_row_reopens_log_z(generator):
    """The peak is hidden behind three hundred units with larger weights, which are never on."""
    peak = torch.rand(40, generator=generator) < 0.5
    weights = 9 * torch.randn(40, 301, generator=generator).sign()
    weights[:, 0] = 8 * (2.0 * peak - 1)
    biases = torch.full((301,), -1000.0)
    biases[0] = 4 + 40 * math.log(2) - torch.nn.functional.softplus(weights[:, 0]).sum()
    model = RBM.from_weights(weights, torch.zeros(40), biases)
    truth = 40 * math.log(2) + math.log1p(math.exp(4))
    first = gencomp.log_partition(model, chains=16)
    assert first.trusted and truth - first.value > 3
    later = model.likelihood(peak[None])
    assert later.log_z == model.log_z and later.trusted and later.mean < 0.1
    assert later.log_z.value == pytest.approx(truth, abs=0.1)


def test_a_bad_model_is_told_from_a_bad_estimate(generator):
    machine = far_apart_modes(lead=8.0)
    rows = (torch.rand(500, 30, generator=generator) < 0.119) ^ (torch.arange(500) < 150)[:, None]
    found = gencomp.log_partition(model_of(machine), rows, method="ais", base="uniform")
    assert found.trusted and found.value == pytest.approx(exact_log_partition(machine), abs=0.1)
    lost = 0.7 * (8 + math.log(0.7)) + 0.3 * math.log(0.3)
    assert 1 < found.imbalance < lost + 1 and "by its modes' shares" in str(found)


def test_balancing_lowers_a_peak_that_no_chain_climbs(generator):
    peak = torch.rand(100, generator=generator) < 0.5
    weights = 6 * (2.0 * peak[:, None] - 1)
    on = torch.nn.functional.softplus(weights).sum(dim=0) - 100 * math.log(2)
    machine = Machine(weights, torch.zeros(100), 12 - on)
    rows = torch.rand(1000, 100, generator=generator) < 0.5
    rows[:5] = peak
    before, after = (
        model_of(own).likelihood(rows).mean
        for own in (machine, rebalanced(machine, rows.float(), generator, steps=50))
    )
    assert before < -80 and after > -100 * math.log(2) - 0.5


def test_bennetts_ratio_and_the_jackknife_on_gaussian_work(generator):
    noise = 2 * torch.randn(2, 4000, 8, generator=generator).double()
    forward, reverse = noise[0] - 2, noise[1] + 2  # log Z is 0
    assert abs(float(bennett(forward.flatten(), reverse.flatten()))) < 0.05
    left_out = torch.stack([log_mean_exp(forward.roll(k, 1)[:, 1:]) for k in range(8)])
    expected = 7 * (log_mean_exp(forward) - left_out.mean(dim=0))
    torch.testing.assert_close(jackknife_bias(forward), expected)
