"""`rank`, scikit-learn, and the user's own Trainer."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from commands import TABLE
from lightning.pytorch import LightningDataModule, Trainer
from oracles import clustered_rows, hide
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, StandardScaler
from test_outside import Linear
from torch.utils.data import DataLoader, TensorDataset

import gencomp
from gencomp.common import progress
from gencomp.sklearn import Classifier, Density

ROWS = clustered_rows(300, 10)
Y = ROWS[:, 0].long()
SILENT = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")


def test_rank_is_compare(call, table):
    call(f"compare {TABLE} models=[independent,mixture,rat_classifier] budget=100")
    expected = json.loads(next(Path("runs").glob("comparison-*.json")).read_text())
    models = ["independent", gencomp.Mixture, gencomp.RATClassifier(), Linear]
    with pytest.warns(UserWarning, match="Linear is left out. budget=20"):
        assert len(gencomp.rank(table[list("abcdef")], models[::3], 20, "quick", quiet=True)) == 1
    found = gencomp.rank(table, models[:3], 100, "quick", label="party")
    assert list(found.model) == [entry["result"]["model"] for entry in expected]
    assert list(found.test) == pytest.approx([entry["seeds"]["mean"] for entry in expected])
    assert list(found.tied) == list(found.behind.fillna(0) <= 2.364 * found.behind_error.fillna(0))
    assert not found.tied.all() and found.fitted[0].n_parameters == found.parameters[0]
    assert sorted(path.name for path in Path().iterdir()) == ["runs", "votes.csv"]


def test_a_search_finds_the_number_of_clusters():
    pipeline = make_pipeline(Binarizer(threshold=1), Density("mixture", recipe="quick", epochs=30))
    x = 5 * clustered_rows(600, 20).numpy()
    search = GridSearchCV(pipeline, {"density__n_components": [1, 3, 60]}, cv=2).fit(x)
    assert search.best_params_ == {"density__n_components": 3}
    assert search.best_estimator_[-1].sample(4).shape == (4, 20)


def test_cross_validation_scores_held_out_rows():
    x = hide(ROWS, 0.1).numpy()
    first, _ = cross_val_score(Density("independent", alpha=2), x, cv=2)
    assert first == gencomp.fit(gencomp.Independent(alpha=2), x[150:]).likelihood(x[:150]).mean
    assert clone(Density(Linear, mask="earlier")).get_params()["mask"] == "earlier"


def test_the_classifier_learns_the_irises_and_can_be_pickled():
    iris = load_iris(as_frame=True)
    names, pipeline = (
        iris.target_names[iris.target],
        make_pipeline(StandardScaler(), Classifier(recipe="quick")),
    )
    assert cross_val_score(pipeline, iris.data, names, cv=2).mean() > 0.88
    fitted = Classifier(epochs=5).fit(iris.data, names)
    assert np.array_equal(
        pickle.loads(pickle.dumps(fitted)).predict_proba(iris.data), fitted.predict_proba(iris.data)
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: gencomp.Independent(),
        lambda: gencomp.Mixture(n_components=3),
        lambda: gencomp.DeepSPN(epochs=5),
        lambda: gencomp.RBM(epochs=3, balancing_rounds=1),
        lambda: gencomp.RATClassifier(epochs=3),
        lambda: gencomp.Module(Linear, epochs=3),
    ],
    ids=["independent", "mixture", "deep_spn", "rbm", "rat_classifier", "module"],
)
def test_the_users_own_trainer_and_loader_give_the_same_fit(make):
    train, held_out = (
        DataLoader(TensorDataset(ROWS[rows], Y[rows]), 64, shuffle=rows.start is None)
        for rows in (slice(250), slice(250, None))
    )
    expected = gencomp.fit(make(), ROWS[:250], Y[:250], (ROWS[250:], Y[250:]), accelerator="cpu")
    trainer = Trainer(accelerator="cpu", **SILENT)
    trainer.fit(model := make(), train, held_out)
    assert torch.equal(model.log_prob(ROWS), expected.log_prob(ROWS))
    (scores,) = trainer.test(model, held_out, verbose=False)
    assert scores["test/log_likelihood"] == pytest.approx(expected.likelihood(ROWS[250:]).mean)


def test_a_trainers_epochs_end_the_schedule_and_any_datamodule_serves():
    class Own(LightningDataModule):
        def train_dataloader(self):
            return DataLoader(ROWS, 7)

    Trainer(max_epochs=4, accelerator="cpu", **SILENT).fit(model := gencomp.SPN(), Own())
    expected = gencomp.fit(gencomp.SPN(epochs=4), Own(), accelerator="cpu")
    assert torch.equal(model.log_prob(ROWS), expected.log_prob(ROWS))


def test_a_quiet_fit_shows_no_bar(monkeypatch, capsys):
    tqdm = progress.tqdm
    monkeypatch.setattr(progress, "tqdm", lambda *a, **options: tqdm(*a, **options | {"delay": 0}))
    for quiet in (False, True):
        gencomp.fit(gencomp.RBM(epochs=1, balancing_rounds=1), ROWS, quiet=quiet)
        assert ("".join(capsys.readouterr()) == "") == quiet
