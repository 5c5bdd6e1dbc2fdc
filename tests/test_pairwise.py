"""Ising and Potts models, against known couplings and enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import hide
from test_categorical import SIZES, STATES

import gencomp

NAMES = ["a", "b", "c", "d"]
TIES = {(0, 2): 1.0, (2, 3): 0.5}  # a and d depend on each other, though only through c


def zero_sum(table):
    return table - table.mean(dim=0) - table.mean(dim=1, keepdim=True) + table.mean()


def true_table(i, j):
    same = torch.arange(SIZES[i])[:, None] == torch.arange(SIZES[j])
    return 2 * TIES.get((i, j), 0) * same.double()


TRUTH = sum(true_table(i, j)[STATES[:, i].long(), STATES[:, j].long()] for i, j in TIES)
TRUTH = (TRUTH + STATES[:, 1]).log_softmax(dim=0)


def fitted(rows=STATES, weights=None, budget=None, **options):
    """By default on the distribution itself: every state, repeated by its probability."""
    if weights is None and rows is STATES:
        rows = STATES.repeat_interleave((4000 * TRUTH.exp()).round().long(), dim=0)
    frame = pd.DataFrame(rows.numpy(), columns=NAMES)
    keywords = {"recipe": "quick", "space": "categorical", "weights": weights, "budget": budget}
    return gencomp.fit(gencomp.Pairwise(**options), frame, **keywords)


def divergence(model):
    return float(TRUTH.exp() @ (TRUTH - model.log_prob(STATES)))


def pairs_of(couplings):
    return (couplings["first"] + couplings["second"]).tolist()


@pytest.fixture(scope="module")
def model():
    return fitted()


def test_couplings_are_the_direct_ties(model):
    found = model.couplings()
    assert pairs_of(found)[:2] == ["ac", "cd"] and found.score.is_monotonic_decreasing
    expected = [float(zero_sum(true_table(*pair)).norm()) for pair in TIES]
    assert found.norm[:2].tolist() == pytest.approx(expected, rel=0.1)
    assert found.norm[2:].max() < 0.15 * min(expected)


def test_norms_and_scores_equal_those_of_the_enumerated_distribution(model):
    log_joint, norms = model.log_prob(STATES).view(SIZES), torch.zeros(4, 4).double()
    for i, j in itertools.combinations(range(4), 2):
        table = log_joint.mean(dim=[axis for axis in range(4) if axis not in (i, j)])
        norms[i, j] = norms[j, i] = zero_sum(table).norm()
    scores = norms - (norms.sum(dim=0) / 3).outer(norms.sum(dim=0) / 3) / (norms.sum() / 12)
    for first, second, score, norm in model.couplings().itertuples(index=False):
        at = NAMES.index(first), NAMES.index(second)
        assert (score, norm) == pytest.approx((float(scores[at]), float(norms[at])), abs=1e-4)


@pytest.mark.parametrize("method", ["pseudo_likelihood", "pcd"])
def test_each_method_recovers_the_model_from_weighted_rows_with_gaps(method):
    rows, weights = hide(STATES.repeat(40, 1), 0.2), TRUTH.exp().repeat(40)
    assert divergence(fitted(rows, weights, method=method)) < 0.02


def test_pcd_keeps_its_chains_at_the_model_and_is_saved_with_them(tmp_path):
    model = fitted(method="pcd", k=1, n_chains=500, learning_rate=0.03)
    assert divergence(model) < 0.01 and len(model.chains) == 500
    rates = TRUTH.exp() @ model.layer.states(STATES).double()
    errors = (model.chain_rows.double().mean(dim=0).cpu() - rates) / (rates * (1 - rates)).sqrt()
    assert errors.abs().max() < 5 / np.sqrt(500)
    gencomp.save(model, tmp_path)
    assert torch.equal(gencomp.load(tmp_path).sample(9), model.sample(9))


@pytest.mark.parametrize(("method", "n_terms"), [("pseudo_likelihood", 2), ("pcd", 1)])
def test_the_penalty_balances_the_gradient(method, n_terms):
    """For two fair coins, the loss falls with the link by half the agreement that it lacks."""
    rows = np.repeat([[0, 0], [1, 1], [0, 1], [1, 0]], [900, 900, 100, 100], axis=0)
    model = gencomp.fit(gencomp.Pairwise(method=method, weight_decay=0.1), rows, recipe="quick")
    link = model.links.cpu()
    lacking = 0.9 - float((link / 2).sigmoid())
    assert 0.1 * float(link) == pytest.approx(n_terms * lacking / 2, rel=0.05)


def test_a_budget_links_the_most_dependent_pairs():
    model = fitted(budget=13 + 15 + 20 + 2, epochs=20)
    assert sorted(pairs_of(model.couplings())) == ["ac", "cd"]
    assert model.n_parameters == 13 + 15 + 20 and divergence(model) < 0.02
    assert fitted(max_parameters=13, epochs=1).couplings().empty


def test_annealing_agrees_with_enumeration(model):
    first = model.layer.states(STATES[:1]).float().to(model.device)
    exponent = float(first[0] @ (model.visible_bias + model.link_matrix @ first[0] / 2))
    exact = gencomp.log_partition(model)
    assert exact.value == pytest.approx(exponent - float(model.log_prob(STATES[:1])), abs=1e-5)
    found = gencomp.log_partition(model, steps=200, chains=64)
    assert (exact.kind, found.kind, found.trusted) == ("exact", "estimate", True)
    assert found.value == pytest.approx(exact.value, abs=5 * found.standard_error)
    assert model.likelihood(STATES).kind == "estimate"
    gencomp.log_partition(model)
