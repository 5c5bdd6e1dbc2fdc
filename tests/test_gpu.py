"""What needs both devices. With a GPU at hand, the rest of the suite runs on it too."""

import pytest
import torch
from oracles import clustered_rows, hide
from test_families import FAMILIES

import gencomp
from gencomp.callbacks import resume
from gencomp.data.given import as_splits
from gencomp.families import family_named
from gencomp.fitting import gradient
from gencomp.models.capabilities import Normaliser
from gencomp.models.training import train

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

ROWS = clustered_rows(1100, 150, n_clusters=6, noise=0.25)
DATA = as_splits(ROWS[:1000], ROWS[:1000, 0], (ROWS[1000:], ROWS[1000:, 0]))


def prepared(name, **options):
    model = family_named(name)(epochs=4, **options)
    model.prepare(DATA, "quick", budget=6000)
    return model


@pytest.mark.parametrize("name", FAMILIES)
def test_a_checkpoint_scores_the_same_on_either_device(name, tmp_path):
    train(model := prepared(name), DATA, accelerator="gpu")
    gencomp.save(model, tmp_path)
    found = []
    for accelerator in ("cpu", "gpu"):
        loaded = gencomp.load(tmp_path, accelerator)
        assert loaded.device.type == accelerator.replace("gpu", "cuda")
        found.append(loaded.likelihood(hide(ROWS[1000:], 0.002)))
    error = 4 * sum(own.log_z_error for own in found) + 0.03 * model.can(Normaliser)
    assert found[0].mean == pytest.approx(found[1].mean, abs=error + 1e-4)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("rbm", {}),
        ("rbm", {"optimizer": "sgd", "momentum": 0.5, "clip_norm": 1}),
        ("bm", {"sites": 9}),
        ("spn", {"optimizer": "adam"}),
        ("rat_classifier", {"keep_sums": 0.5}),
    ],
)
def test_replayed_updates_equal_plain_ones(name, options, monkeypatch):
    train(replayed := prepared(name, **options), DATA)
    monkeypatch.setattr(gradient, "Replay", lambda function, generator: function)
    train(plain := prepared(name, **options), DATA)
    torch.testing.assert_close(replayed.state_dict(), plain.state_dict(), atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", ["rbm", "deep_spn", "rat_classifier"])
@pytest.mark.parametrize("devices", [("gpu", "cpu"), ("cpu", "gpu")])
def test_training_resumes_on_the_other_device(name, devices, tmp_path, monkeypatch):
    monkeypatch.setattr(resume, "SECONDS_BETWEEN_SAVES", 0)
    train(
        half := prepared(name), DATA, tmp_path / "last.ckpt", max_epochs=2, accelerator=devices[0]
    )
    train(whole := prepared(name), DATA, tmp_path / "last.ckpt", accelerator=devices[1])
    assert whole.options.epochs == 4 and whole.likelihood(ROWS).rows.isfinite().all()
    assert not torch.equal(*(next(model.parameters()).cpu() for model in (half, whole)))
