"""Circuits over real and categorical variables."""

import itertools

import numpy as np
import pandas as pd
import pytest
import torch
from oracles import SIGNIFICANCE
from scipy import stats

import gencomp
from gencomp import InputError
from gencomp.circuits.leaves import Bernoulli, Categorical, Gaussian, UnitGaussian

RNG = np.random.default_rng(0)
CLUSTER = RNG.integers(3, size=600)
REAL = np.stack([100 + 8 * CLUSTER, -CLUSTER], axis=1) + RNG.normal(size=(600, 2)) * [2, 0.4]
CATEGORIES = (CLUSTER[:, None] + (RNG.random((600, 3)) < 0.2)) % [3, 4, 2]
GRID = [torch.linspace(70, 150, 401), torch.linspace(-7, 5, 401)]

CIRCUITS = {
    "rat": lambda: gencomp.RATSPN(n_replicas=2, n_inputs=4, n_sums=3),
    "adam": lambda: gencomp.SPN(n_replicas=2, n_components=3, optimizer="adam", learning_rate=0.05),
    "deep": lambda: gencomp.DeepSPN(region_graph="chow_liu", width=4),
    "classifier": lambda: gencomp.RATClassifier(n_replicas=2, n_inputs=4, ce_weight=0.1),
}


@pytest.fixture(params=CIRCUITS)
def fitted(request):
    make = CIRCUITS[request.param]
    return lambda x, space: gencomp.fit(make(), x, CLUSTER, recipe="quick", space=space)


@pytest.mark.parametrize("family", [Bernoulli(), Categorical(4), Gaussian(), UnitGaussian()])
def test_a_family_equals_torchs_distribution(family, generator):
    parameters = torch.randn(6, family.n_parameters, generator=generator).requires_grad_()
    first, last = parameters[:, 0], parameters[:, -1]
    reference = {
        Bernoulli: lambda: torch.distributions.Bernoulli(logits=first),
        Categorical: lambda: torch.distributions.Categorical(logits=parameters),
        Gaussian: lambda: torch.distributions.Normal(first, last.exp()),
        UnitGaussian: lambda: torch.distributions.Normal(first, 1),
    }[type(family)]()
    means, log2s = family.table(parameters.detach())
    values = family.pick(means.expand(200_000, -1, -1), generator)
    features, expected = family.features(values), reference.log_prob(values)
    found = (features * log2s).sum(dim=(1, 2)) * np.log(2)
    if (common := family.common_term(values)) is not None:
        found = found + common.float()
    torch.testing.assert_close(found, expected.sum(dim=1), atol=1e-3, rtol=0)
    errors = features.std(dim=0) / 200_000**0.5
    assert ((features.mean(dim=0) - means).abs() <= 5 * errors + 1e-6).all()
    expected[:9].sum().backward()
    gradient = family.gradient(features[:9].sum(dim=0), means, parameters.detach())
    torch.testing.assert_close(gradient, parameters.grad, atol=1e-3, rtol=0)
    torch.testing.assert_close(family.table(family.fitted(7 * means))[0], means)


def test_a_gaussian_circuit_integrates_to_one_in_the_users_units(fitted):
    model, cell = fitted(REAL, "real"), 0.2 * 0.03
    density = model.log_prob(torch.cartesian_prod(*GRID)).exp().view(401, 401)
    assert float(density.sum() * cell) == pytest.approx(1, abs=1e-3)
    row, line = [[float(GRID[0][190]), np.nan]], density[190]
    assert float(model.log_prob(row).exp()) == pytest.approx(float(line.sum() * 0.03), rel=1e-3)
    mean = float(line @ GRID[1].double() / line.sum())
    assert model.marginals(row)[0].tolist() == pytest.approx([108, mean], abs=1e-3)
    drawn = model.sample(3000, given=row)[:, 1]
    passed = (line.cumsum(dim=0) - line / 2) / line.sum()
    assert stats.kstest(drawn, lambda x: np.interp(x, GRID[1], passed)).pvalue > SIGNIFICANCE
    likeliest = model.log_prob(model.max_product(row)).exp()
    assert float(likeliest) > 0.5 * float(line.max())
    far = model.log_prob([[1e30, -1e9], [1e5, 0]])
    assert far.isfinite().all() and far.max() < -1e4


def test_the_gradient_with_respect_to_real_values(fitted):
    model, x, step = fitted(REAL, "real"), torch.tensor(REAL[:5], requires_grad=True), 0.01
    model(x).sum().backward()
    above, below = (model.log_prob(REAL[:5] + np.array([sign * step, 0])) for sign in (1, -1))
    torch.testing.assert_close(x.grad[:, 0], (above - below) / (2 * step), atol=2e-3, rtol=0)


def test_a_categorical_circuit_sums_to_one(fitted):
    model = fitted(CATEGORIES, "categorical")
    states = torch.tensor(list(itertools.product(range(3), range(4), range(2))))
    joint = model.log_prob(states).exp().view(3, 4, 2)
    assert float(joint.sum()) == pytest.approx(1, abs=1e-5)
    assert model.likelihood(CATEGORIES).mean > -2.75  # independent variables score -3.1
    marginals = model.marginals([[1, np.nan, np.nan]])[0].double()
    assert marginals[0].tolist() == [0, 1, 0, 0]
    torch.testing.assert_close(marginals[1], joint[1].sum(1) / joint[1].sum(), atol=1e-5, rtol=0)
    counts = np.bincount((model.sample(50_000) @ torch.tensor([8.0, 2, 1])).long(), minlength=24)
    assert np.abs(counts / 50_000 - joint.flatten().numpy()).max() < 0.012
    with pytest.raises(InputError, match="must be 0 to 2"):
        model.log_prob([[3, 0, 0]])


def test_a_mixed_table_is_saved_with_its_meaning(tmp_path):
    colours = np.array(["red", "green", "blue"])[CATEGORIES[:, 0]]
    table = pd.DataFrame({"size": REAL[:, 0], "colour": colours, "ok": CLUSTER == 2})
    model = gencomp.fit(gencomp.RATSPN(), table, space="mixed", recipe="quick", budget=300)
    assert model.schema.sizes == (0, 3, 2) and 200 < model.n_parameters <= 300
    gencomp.save(model, tmp_path)
    loaded, row = gencomp.load(tmp_path), pd.DataFrame({"size": ["?"], "colour": [""], "ok": ["y"]})
    assert torch.equal(loaded.log_prob(table), model.log_prob(table))
    filled = loaded.coding.decode(loaded.marginals(row))
    assert (filled["colour"][0], filled["size"][0]) == ("blue", pytest.approx(116, abs=2))
    with pytest.raises(InputError, match=r"'pink' \(row 1\), and the model knows only"):
        loaded.log_prob(row.assign(colour="pink"))
    with pytest.raises(InputError, match="takes binary and categorical variables, and not 'size'"):
        gencomp.fit(gencomp.RBM(), table, space="mixed")


def test_real_values_are_centred_before_they_are_rounded():
    near_zero = pd.DataFrame({"early": np.arange(200) < 90, "time": np.arange(200)})
    timestamps = near_zero.assign(time=near_zero.time + 1_700_000_000)
    answers = []
    for frame in (near_zero, timestamps):
        model = gencomp.fit(gencomp.DeepSPN(), frame, recipe="quick")
        mean = model.marginals(frame.assign(time=np.nan))[:, 1] - frame.time[0]
        answers.append((model.log_prob(frame), mean, model.sample(50)[:, 1] - frame.time[0]))
    torch.testing.assert_close(*answers, atol=0.01, rtol=0)
