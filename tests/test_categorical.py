"""Variables with their own numbers of values, in every family."""

import itertools

import numpy as np
import pytest
import torch
from oracles import batch, fits_counts, hide
from scipy import stats
from test_families import FAMILIES, GENERATIVE

import gencomp
from gencomp.circuits.information import conditional_information, mutual_information
from gencomp.families import family_named
from gencomp.models.capabilities import Normaliser

SIZES = (3, 2, 5, 4)
STATES = torch.tensor([*itertools.product(*map(range, SIZES))]).float()
ONE_HOT = torch.nn.functional.one_hot(STATES.long()).double()


def related_rows(n, seed=0):
    generator = torch.Generator().manual_seed(seed)
    common, own = (torch.randint(60, (n, width), generator=generator) for width in (1, len(SIZES)))
    codes = (common % 5).where(torch.rand(own.shape, generator=generator) < 0.7, own)
    return (codes % torch.tensor(SIZES)).float()


ROWS = related_rows(600)


def agreeing(rows):
    return ((rows[:, None] == STATES) | rows.isnan()[:, None]).all(dim=2)


def fit_states(samples, probabilities):
    return fits_counts(agreeing(samples).sum(dim=0).numpy(), probabilities)


@pytest.fixture(scope="module", params=FAMILIES)
def model(request):
    family = family_named(request.param)(**GENERATIVE.get(request.param, {}))
    labels, gappy = ROWS[:, 1].long(), hide(ROWS, 0.1)
    return gencomp.fit(family, gappy, labels, recipe="quick", budget=220, space="categorical")


def test_probabilities_sum_to_one_and_beat_independence(model):
    assert model.schema.sizes == SIZES and model.n_parameters <= 220
    assert float(model.log_prob(STATES).exp().sum()) == pytest.approx(1, abs=1e-5)
    fresh = related_rows(2000, seed=1)
    entropy = sum(stats.entropy(column.long().bincount()) for column in fresh.T)
    gain = model.likelihood(fresh).mean + entropy
    assert abs(gain) < 0.05 if model.family == "independent" else gain > 0.4


def test_queries_equal_enumeration(model, monkeypatch):
    monkeypatch.setattr(model.distribution, "effort", 3, raising=False)
    rows = torch.cat([hide(ROWS[:40], 0.5), ROWS[:1], torch.full((1, len(SIZES)), torch.nan)])
    joint = agreeing(rows) * model.log_prob(STATES).exp()
    evidence = joint.sum(dim=1)
    close = {"atol": 0.08 if model.can(Normaliser) else 1e-5, "rtol": 0}
    torch.testing.assert_close(model.log_prob(rows), evidence.log(), **close)
    expected = torch.einsum("rs,svc->rvc", joint / evidence[:, None], ONE_HOT)
    torch.testing.assert_close(model.marginals(rows).double(), expected, **close)


def test_samples_and_completions_fit(model):
    joint, row = model.log_prob(STATES).exp(), torch.tensor([[torch.nan, 1, torch.nan, 2]])
    assert fit_states(model.sample(2000), joint)
    assert fit_states(model.sample(1000, given=row), joint * agreeing(row)[0])


def test_it_is_saved_whole(model, tmp_path):
    gencomp.save(model, tmp_path)
    assert torch.equal(gencomp.load(tmp_path).log_prob(STATES), model.log_prob(STATES))


def test_mutual_information_equals_that_of_the_contingency_tables():
    found = mutual_information(batch(ROWS))
    for i, j in itertools.permutations(range(len(SIZES)), 2):
        table = stats.contingency.crosstab(ROWS[:, i].numpy(), ROWS[:, j].numpy()).count
        plain = sum(stats.entropy(table.sum(axis)) for axis in (0, 1)) - stats.entropy(
            table.ravel()
        )
        chance = ((SIZES[i] - 1) * (SIZES[j] - 1) - 1) / (2 * len(ROWS))
        assert found[i, j] == pytest.approx(plain - chance, abs=1e-5)


@pytest.mark.parametrize("information", [mutual_information, conditional_information])
def test_a_tie_is_found_that_the_order_of_the_codes_hides(information, generator):
    first, unrelated = torch.randint(4, (2, 3000), generator=generator)
    second = torch.tensor([1, 3, 0, 2])[first]  # uncorrelated with the first, above its mean or not
    found = information(batch(torch.stack([first, second, unrelated], dim=1).float()))
    assert found[0, 1] > 1 and np.all(found[2] < 0.01)
