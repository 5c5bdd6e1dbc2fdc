from dataclasses import replace

import numpy as np
import pytest
import torch
from oracles import batch, circuit_values, clustered_rows, hide

import gencomp
from gencomp import InputError, RATClassifier
from gencomp.circuits.regions import Leaves, children_first
from gencomp.circuits.tasks import COUNT, Task
from gencomp.data.given import as_splits
from gencomp.data.shifting import shifted
from gencomp.evaluation.classification import auroc, classification
from gencomp.rows.batch import Batch

X = clustered_rows(500, 8, noise=0.3)
Y = np.array(["ant", "bee", "cat"])[(X[:, 0] + X[:, 5]).long()]


def as_regions(model):
    """The model's network with its numbers, and the logits that autograd can reach."""
    root, logits = model.layout.root(), []
    for region, at in zip(children_first(root), model.layout.table_starts, strict=True):
        leaf = isinstance(region, Leaves)
        flat = (
            model.leaf_logits[at // 2 :]
            if leaf
            else model.sum_logits[at - model.layout.n_leaf_entries :]
        )
        own = (
            flat[: region.n_parameters]
            .view(region.width, -1)
            .detach()
            .double()
            .cpu()
            .requires_grad_()
        )
        setattr(
            region, *(("probabilities", own.sigmoid()) if leaf else ("weights", own.softmax(1)))
        )
        logits.append((leaf, at, own))
    return root, logits


@pytest.mark.parametrize("weight", [1.0, 0.2])
def test_posterior_and_hybrid_gradient_equal_autograd(weight, device, monkeypatch):
    model = RATClassifier(n_replicas=2, n_inputs=3, n_sums=2, ce_weight=weight, keep_inputs=1)
    data, rows = as_splits(X, Y), hide(X[:70], 0.3).double()
    model.prepare(data)
    root, logits = as_regions(model.to(device))
    labels = data.train.labels[:70]
    joint = circuit_values(root.partitions[0][0], rows) * root.weights
    torch.testing.assert_close(
        model.predict_proba(rows).double(), joint / joint.sum(1, keepdim=True), atol=1e-5, rtol=0
    )
    cross_entropy = torch.nn.functional.cross_entropy(joint.log(), labels)
    (weight * cross_entropy - (1 - weight) * joint.sum(dim=1).log().mean() / 8).backward()

    idle = type("Idle", (), {"step": int})
    with torch.no_grad():
        model.fitting().update(
            model.distribution,
            idle,
            replace(batch(rows), labels=labels).to(device),
            torch.Generator(device),
        )
    for leaf, at, own in logits[:-1]:
        first = at // 2 if leaf else at - model.layout.n_leaf_entries
        found = (model.leaf_logits if leaf else model.sum_logits).grad[first:][: own.numel()]
        torch.testing.assert_close(found.double().cpu(), own.grad.flatten(), atol=1e-6, rtol=0)


def test_it_learns_named_classes_and_falls_back_on_their_shares(tmp_path):
    model = gencomp.fit(RATClassifier(), X[:400], Y[:400], (X[400:], Y[400:]), recipe="quick")
    gencomp.save(model, tmp_path)
    assert gencomp.load(tmp_path).predict(X[400:]) == Y[400:].tolist()
    shares = (np.unique(Y[:400], return_counts=True)[1] + 1) / 403
    assert model.predict_proba(np.full((1, 8), np.nan))[0].tolist() == pytest.approx(
        shares, abs=1e-5
    )


@pytest.mark.parametrize("keep", [{"keep_inputs": 1e-9}, {"keep_sums": 1e-9}, {"keep_sums": 0.1}])
@pytest.mark.parametrize("learn_variance", [False, True])
def test_dropout_never_gives_nan(keep, learn_variance):
    rows = torch.randn(64, 300, generator=torch.Generator().manual_seed(0)) ** 5
    options = {"depth": 3, "n_replicas": 2, "n_inputs": 3, "n_sums": 2, "learning_rate": 0.5}
    model = RATClassifier(epochs=20, decay=False, learn_variance=learn_variance, **options, **keep)
    gencomp.fit(model, rows, torch.arange(64) % 3)
    assert model.log_prob(rows).isfinite().all() and model.predict_proba(rows).isfinite().all()


def test_dropout_at_sums_is_the_same_in_both_passes_and_keeps_its_share(device):
    model = RATClassifier(depth=2, n_replicas=1, n_inputs=4, n_sums=4)
    model.prepare(as_splits(X, Y))
    codes = batch(X.repeat(24, 1)).to(device)
    task = Task(COUNT, torch.Generator().manual_seed(0), keep=0.7)
    counts, dropped = model.to(device).passes.expected_counts(codes, task)
    assert float(counts[: model.layout.n_leaf_entries].sum()) == pytest.approx(
        codes.values.numel(), 1e-4
    )
    ratios = (dropped - model.passes.log_prob(codes)).exp()
    assert float(ratios.mean()) == pytest.approx(0.7**3, abs=0.01)  # three regions on any path


@pytest.mark.parametrize(
    ("y", "message"),
    [(None, "needs labels"), (Y[:9], "one label for each"), ([None, *Y[1:]], "1 rows have no")],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(InputError, match=message):
        gencomp.fit(RATClassifier(), X, y)


def test_the_measures():
    probabilities = torch.tensor([[0.9, 0.1], [0.1, 0.9], [0.25, 0.75], [0.75, 0.25]])
    found = classification(probabilities, torch.tensor([0, 0, 1, 0]))
    assert (found["accuracy"], found["calibration_error"]) == pytest.approx((0.75, 0.325))
    assert auroc(torch.tensor([1.0, 2, 3]), torch.tensor([0.0, 2])) == pytest.approx(4.5 / 6)


def test_shifts_go_one_pixel_each_way_for_their_share(generator):
    moved = shifted(Batch(torch.arange(12.0).expand(20_000, -1)), (3, 4), 0.4, generator).values
    sources, counts = moved[:, 5].unique(return_counts=True)
    assert sources.tolist() == [1, 4, 5, 6, 9] and moved[:, 0].unique().tolist() == [0, 1, 4]
    assert (counts / 20_000).tolist() == pytest.approx([0.1, 0.1, 0.6, 0.1, 0.1], abs=0.02)
