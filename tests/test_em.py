import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from lightning.pytorch import Callback
from oracles import batch, clustered_rows, hide

import gencomp
from gencomp import Mixture
from gencomp.callbacks import history
from gencomp.data.given import as_splits
from gencomp.data.splits import Batches
from gencomp.em import mixture
from gencomp.em.loop import EM, ConvergenceWarning
from gencomp.families.mixture.distribution import BernoulliMixture
from gencomp.fitting.base import VALIDATION
from gencomp.models.recipes import Recipe
from gencomp.models.training import train

ROWS = clustered_rows(300, 10)


def standalone(model, rows=ROWS):
    codes = batch(rows)
    model.prepare(as_splits(rows))
    batches = Batches(codes, model.options.batch_size, model.seed)
    return EM(model, rows, model.fitting().schedule, model.seed).run(batches.of_epoch)


@pytest.mark.parametrize(("n_components", "sharpness"), [(3, 1), (400, 8)], ids=["dense", "sparse"])
def test_an_iteration_equals_the_textbook_formulas(n_components, sharpness, generator):
    means = (
        (sharpness * torch.randn(n_components, 60, generator=generator))
        .sigmoid()
        .clamp(1e-4, 1 - 1e-4)
    )
    log_weights = torch.randn(n_components, generator=generator).log_softmax(dim=0)
    own = means.repeat(1200 // n_components, 1)
    rows = hide((torch.rand(own.shape, generator=generator) < own).float(), 0.2)
    x, mu = rows.double()[:, None], means.double()
    joint = (x * mu.log() + (1 - x) * (1 - mu).log()).nansum(dim=2) + log_weights
    shares = joint.softmax(dim=1)
    ones, observed = shares.T @ x[:, 0].nan_to_num(), shares.T @ (~rows.isnan()).double()

    counts, log_prob = mixture.e_step(log_weights, means, batch(rows))
    new_log_weights, new_means = mixture.m_step(counts, 0.5, generator)
    torch.testing.assert_close(log_prob, joint.logsumexp(dim=1), atol=2e-4, rtol=0)
    torch.testing.assert_close(new_means.double(), (ones + 0.5) / (observed + 1), atol=1e-4, rtol=0)
    torch.testing.assert_close(
        new_log_weights.double().exp(), shares.mean(dim=0), atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("rows", [ROWS, hide(ROWS, 0.3)], ids=["complete", "missing"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Mixture(n_components=4, alpha=2, restarts=1, tolerance=1e-4, accelerate=False),
        lambda: gencomp.SPN(
            n_replicas=2, n_components=2, batch_size=300, epochs=30, step_size=1, last_step_size=1,
            momentum=0, alpha=0, sum_alpha=0, shrinkage=0,
        ),
    ],
    ids=["mixture", "circuit"],
)  # fmt: skip
def test_full_batch_em_never_lowers_its_objective(make, rows):
    gains = np.diff(standalone(make(), rows).objectives)
    assert gains.min() > -1e-5 and gains.sum() > 0.3


@pytest.mark.parametrize(
    "make",
    [
        lambda: Mixture(n_components=3, restarts=3),
        lambda: gencomp.DeepSPN(region_graph="random", epochs=3),
    ],
    ids=["mixture", "circuit"],
)
def test_the_callback_and_the_loop_agree_exactly(make):
    standalone(alone := make())
    driven = gencomp.fit(make(), ROWS, accelerator="cpu")
    assert torch.equal(alone.log_prob(ROWS), driven.log_prob(ROWS))


def test_restarts_keep_the_best():
    rows = clustered_rows(400, 20, n_clusters=16)
    scores = [
        gencomp.fit(Mixture(n_components=10, alpha=0, restarts=n), rows).likelihood(rows).mean
        for n in (1, 12)
    ]
    assert scores[1] > scores[0] + 0.01


def test_running_out_of_iterations_warns():
    with pytest.warns(ConvergenceWarning, match="raise epochs"):
        standalone(Mixture(n_components=4, epochs=2))


def test_an_empty_component_takes_half_of_the_largest(generator):
    counts = torch.tensor([[10.0, 4, 0], [0, 0, 0], [2, 2, 0]], dtype=torch.float64)
    log_weights, means = mixture.m_step(counts, 0, generator)
    assert (12 * log_weights.exp()).tolist() == pytest.approx([5, 5, 2])
    assert means[0] != means[1] and float(means[:2].mean()) == pytest.approx(0.4)


def test_the_papers_recipe_leaves_empty_components():
    def n_empty(**options):
        model = Mixture(n_components=40, **options)
        gencomp.fit(model, clustered_rows(60, 300), recipe="paper")
        return int((model.log_weights < -15).sum())

    assert n_empty() > 5 + n_empty(keep_empty=False)


def test_unsmoothed_with_more_components_than_rows_stays_finite():
    model = gencomp.fit(Mixture(n_components=20, alpha=0), torch.ones(5, 4))
    assert model.log_prob(torch.zeros(1, 4)).isfinite().all()
    assert model.likelihood(torch.ones(1, 4)).mean == pytest.approx(0, abs=1e-5)


def test_shrinkage_pulls_leaves_to_the_overall_rates():
    rows = (clustered_rows(2000, 8, noise=0.5) * clustered_rows(2000, 8, noise=0.5, seed=1)).round()
    model = gencomp.fit(gencomp.RATSPN(shrinkage=1e6, batch_size=2000, epochs=3), rows)
    overall = rows.mean(dim=0)[model.layout.leaf_owners()[1]]
    torch.testing.assert_close(model.leaf_logits.sigmoid().cpu(), overall, atol=0.002, rtol=0)


def test_memberships_reconstruction_and_max_product():
    model, rows = gencomp.fit(Mixture(n_components=3), ROWS), hide(ROWS[:30], 0.6)
    x, mu = rows.double()[:, None], model.means.double().cpu()
    terms = x * mu.log() + (1 - x) * (1 - mu).log()
    shares = (terms.nansum(dim=2) + model.log_weights.cpu()).softmax(dim=1)
    torch.testing.assert_close(model.memberships(rows).double(), shares, atol=1e-5, rtol=0)
    torch.testing.assert_close(model.reconstruct(rows).double(), shares @ mu, atol=1e-5, rtol=0)
    best_terms = torch.where(x.isnan(), torch.maximum(mu, 1 - mu).log(), terms)
    best = (best_terms.sum(dim=2) + model.log_weights.cpu()).argmax(dim=1)
    assert torch.equal(
        model.max_product(rows), torch.where(rows.isnan(), mu[best].round().float(), rows)
    )


def test_bic_counts_free_parameters_and_finds_the_number_of_clusters():
    models = [gencomp.fit(Mixture(n_components=k, restarts=3), ROWS) for k in (2, 3, 6)]
    bics = [model.bic(ROWS) for model in models]
    assert bics[1] == pytest.approx(-600 * models[1].likelihood(ROWS).mean + 32 * np.log(300))
    assert bics[1] == min(bics)


def test_an_epochs_time_includes_the_em_step_and_not_validation(monkeypatch):
    clock = [0.0]

    def ticking(seconds, method):
        def tick(*arguments):
            clock[0] += seconds
            return method(*arguments)

        return tick

    monkeypatch.setattr(history, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(BernoulliMixture, "e_step", ticking(1, BernoulliMixture.e_step))
    monkeypatch.setattr(Mixture, "likelihood", ticking(100, Mixture.likelihood))
    model, data = Mixture(epochs=3, tolerance=0, restarts=1), as_splits(ROWS, validation=ROWS)
    model.prepare(data)
    train(model, data, callbacks=[record := history.History(VALIDATION)])
    assert record.state["seconds"] == [1, 1, 1] and len(record.state["curve"]) == 3


def test_an_epoch_of_some_rows_ends_its_schedule_and_finds_the_clusters():
    model = Mixture(n_components=3, batch_size=20, epoch_rows=50, epochs=12, tolerance=0)
    seen, data = [], as_splits(ROWS)
    model.prepare(data)

    class Watch(Callback):
        def on_train_batch_end(self, trainer, model, outputs, batch, index):
            seen.append((len(batch), model._fitting.progress.finished))

    train(watched := copy.deepcopy(model), data, callbacks=[Watch()])
    train(model, data)
    sizes, finished = zip(*seen, strict=True)
    assert sizes == (20, 20, 10) * 12 * model.options.restarts and finished[-2:] == (False, True)
    assert torch.equal(model.means, watched.means)
    best = gencomp.fit(Mixture(n_components=3), ROWS).likelihood(ROWS).mean
    assert model.likelihood(ROWS).mean > best - 0.1


def test_a_recipes_updates_may_be_less_than_one_pass():
    recipe = Recipe("brief", {"any": {"deep_spn": {"updates": 3, "largest_batch": 30}}}, False)
    model = gencomp.DeepSPN()
    options = model.resolve(model.problem(as_splits(ROWS.repeat(100, 1)), recipe, None))
    assert (options.epochs, options.batch_size, options.epoch_rows) == (1, 30, 90)
