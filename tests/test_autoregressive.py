"""Autoregressive models against enumeration, and each option against a known answer."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import SIGNIFICANCE, clustered_rows, hide
from scipy import optimize, special, stats

import gencomp
from gencomp import InputError
from gencomp.callbacks import resume
from gencomp.data.given import as_splits
from gencomp.families.autoregressive import training
from gencomp.families.autoregressive.model import Autoregressive
from gencomp.families.autoregressive.optimizer import orthogonalised
from gencomp.models.recipes import Recipe
from gencomp.models.training import train
from gencomp.rows.schema import Schema

MIXED, ORDERS = (3, 2, 4, 2, 3), ("dependence", "entropy", "given", "random")
SHARED = {"n_channels": 6, "n_hidden": 5}
ARCHITECTURES = {
    "linear": ((2,) * 6, None, {"n_hidden": 0}),
    "hidden units alone": ((2,) * 6, None, {"n_hidden": 9, "n_direct": 0}),
    "categorical linear": (MIXED, None, {"n_hidden": 0}),
    **{order: (MIXED, None, {"n_hidden": 7, "n_direct": 30, "order": order}) for order in ORDERS},
    "image": ((2,) * 9, (3, 3), SHARED | {"radius": 1}),
    "categorical image": ((3,) * 6, (3, 2), SHARED | {"n_layers": 1}),
    "colour image": ((2,) * 8, (2, 2, 2), SHARED | {"n_layers": 0}),
}
PLAIN = {"n_hidden": 0, "l1_penalty": 0, "l2_penalty": 0, "batch_size": "off"}


def every_row(sizes):
    return torch.tensor(list(itertools.product(*map(range, sizes))), dtype=torch.float64)


def prepared(rows, sizes, shape=None, budget=None, seed=0, **options):
    model, schema = Autoregressive(**options), replace(Schema.of_sizes(sizes), image_shape=shape)
    model.prepare(as_splits(rows, schema=schema), budget=budget, seed=seed)
    return model


def scrambled(sizes, shape, options, scale=0.5):
    """With random parameters, so that every path through the network matters."""
    generator = torch.Generator().manual_seed(0)
    rows = torch.stack([torch.randint(size, (30,), generator=generator) for size in sizes], dim=1)
    model = prepared(rows, sizes, shape, **options)
    for parameter in model.parameters():
        parameter.data.normal_(0, scale, generator=generator)
    return model


@pytest.fixture(params=ARCHITECTURES)
def model(request):
    return scrambled(*ARCHITECTURES[request.param])


def joint_given(model, rows):
    """(rows, states): p(state) where it agrees with the row, and else 0."""
    states = every_row(model.schema.sizes)
    agree = ((states == rows[:, None]) | rows[:, None].isnan()).all(dim=2)
    return agree * model.log_prob(states).exp()


def true_marginals(model, rows):
    joint, states = joint_given(model, rows), every_row(model.schema.sizes)
    one_hot = torch.nn.functional.one_hot(states.long()).double()
    means = torch.einsum("rs,svk->rvk", joint / joint.sum(dim=1, keepdim=True), one_hot)
    return means[:, :, 1] if model.schema.is_binary else means


def fit_their_distribution(samples, probabilities, sizes):
    places = np.ravel_multi_index(np.asarray(samples).astype(int).T, sizes)
    counts = np.bincount(places, minlength=len(probabilities))
    expected = (probabilities / probabilities.sum()).numpy() * len(samples)
    rare = expected < 5
    counts, expected = (np.append(x[~rare], x[rare].sum()) for x in (counts, expected))
    statistic = ((counts - expected) ** 2 / np.maximum(expected, 1)).sum()
    return stats.chi2.sf(statistic, len(counts) - 1) > SIGNIFICANCE


def fit(rows, **options):
    return gencomp.fit(Autoregressive(**options), rows, quiet=True)


def test_it_sums_to_one_and_its_samples_fit(model):
    sizes = model.schema.sizes
    joint = model.log_prob(every_row(sizes)).exp()
    assert float(joint.sum()) == pytest.approx(1, abs=1e-5)
    assert fit_their_distribution(model.sample(20_000), joint, sizes)


def test_the_cursor_gives_the_conditionals_of_the_whole_pass(model):
    network, values = model.network, every_row(model.schema.sizes).long()
    with torch.no_grad():
        whole, cursor = network(values), network.cursor(len(values))
        for step, variable in enumerate(network.order.tolist()):
            logits, expected = cursor.logits(step), whole[:, variable]
            if logits.shape[1] == 1 < expected.shape[1]:
                expected = expected[:, 1:]
            torch.testing.assert_close(logits, expected[:, : logits.shape[1]], atol=1e-4, rtol=1e-5)
            cursor.write(step, values[:, variable])


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_every_counted_parameter_is_alive(name):
    model = scrambled(*ARCHITECTURES[name], scale=0.05)
    for title, parameter in model.named_parameters():
        parameter.data += title.endswith("bias")  # no unit is off
    model(every_row(model.schema.sizes)[1::7]).square().sum().backward()
    alive = sum(int(p.grad.count_nonzero()) for p in model.parameters() if p.numel())
    assert alive == model.n_parameters


def test_few_gaps_are_summed_exactly(model):
    rows = hide(model.sample(20).double(), 0.5)
    likelihood, evidence = model.likelihood(rows), joint_given(model, rows).sum(dim=1)
    assert likelihood.kind == "exact"
    torch.testing.assert_close(likelihood.rows, evidence.log(), atol=1e-5, rtol=0)
    expected = true_marginals(model, rows)
    torch.testing.assert_close(model.marginals(rows).double(), expected, atol=1e-5, rtol=0)
    drawn = model.sample(1000, given=rows[:1])
    assert fit_their_distribution(drawn, joint_given(model, rows[:1])[0], model.schema.sizes)


def test_particles_are_unbiased(model):
    model.effort = 4 / model.n_particles
    row = model.sample(1).double()
    row[0, model.network.order[[0, 2, -2]]] = torch.nan
    likelihood = model.likelihood(row.expand(4000, -1))
    ratios = likelihood.rows.exp() / joint_given(model, row).sum()
    assert likelihood.kind == "estimate"
    assert abs(ratios.mean() - 1) < 5 * ratios.std() / len(ratios) ** 0.5


def test_estimates_have_an_error_a_check_and_a_gradient(tmp_path):
    model = scrambled((2,) * 12, None, {"n_hidden": 8, "n_direct": 66, "order": "given"}, scale=1)
    rows = model.sample(40).double()
    rows[:, [0, 1, 2, 3, 4, 5, 7, 8, 10]] = torch.nan
    exact, exact_gradient = (
        model.likelihood(rows),
        torch.autograd.grad(model(rows).mean(), model.network.bias),
    )
    model.effort = 0.25
    estimate = model.likelihood(rows)
    assert (exact.kind, estimate.kind, estimate.trusted) == ("exact", "estimate", True)
    assert abs(estimate.mean - exact.mean) < 5 * estimate.standing.error
    spread = float((estimate.rows - exact.rows).square().sum().sqrt()) / len(rows)
    assert 1 / 3 < estimate.standing.error / spread < 3
    assert (model.marginals(rows) - true_marginals(model, rows)).abs().mean() < 0.05
    gradient = torch.autograd.grad(model(rows).mean(), model.network.bias)
    torch.testing.assert_close(gradient, exact_gradient, atol=0.06, rtol=0)
    model.effort = 0.001
    gencomp.save(model, tmp_path)
    for poor in (model, gencomp.load(tmp_path)):
        assert "raise the effort" in poor.likelihood(rows).standing.failure


def test_a_binary_input_has_a_gradient_among_categorical_ones():
    model = scrambled((3, 2), None, {"n_hidden": 0, "order": "given"})
    rows = torch.tensor([[2.0, 0], [2, 1]], requires_grad=True)
    scores = model(rows)
    (slopes,) = torch.autograd.grad(scores.sum(), rows)
    assert slopes[:, 1].tolist() == pytest.approx([float(scores.detach().diff())] * 2, abs=1e-5)


@pytest.mark.parametrize("budget", [2000, 7000, 70_000, 707_664])
@pytest.mark.parametrize(
    ("sizes", "shape"), [((2,) * 784, (28, 28)), ((2,) * 100, None), ((21,) * 9 + (2,), None)]
)
def test_it_fills_its_budget(sizes, shape, budget):
    model = prepared(np.zeros((2, len(sizes))), sizes, shape, budget)
    assert 0.85 * budget < model.n_parameters <= budget
    assert bool(model.options.n_channels) == (shape is not None and budget > 2000)


def chain(n_rows, flips):
    """Each variable is the one before it, flipped at its own rate."""
    return (np.random.default_rng(0).random((n_rows, len(flips))) < flips).cumsum(axis=1) % 2


def test_orders_and_direct_weights_follow_the_rows():
    def order(rows, **options):
        return prepared(rows, (2,) * rows.shape[1], **options).network.order.tolist()

    shuffle = [3, 0, 4, 2, 1]
    rows = chain(4000, [0.5, 0.2, 0.05, 0.1, 0.25])[:, shuffle]
    assert [shuffle[place] for place in order(rows)] == [2, 1, 3, 0, 4]
    assert order(rows, order="given") == [0, 1, 2, 3, 4]
    assert order(rows, order="random", seed=1) != order(rows, order="random", seed=2)
    rare = np.random.default_rng(0).random((2000, 3)) < [0.5, 0.95, 0.2]
    assert order(rare, order="entropy") == [1, 2, 0]
    network = prepared(
        chain(4000, [0.5, 0.3, 0.3, 0.3]), (2,) * 4, order="given", n_direct=3
    ).network
    assert [divmod(place, 4) for place in network.direct_places.tolist()] == [
        (0, 1),
        (1, 2),
        (2, 3),
    ]


@pytest.mark.parametrize("option", ["l1_penalty", "l2_penalty"])
def test_a_linear_model_is_penalised_logistic_regression(option):
    rows = chain(200, [0.5, 0.2])

    def loss(parameters):
        bias, weight = parameters
        logits = (bias + weight * rows[:, 0]) * (2 * rows[:, 1] - 1)
        penalty = abs(weight) if option == "l1_penalty" else weight**2 / 2
        return 10 * penalty - special.log_expit(logits).sum()

    model = fit(rows, **PLAIN | {option: 10}, order="given", learning_rate=0.2, epochs=150)
    expected = optimize.minimize(loss, [0, 1], method="Nelder-Mead").x[1]
    assert model.network.direct_weights.item() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", ["given", "image"])
def test_weight_decay_shrinks_the_weights_and_leaves_the_biases(name):
    sizes, shape, options = ARCHITECTURES[name]
    data = as_splits(every_row(sizes), schema=replace(Schema.of_sizes(sizes), image_shape=shape))
    options = options | {"epochs": 1, "batch_size": "off", "learning_rate": 0.1}
    start = Autoregressive(**options)
    start.prepare(data)
    free, decayed = (fit(data, **options, weight_decay=decay).cpu() for decay in (0, 100))
    for (title, before), a, b in zip(
        start.named_parameters(), free.parameters(), decayed.parameters(), strict=True
    ):  # the first update has a hundredth of the rate
        torch.testing.assert_close(a - b, 0.1 * before * title.endswith("weights"))


def test_dropout_keeps_the_mean_logit_and_stays_out_of_queries():
    model = scrambled((2,) * 4, None, {"n_hidden": 6, "dropout": 0.5})
    values = torch.ones(4000, 4)
    with torch.no_grad():
        expected, noisy = model.network(values[:1])[0], model.network(values, 0.5)
    assert noisy.std(dim=0).max() > 0.01
    assert ((noisy.mean(dim=0) - expected).abs() <= 1e-5 + 5 * noisy.std(dim=0) / 4000**0.5).all()
    model.train()
    assert torch.equal(model.log_prob(values[:9]), model.log_prob(values[:9]))


def test_hidden_units_learn_what_a_linear_model_cannot():
    pairs = every_row((2, 2)).repeat(8, 1)
    rows = torch.cat([pairs, pairs.sum(dim=1, keepdim=True) % 2], dim=1)
    options = PLAIN | {"learning_rate": 0.2, "epochs": 100, "dropout": 0}
    found = [fit(rows, **options | {"n_hidden": n}).likelihood(rows).mean for n in (0, 16)]
    assert found == pytest.approx([-3 * np.log(2), -2 * np.log(2)], abs=0.02)


def test_training_recovers_a_dependence_through_gaps():
    """The first variable is hidden mostly where the second is 1, so complete rows would mislead."""
    rows = chain(4000, [0.5, 0.1]).astype(float)
    rows[(rows[:, 1] == 1) & (np.arange(4000) % 4 > 0), 0] = np.nan
    model = fit(rows, **PLAIN, order="given", learning_rate=0.3, epochs=120)
    found = model.log_prob(every_row((2, 2))).exp().tolist()
    assert found == pytest.approx([0.45, 0.05, 0.05, 0.45], abs=0.04)


@pytest.mark.parametrize("radius", [1, 2])
def test_the_shared_layers_see_as_far_as_the_radius(radius):
    model = scrambled((2,) * 49, (7, 7), SHARED | {"radius": radius}, scale=0.3)
    model.network.context_weights.data.zero_()
    model.network.left_weights.data.zero_()
    values = torch.rand(20, 49, requires_grad=True)
    (slopes,) = torch.autograd.grad(model.network(values)[:, 24].sum(), values)
    near = [p for p in range(24) if max(abs(p // 7 - 3), abs(p % 7 - 3)) <= radius]
    assert slopes.any(dim=0).nonzero()[:, 0].tolist() == near


@pytest.mark.parametrize("mixed", [False, True])
def test_images_are_learnt_in_either_precision_and_scored_in_float32(mixed, monkeypatch, tmp_path):
    monkeypatch.setattr(training, "has_bfloat16", lambda device: True)
    centres = clustered_rows(600, 9, noise=0)
    images = clustered_rows(600, 9, noise=0.05)
    options = {"n_channels": 16, "n_hidden": 16, "epochs": 50, "learning_rate": 0.05}
    model = fit(images.view(-1, 3, 3), **options, batch_size=150, mixed_precision=mixed)
    flips = (images[:, None] != centres.unique(dim=0)).sum(dim=2).double()
    truth = (0.05**flips * 0.95 ** (9 - flips)).mean(dim=1).log().mean()
    assert model.likelihood(images).mean == pytest.approx(float(truth), abs=0.15)
    assert float(model.log_prob(every_row((2,) * 9)).exp().sum()) == pytest.approx(1, abs=1e-5)
    gencomp.save(model, tmp_path)
    assert torch.equal(gencomp.load(tmp_path).sample(9), model.sample(9))


def test_the_image_network_resumes_bit_identical(tmp_path, monkeypatch):
    data = as_splits(hide(clustered_rows(40, 9), 0.2).view(-1, 3, 3))
    whole, first, resumed = (Autoregressive(**SHARED, epochs=4, dropout=0.2) for _ in range(3))
    for model in (whole, first, resumed):
        model.prepare(data)
    monkeypatch.setattr(resume, "SECONDS_BETWEEN_SAVES", 0)
    train(whole, data, accelerator="cpu")
    train(first, data, tmp_path / "last.ckpt", accelerator="cpu", max_epochs=2)
    train(resumed, data, tmp_path / "last.ckpt", accelerator="cpu")
    assert all(map(torch.equal, resumed.parameters(), whole.parameters()))
    assert not torch.equal(first.network.hidden_weights, whole.network.hidden_weights)


def test_a_very_wide_table_is_not_paired():
    options = prepared(np.zeros((2, 5000)), (2,) * 5000, budget=50_000).options
    assert (options.n_hidden, options.n_direct, options.order) == (8, 0, "given")


def test_orthogonalising_keeps_the_singular_vectors_and_evens_the_values(generator):
    matrices = torch.randn(2, 12, 5, generator=generator, dtype=torch.float64)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    core = left.mT @ orthogonalised(matrices) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(core, values.diag_embed())
    assert 0.6 < values.min() <= values.max() < 1.25


def test_a_table_has_a_search_and_images_have_none():
    for shape, n_candidates in (((50, 36), 4), ((50, 6, 6), 1)):
        model = Autoregressive()
        problem = model.problem(as_splits(np.zeros(shape)), Recipe.named("tuned"), 5000)
        assert len(model.search(problem)) == n_candidates


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (None, {"n_direct": 7}, "allow 6"),
        (None, {"n_channels": 4}, "give an image_shape"),
        ((2, 2), {"n_channels": 4, "n_hidden": 0}, "are MADE's"),
        ((2, 2), {"n_channels": 4, "order": "random"}, "are MADE's"),
    ],
)
def test_options_that_do_not_suit_are_refused(shape, options, message):
    with pytest.raises(InputError, match=message):
        prepared(np.zeros((2, 4)), (2,) * 4, shape, **options)


def test_the_default_penalties_do_not_flatten_a_tiny_table():
    rows = clustered_rows(2060, 7, n_clusters=2)
    scores = [
        gencomp.fit(model, rows[:60], recipe="quick").likelihood(rows[60:]).mean
        for model in (gencomp.Autoregressive(), gencomp.Autoregressive(l1_penalty=2, l2_penalty=3))
    ]
    assert scores[0] > scores[1]
