"""The compiled EM of latent classes."""

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Trainer
from oracles import clustered_rows, hide

import gencomp
from gencomp import InputError, Mixture
from gencomp.callbacks import resume
from gencomp.callbacks.history import History
from gencomp.data.given import as_splits
from gencomp.em.accelerated import SparseRows
from gencomp.fitting.base import VALIDATION
from gencomp.models.training import train
from gencomp.rows.batch import Batch

ROWS = hide(clustered_rows(300, 10), 0.1)
SIZES = (2, 5, 3, 2, 4)


def textbook(codes, weights, shares, probabilities, alpha):
    """The counts of rows, values and gaps, and the objective. A gap's code is -1."""
    ones = torch.cat([codes[:, [v]] == torch.arange(size) for v, size in enumerate(SIZES)], dim=1)
    joint = ones.double() @ probabilities.log().T + shares.log()
    posterior = (joint.softmax(dim=1) * weights[:, None]).T
    objective = joint.logsumexp(dim=1) @ weights + alpha * probabilities.log().sum()
    counts = posterior.sum(1, True), posterior @ ones.double(), posterior @ (codes < 0).double()
    return counts, float(objective / weights.sum())


def normalised(counts):
    return torch.cat([part / part.sum(1, True) for part in counts.split(SIZES, dim=1)], dim=1)


@pytest.mark.parametrize("n_classes", [1, 3, 19])
def test_iterations_equal_the_textbook_and_end_at_its_fixed_point(n_classes, generator):
    codes = torch.stack([torch.randint(size, (200,), generator=generator) for size in SIZES], 1)
    codes[torch.rand(codes.shape, generator=generator) < torch.tensor([0, 0.1, 0.8, 0, 0.3])] = -1
    weights = torch.rand(200, generator=generator).double() + 0.5
    sparse = SparseRows(Batch(codes.clamp(min=0).byte(), codes >= 0, weights), SIZES)
    shares = torch.rand(n_classes, generator=generator).double().softmax(dim=0)
    start = normalised(torch.rand(n_classes, sum(SIZES), generator=generator).double() + 0.01)

    def assert_follows(climb, shares, probabilities, tolerance):
        counts, objective = textbook(codes, weights, shares, probabilities, 0.3)
        torch.testing.assert_close(climb[:3], counts, atol=tolerance, rtol=0)
        assert climb.objectives[-1] == pytest.approx(objective, abs=1e-9)

    def m_step(climb):
        return climb.rows[:, 0] / climb.rows.sum(), normalised(climb.values + 0.3)

    first, second, last = (sparse.climb(shares, start, 0.3, n, 1e-13) for n in (1, 2, 5000))
    assert_follows(first, shares, start, 1e-9)
    assert_follows(second, *m_step(first), 1e-9)
    assert_follows(last, *m_step(last), 1e-3)
    assert last.has_settled and np.diff(last.objectives).min() > -1e-12


def test_defaults_reach_the_optimum_of_sparse_overlapping_classes():
    """On these, EM gains little an iteration while it is still far from its end."""
    rng = np.random.default_rng(0)
    rates = rng.beta(1, 12, 40) * rng.lognormal(0, 0.5, (4, 40))
    rows = (rng.random((4000, 40)) < rates[rng.integers(4, size=4000)]).astype(np.float32)
    model = gencomp.fit(Mixture(n_components=4, alpha=0, restarts=2), rows)
    x, means = torch.from_numpy(rows).double(), model.means.detach().double().cpu()
    shares, totals = model.class_shares().double(), []
    for _ in range(500):
        joint = x @ means.log().T + (1 - x) @ (-means).log1p().T + shares.log()
        totals.append(float(joint.logsumexp(dim=1).sum()))
        posterior = joint.softmax(dim=1)
        shares = posterior.mean(dim=0)
        means = (posterior.T @ x / posterior.sum(dim=0)[:, None]).clamp(1e-7, 1 - 1e-7)
    assert totals[-1] - totals[0] < 0.02


@pytest.mark.parametrize("kind", ["binary", "categorical"])
def test_it_ends_where_plain_em_does(kind):
    x = ROWS
    if kind == "categorical":
        x = pd.DataFrame((ROWS[:, :5] + ROWS[:, 5:]).numpy()).map("answer {}".format, "ignore")
    fast, plain = (
        gencomp.fit(Mixture(n_components=3, restarts=3, **options), x)
        for options in ({}, {"accelerate": False})
    )
    assert fast.options.accelerate
    torch.testing.assert_close(fast.profiles(), plain.profiles(), atol=5e-3, rtol=0)


def test_empty_classes_are_split_while_that_pays():
    rows = clustered_rows(60, 300)
    kept, split = (
        gencomp.fit(Mixture(n_components=40, start="uniform", restarts=1, keep_empty=keep), rows)
        for keep in (True, False)
    )
    assert split.likelihood(rows).mean > kept.likelihood(rows).mean + 5


@pytest.mark.filterwarnings("ignore")
def test_any_trainer_gives_the_same_fit_and_resumes_it(tmp_path, monkeypatch):
    def prepared():
        model = Mixture(n_components=6, restarts=5)
        model.prepare(data)
        return model

    def save_and_die(self, trainer, model):
        save(self, trainer, model)
        if trainer.current_epoch == 1:
            raise MemoryError

    data, save = as_splits(ROWS, validation=ROWS), resume.SaveLast.on_train_epoch_end
    train(alone := prepared(), data)
    Trainer(logger=False, enable_checkpointing=False, max_epochs=-1).fit(own := prepared(), data)
    monkeypatch.setattr(resume, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(resume.SaveLast, "on_train_epoch_end", save_and_die)
    with pytest.raises(MemoryError):
        train(prepared(), data, tmp_path / "last.ckpt")
    train(resumed := prepared(), data, tmp_path / "last.ckpt")
    for model in (own, resumed):
        torch.testing.assert_close(model.means.cpu(), alone.means.cpu(), atol=1e-5, rtol=0)
        assert model.details() == alone.details()


def test_the_curve_has_each_restarts_optimum():
    model, data = Mixture(n_components=3, restarts=4), as_splits(ROWS, validation=ROWS)
    model.prepare(data)
    train(model, data, callbacks=[history := History(VALIDATION)])
    best = pytest.approx(model.likelihood(ROWS).mean, abs=0.01)
    assert history.state["curve"] == [[restart, best] for restart in (1, 2, 3, 4)]


@pytest.mark.filterwarnings("ignore::gencomp.em.loop.ConvergenceWarning")
@pytest.mark.parametrize("options", [{"batch_size": 50}, {"patience": 2}, {"tolerance": 0}])
def test_what_it_cannot_do_is_left_to_plain_em_or_refused(options):
    assert not gencomp.fit(Mixture(epochs=40, restarts=1, **options), ROWS).options.accelerate
    with pytest.raises(InputError, match="accelerate takes"):
        gencomp.fit(Mixture(accelerate=True, **options), ROWS)
