"""The contract that every family keeps."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback, Trainer
from oracles import clustered_rows, fits, hide, posterior, states

import gencomp
from gencomp import InputError
from gencomp.callbacks import resume
from gencomp.data.given import as_splits
from gencomp.data.splits import Parts, Splits
from gencomp.families import TRAINED_FROM_DATA, family_named
from gencomp.fitting import pace
from gencomp.models.capabilities import Normaliser, Reconstruction
from gencomp.models.training import train

N, BUDGET = 7, 130
FAMILIES = TRAINED_FROM_DATA
GENERATIVE = {"rat_classifier": {"ce_weight": 0.0}}
NO_LATENTS = ("autoregressive", "pairwise", "tree")  # nothing to reconstruct a row from
VARIANTS = [(name, GENERATIVE.get(name, {})) for name in FAMILIES]
VARIANTS += [("spn", {"optimizer": "adam", "learning_rate": 0.03}), ("mixture", {"batch_size": 50})]
ROWS = clustered_rows(400, N)
ROWS[:, 0], ROWS[:, 1] = 0, 1
Y = ROWS[:, 2].long()
WHOLE = as_splits(ROWS, Y)
DATA = Splits(Parts(WHOLE.train[:300], WHOLE.train[300:350], WHOLE.train[350:], WHOLE.schema))


@pytest.fixture(scope="module", params=VARIANTS, ids=lambda v: " ".join([v[0], *v[1]]))
def make(request):
    name, options = request.param
    return lambda **more: family_named(name)(**options | more)


@pytest.fixture(scope="module")
def model(make):
    return gencomp.fit(make(), DATA, recipe="quick", budget=BUDGET)


def same_weights(first, second):
    pairs = zip(first.state_dict().values(), second.state_dict().values(), strict=True)
    return all(torch.equal(a.cpu(), b.cpu()) for a, b in pairs)


def test_probabilities_sum_to_one(model):
    assert float(model.log_prob(states(N)).exp().sum()) == pytest.approx(1, abs=1e-5)
    assert model.likelihood(ROWS).kind == "exact" and model.n_parameters <= BUDGET


def test_queries_equal_enumeration(model, monkeypatch):
    monkeypatch.setattr(model.distribution, "effort", 3, raising=False)
    rows = torch.cat([hide(ROWS[:40], 0.5), ROWS[:1], torch.full((1, N), torch.nan)])
    joint = model.log_prob(states(N)).exp()
    evidence, posteriors = map(torch.stack, zip(*(posterior(joint, r) for r in rows), strict=True))
    close = {"atol": 0.08 if model.can(Normaliser) else 1e-5, "rtol": 0}
    torch.testing.assert_close(model.log_prob(rows), evidence.log(), **close)
    torch.testing.assert_close(model.marginals(rows).double(), posteriors @ states(N), **close)


def test_calling_an_exact_model_gives_its_log_probability_and_the_true_gradient(model):
    rows = hide(ROWS[:40], 0.3)
    if model.can(Normaliser):
        with pytest.raises(InputError, match="cannot give a differentiable"):
            model(rows)
        return
    model, found = copy.deepcopy(model), model(rows).cpu()
    torch.testing.assert_close(found, model.log_prob(rows), atol=1e-5, rtol=0)
    gradients = torch.autograd.grad(model(rows).sum(), list(model.parameters()))
    scores = []
    with torch.no_grad():
        # In proportion to each value, since a mean near 0 has a steep logarithm.
        pairs = zip(model.parameters(), gradients, strict=True)
        steps = [
            1e-3 * slope.sign() * (value * (1 - value)).abs().clamp(max=1) for value, slope in pairs
        ]
        for sign in (1, -2):
            torch._foreach_add_(list(model.parameters()), steps, alpha=sign)
            scores.append(float(model.log_prob(rows).sum()))
    expected = sum(float((a * b).sum()) for a, b in zip(steps, gradients, strict=True))
    assert (scores[0] - scores[1]) / 2 == pytest.approx(expected, rel=0.05)


def test_samples_fit_and_follow_their_seed(model):
    joint = model.log_prob(states(N)).exp()
    assert fits(model.sample(5000), joint)
    row = torch.tensor([0, torch.nan, 1, *[torch.nan] * 4])
    assert fits(model.sample(2000, given=row[None]), posterior(joint, row)[1])
    assert torch.equal(model.sample(30, seed=1), model.sample(30, seed=1))
    assert not torch.equal(model.sample(30, seed=1), model.sample(30, seed=2))


def test_it_learns_from_complete_and_from_incomplete_rows(make, model):
    baseline = gencomp.fit(gencomp.Independent(), ROWS).likelihood(ROWS).mean
    gain = -0.05 if model.family == "independent" else 0.3
    assert model.likelihood(ROWS).mean > baseline + gain
    gappy = gencomp.fit(make(), hide(ROWS, 0.3), Y, recipe="quick", budget=BUDGET)
    assert gappy.likelihood(ROWS).mean > baseline + gain


def test_any_container_and_any_number_of_rows(model):
    expected = model.log_prob(ROWS[:3])
    for rows in (
        ROWS[:3].bool(),
        ROWS[:3].numpy().astype(int),
        ROWS[:3].tolist(),
        pd.DataFrame(ROWS[:3].numpy()),
    ):
        assert torch.equal(model.log_prob(rows), expected)
    assert model.log_prob(ROWS[:0]).shape == (0,)
    assert model.marginals(ROWS[:0]).shape == model.sample(0).shape == (0, N)
    if model.family in NO_LATENTS:
        assert not model.can(Reconstruction)
        return
    means = model.reconstruct(ROWS)
    assert ((means > 0.5) != ROWS).float().mean() < 0.35 and 0 <= means.min() <= means.max() <= 1


def test_bad_rows_are_refused(make, model):
    for rows, message in (
        (ROWS[:, :3], "3 variables"),
        (2 * ROWS, "must be 0, 1"),
        (ROWS[0], "rows, variables"),
    ):
        with pytest.raises(InputError, match=message):
            model.log_prob(rows)
    with pytest.raises(InputError, match="not fitted"):
        make().sample(1)


def test_it_is_saved_whole(model, tmp_path):
    gencomp.save(model, tmp_path)
    loaded = gencomp.load(tmp_path)
    assert type(loaded) is type(model) and loaded.options == model.options
    assert same_weights(loaded, model) and torch.equal(loaded.sample(9), model.sample(9))


def test_a_refused_fit_leaves_the_model_as_it_was(model):
    before, options = model.log_prob(ROWS), model.options
    with pytest.raises(InputError, match="budget=2"):
        gencomp.fit(model, ROWS[:, :5], Y, recipe="quick", budget=2)
    assert torch.equal(model.log_prob(ROWS), before) and model.options == options


def test_another_state_gives_that_model_or_is_refused(make, model):
    def prepared(rows, **options):
        return gencomp.fit(make(**options), rows, Y, recipe="quick", budget=BUDGET, seed=5)

    # Other rows and another seed give a circuit another graph.
    sizes = {key: own for key, own in model.options if key.startswith("n_")} | {"epochs": 1}
    other = prepared(ROWS.flip(1), **sizes)
    before = other.log_prob(ROWS)
    if [own.shape for own in other.state_dict().values()] == [
        own.shape for own in model.state_dict().values()
    ]:
        other.load_state_dict(model.state_dict())
        before = model.log_prob(ROWS)
    else:
        with pytest.raises(InputError, match="has the shape"):
            other.load_state_dict(model.state_dict())
    assert torch.equal(other.log_prob(ROWS), before)
    named = prepared(pd.DataFrame(ROWS.numpy(), columns=list("abcdefg")), **sizes)
    with pytest.raises(InputError, match="other variables"):
        named.load_state_dict(model.state_dict())


def test_torchs_default_type_changes_nothing(make, tmp_path):
    def answers():
        model = gencomp.fit(make(epochs=2), ROWS, Y, recipe="quick", budget=BUDGET)
        gencomp.save(model, tmp_path)
        model = gencomp.load(tmp_path, "cpu")
        return model.log_prob(gappy), model.marginals(gappy), model.sample(5)

    gappy = hide(ROWS[:9], 0.3)
    expected = answers()
    torch.set_default_dtype(torch.float64)
    try:
        torch.testing.assert_close(answers(), expected, atol=1e-4, rtol=0)
    finally:
        torch.set_default_dtype(torch.float32)


def test_resuming_ends_bit_identical(make, tmp_path, monkeypatch):
    def prepared():
        model = make(epochs=6)
        model.prepare(DATA, "quick", seed=3, budget=BUDGET)
        return model

    monkeypatch.setattr(resume, "SECONDS_BETWEEN_SAVES", 0)
    train(whole := prepared(), DATA, accelerator="cpu")
    save = resume.SaveLast.on_train_epoch_end

    def save_and_die(self, trainer, model):
        save(self, trainer, model)
        if trainer.current_epoch in (2, 5):
            raise MemoryError

    monkeypatch.setattr(resume.SaveLast, "on_train_epoch_end", save_and_die)
    for _ in range(2):
        with pytest.raises(MemoryError):
            train(prepared(), DATA, tmp_path / "last.ckpt", accelerator="cpu")
    train(resumed := prepared(), DATA, tmp_path / "last.ckpt", accelerator="cpu")
    assert same_weights(resumed, whole)


@pytest.mark.parametrize("validation", [None, (ROWS, Y)], ids=["joined epochs", "validated"])
def test_many_updates_to_a_step_change_nothing(make, validation, monkeypatch):
    def trained(**flags):
        model = make(epochs=3)
        data = as_splits(ROWS, Y, validation, labelled=model.uses_labels)
        model.prepare(data, "quick", budget=BUDGET)
        train(model, data, accelerator="cpu", **flags)
        return model

    validation = validation if not validation or make().uses_labels else ROWS
    monkeypatch.setattr(pace, "MOST_UPDATES", 3 if validation is not None else 9)
    assert same_weights(trained(), trained(callbacks=[Callback()]))


@pytest.mark.parametrize("shape", [(1, 1), (1, 5), (9, 1)])
def test_tiny_data(make, shape):
    model = gencomp.fit(make(epochs=2), np.ones(shape), np.ones(shape[0]), recipe="quick")
    assert float(model.log_prob(states(shape[1])).exp().sum()) == pytest.approx(1, abs=1e-5)


@pytest.mark.filterwarnings("ignore")
def test_a_plain_lightning_trainer_works(make, tmp_path):
    model = make(epochs=2)
    trainer = Trainer(max_epochs=2, logger=False, enable_checkpointing=False, accelerator="cpu")
    trainer.fit(model, DATA)
    trainer.save_checkpoint(tmp_path / "a.ckpt")
    assert same_weights(type(model).load_from_checkpoint(tmp_path / "a.ckpt"), model)


def test_early_stopping_returns_the_best_weights():
    noise = clustered_rows(80, 30, noise=0.5)
    fitted = [
        gencomp.fit(
            gencomp.SPN(n_components=6, batch_size=20, epochs=40, patience=patience),
            noise[:40],
            validation=noise[40:],
        )
        for patience in (3, 1000)
    ]
    last = gencomp.fit(gencomp.SPN(n_components=6, batch_size=20, epochs=40), noise[:40])
    scores = [model.likelihood(noise[40:]).mean for model in (*fitted, last)]
    assert scores[1] >= scores[0] > scores[2]
