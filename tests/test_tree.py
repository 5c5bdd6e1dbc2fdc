"""The Chow-Liu tree, against closed forms and enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import hide
from scipy import stats
from test_categorical import ROWS, STATES, agreeing

import gencomp

CHAIN = ["c", "a", "d", "b"]  # each copies the one before, less and less faithfully
EDGES = [set(pair) for pair in itertools.pairwise(CHAIN)]


def chain(n=2000):
    flips = np.random.default_rng(0).random((n, 4)) < [0.5, 0.05, 0.15, 0.3]
    return pd.DataFrame(flips.cumsum(axis=1) % 2, columns=CHAIN).sort_index(axis=1)


def edges_of(model):
    return sorted(map(sorted, model.edges()))


def information(first, second):
    table = stats.contingency.crosstab(first.numpy(), second.numpy()).count
    return sum(stats.entropy(table.sum(axis)) for axis in (0, 1)) - stats.entropy(table.ravel())


def test_no_other_tree_is_likelier():
    model = gencomp.fit(gencomp.Tree(alpha=1e-9), ROWS, space="categorical")
    gains = {
        (i, j): information(ROWS[:, i], ROWS[:, j]) for i, j in itertools.combinations(range(4), 2)
    }
    # Three edges that touch all four variables are a tree.
    trees = (e for e in itertools.combinations(gains, 3) if len({*itertools.chain(*e)}) == 4)
    best = max(sum(gains[edge] for edge in tree) for tree in trees)
    entropy = sum(stats.entropy(column.long().bincount()) for column in ROWS.T)
    assert model.likelihood(ROWS).mean == pytest.approx(best - entropy, abs=1e-5)


@pytest.mark.parametrize(("budget", "n_edges"), [(4, 0), (5, 1), (6, 2), (7, 3), (None, 3)])
def test_a_budget_keeps_the_strongest_edges(budget, n_edges):
    model = gencomp.fit(gencomp.Tree(), chain(), budget=budget)
    assert edges_of(model) == sorted(map(sorted, EDGES[:n_edges]))
    assert model.n_parameters == 4 + n_edges


def test_gaps_bias_neither_the_edges_nor_the_tables():
    frame = chain(20_000)
    gappy = frame.mask(np.random.default_rng(1).random(frame.shape) < [0.7, 0.1, 0.1, 0.3])
    whole, model = (gencomp.fit(gencomp.Tree(), rows) for rows in (frame, gappy))
    assert edges_of(model) == edges_of(whole)
    assert model.likelihood(frame).mean == pytest.approx(whole.likelihood(frame).mean, abs=0.005)


def test_weights_decide_the_edges(generator):
    rows = (torch.rand(2000, 5, generator=generator) < 0.5).float()
    weights = 0.1 + (rows[:, 1] == rows[:, 4])
    assert gencomp.fit(gencomp.Tree(max_parameters=6), rows, weights=weights).edges() == [
        ("1", "4")
    ]


def test_smoothing_draws_a_table_towards_the_childs_rates():
    model = gencomp.fit(gencomp.Tree(alpha=2), [[0, 0], [0, 0], [0, 1], [1, 1], [1, 1], [1, 1]])
    rate = (4 + 2) / (6 + 4)
    found = model.marginals([[0, np.nan], [1, np.nan]])[:, 1]
    assert found.tolist() == pytest.approx([(1 + 4 * rate) / 7, (3 + 4 * rate) / 7])


@pytest.mark.parametrize("budget", [30, None])
def test_max_product_finds_the_likeliest_completion(budget):
    model = gencomp.fit(gencomp.Tree(), ROWS, space="categorical", budget=budget)
    rows, log_joint = hide(ROWS[:60], 0.6), model.log_prob(STATES)
    assert float(log_joint.exp().sum()) == pytest.approx(1) and model.n_parameters <= (budget or 99)
    best = log_joint.where(agreeing(rows), -torch.inf).amax(dim=1)
    torch.testing.assert_close(model.log_prob(model.max_product(rows)), best)


def test_hundreds_of_children_that_disagree_do_not_underflow(generator):
    hub = torch.rand(400, 1, generator=generator) < 0.5
    rows = torch.cat([hub, hub ^ torch.eye(400, dtype=torch.bool)], dim=1).float()
    model = gencomp.fit(gencomp.Tree(alpha=0.01), rows)
    row = (torch.arange(401.0) % 2).repeat(3, 1)
    row[:, 0] = torch.tensor([0, 1, torch.nan])
    expected = model.log_prob(row[:2]).logsumexp(dim=0)
    assert expected < -800 and float(model.log_prob(row)[2]) == pytest.approx(float(expected))
