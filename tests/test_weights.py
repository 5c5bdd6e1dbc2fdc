"""Counts, survey weights, and the weights of near copies."""

import numpy as np
import pandas as pd
import pytest
import torch
from commands import results
from oracles import clustered_rows
from test_families import FAMILIES, GENERATIVE

import gencomp
from gencomp import InputError
from gencomp.common.means import mean_and_error
from gencomp.data import weights as weighting
from gencomp.data.given import as_splits
from gencomp.families import family_named

ROWS = clustered_rows(400, 6)
RUN = "run data=file recipe=quick model=mixture model.n_components=2"


def fitted(name, rows, **keywords):
    model = family_named(name)(**GENERATIVE.get(name, {}))
    return gencomp.fit(model, rows, rows[:, 1].long(), recipe="quick", budget=130, **keywords)


def test_counts_equal_repeated_rows(generator):
    counts = torch.randint(4, (len(ROWS),), generator=generator)
    repeated = ROWS.repeat_interleave(counts, dim=0)
    counted, plain = fitted("mixture", ROWS, weights=counts), fitted("mixture", repeated)
    assert torch.equal(counted.log_prob(ROWS), plain.log_prob(ROWS))
    assert counted.likelihood(ROWS, counts).record() == plain.likelihood(repeated).record()
    assert counted.bic(ROWS, counts) == plain.bic(repeated)


def test_a_file_of_counts_runs_as_its_repeated_rows(call, table):
    counted = table[list("abcdef")].value_counts().reset_index()
    counted.to_csv("counted.csv", index=False)
    counted.loc[counted.index.repeat(counted.pop("count"))].to_csv("plain.csv", index=False)
    assert "count repeated rows" in call(f"{RUN} data.path=counted.csv data.weights=count")
    call(f"{RUN} data.path=plain.csv")
    first, second = results()
    assert first["test"] == second["test"]
    assert first["data"]["fingerprint"] == second["data"]["fingerprint"]


@pytest.mark.parametrize("name", FAMILIES)
def test_survey_weights_undo_a_biased_sample(name, generator):
    rows = (torch.rand(2000, 6, generator=generator) < 0.5).float()
    weights = 0.5 + 4 * rows[:, 0]
    found = fitted(name, rows, weights=weights).marginals(torch.full((1, 6), torch.nan))
    assert float(found[0, 0]) == pytest.approx(0.9, abs=0.04)


def test_the_scale_of_survey_weights_changes_nothing_but_their_pattern_does():
    weights = np.linspace(0.25, 2, len(ROWS))
    prints = [as_splits(ROWS, weights=w).fingerprint for w in (weights, 4 * weights, 1 + weights)]
    assert prints[0] == prints[1] != prints[2] != as_splits(ROWS).fingerprint
    assert as_splits(ROWS, weights=weights).train.total_weight == pytest.approx(len(ROWS))


def test_the_weighted_error_is_the_spread_of_the_weighted_mean(generator):
    values = torch.randn(2000, 500, generator=generator).double().numpy()
    weights = np.exp(0.4 * values)
    means, errors = np.array([*map(mean_and_error, values, weights)]).T
    assert errors.mean() == pytest.approx(means.std(), rel=5 / np.sqrt(2 * len(means)))


def test_survey_weights_reach_a_runs_figures(call, table):
    table.assign(w=np.where(table.a == "Yes", 2.5, 0.5)).to_csv("survey.csv", index=False)
    call(f"{RUN} data.path=survey.csv data.ignore=[id,party] data.weights=w hydra.run.dir=runs/a")
    scores, weights = (np.load(f"runs/a/test_{name}.npy") for name in ("scores", "weights"))
    (result,) = results()
    assert weights.max() == pytest.approx(5 * weights.min())
    assert result["test"]["log_likelihood"] == pytest.approx(np.average(scores, weights=weights))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "row 2 is -1"),
        ([1, 1, np.nan], "row 3"),
        ([1, 1], "each of the 3 rows"),
        ([0, 0, 0], "Every weight is 0"),
        ([1, 1, 10**15], "data.counts=false"),
        ("absent", "absent"),
    ],
)
def test_bad_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        gencomp.fit(gencomp.Independent(), pd.DataFrame({"a": list("xyx")}), weights=weights)


def test_near_copies_share_one_weight():
    rows = clustered_rows(weighting.ROWS_IN_CACHE + 50, 15, n_clusters=40)
    neighbours = ((rows[:, None] == rows).sum(dim=2) >= 12).sum(dim=1)
    assert torch.equal(as_splits(rows, reweight=True).train.weights, 1 / neighbours.double())


def test_queries_read_weights_as_the_fit_did(table):
    frame = table[list("abc")].assign(w=np.arange(200) % 7 + 20)
    scaled = (frame.w / frame.w.mean()).to_numpy()
    expected = gencomp.fit(gencomp.Mixture(n_components=1), frame[list("abc")], weights=scaled)
    for weights in ("w", frame.w):
        model = gencomp.fit(gencomp.Mixture(n_components=1), frame, weights=weights, counts=False)
        assert len(model.schema) == 3 and len(model.log_prob(frame)) == 200
        for asked in (None, "w", frame.w):
            assert model.bic(frame, asked) == pytest.approx(expected.bic(frame, scaled))


def test_a_series_in_another_order_is_refused(table):
    rows, numbers = table[list("abc")].sort_values("a"), pd.Series(np.arange(200) % 3)
    with pytest.raises(InputError, match=r"weights\.loc"):
        gencomp.fit(gencomp.Independent(), rows, weights=numbers)
    with pytest.raises(InputError, match=r"y\.loc"):
        gencomp.fit(gencomp.RATClassifier(), rows, numbers)
