import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import TABLE, results
from oracles import clustered_rows, log_unnormalised, states

import gencomp
from gencomp.data.folds import folds_of
from gencomp.data.given import as_splits
from gencomp.gibbs.machine import Machine
from gencomp.jobs.run import Training

TUNED = TABLE.replace("quick", "tuned")


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("gencomp.jobs.compare._write_report", lambda *_: "none")


def stored():
    (path,) = Path("runs").glob("comparison-*.json")
    folder = path.with_suffix("")
    return (
        json.loads(path.read_text()),
        json.loads((folder / "comparison.json").read_text()),
        folder,
    )


def test_every_family_is_ranked_within_the_budget_and_the_next_command_works(call):
    short = (f"+model.{name}.epochs=20" for name in ("rbm", "bm", "pairwise", "autoregressive"))
    shown = call(f"compare {TABLE} budget=100 {' '.join(short)}")
    ranking, record, folder = stored()
    assert len(ranking) == 9 and ranking[-1]["model"] == "independent"
    assert all(point["parameters"] <= 100 for point in record["frontier"])
    verdict, tied = record["verdict"], [entry for entry in ranking if entry["tied"]]
    assert verdict["best"] == ranking[0]["model"] and len(verdict["tied"]) == len(tied)
    assert verdict["smallest"] == min(tied, key=lambda e: e["result"]["parameters"])["model"]
    scores = {entry["model"]: entry["seeds"]["mean"] for entry in ranking}
    exact = max(scores[name] for name in ("independent", "tree", "mixture", "spn", "deep_spn"))
    sampled = max(scores[name] for name in ("rbm", "bm", "pairwise", "autoregressive"))
    assert scores[verdict["exact"]] == exact
    assert verdict["cost"]["mean"] == pytest.approx(sampled - exact)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert all(verdict["sentences"][0] in text for text in (shown, page))
    assert (folder / "figures" / "frontier.png").exists()
    call(shown.split("python -m gencomp.")[-1])
    expected = gencomp.load(ranking[0]["folder"]).log_prob(pd.read_csv("votes.csv"))
    assert np.allclose(pd.read_csv("scores.csv").log_probability, expected)


def test_each_row_is_tested_once_by_a_model_that_never_saw_it():
    whole = as_splits(states(5)[:23])

    def codes(rows):
        return {tuple(row) for row in rows.values.tolist()}

    folds = folds_of(whole, 5, 0)
    assert sorted(torch.cat([fold.places for fold in folds]).tolist()) == list(range(23))
    for searching, testing, places in folds:
        train, validation, test = map(codes, searching.parts[:3])
        assert len(train) + len(validation) + len(test) == len(train | validation | test) == 23
        assert codes(testing.train) == train | validation
        assert torch.equal(testing.test.values, whole.train.values[places])


def test_a_small_table_is_cross_validated_and_refitted(call, table, monkeypatch):
    line = f"compare {TUNED} models=[independent,tree] +model.tree.alpha=1 seeds=[0,1]"
    assert "Each of the 200 rows was tested once" in call(line)
    ranking, _, folder = stored()
    x = (table[list("abcdef")] == "Yes").to_numpy()
    scores = np.empty(200)
    for fold in folds_of(as_splits(x), 5, 0):
        rates = (np.delete(x, fold.places, 0).sum(0) + 1) / 162
        scores[fold.places] = np.log(np.where(x[fold.places], rates, 1 - rates)).sum(1)
    assert ranking[1]["seeds"]["test"] == pytest.approx([scores.mean()] * 2)
    refit = gencomp.load(ranking[1]["folder"])
    assert np.allclose(refit.means.detach(), (x.sum(0) + 1) / 202)
    assert gencomp.load(folder).name == "tree" and len(gencomp.results("runs")) == 2
    monkeypatch.setattr(Training, "_train", None)  # nothing is left to train
    monkeypatch.setattr("gencomp.jobs.compare._write_report", lambda *_: "none")
    assert "Reused from earlier runs: tree, independent" in call(line)


def test_the_test_rows_choose_nothing(call, table, no_report):
    table[:150].to_csv("votes.csv", index=False)
    chosen = []
    for name, test in (("usual", table[150:]), ("flipped", table[150:].assign(a=table.b, c="No"))):
        test.to_csv("test.csv", index=False)
        call(f"compare {TUNED} data.test_path=test.csv models=[mixture] runs={name}")
        chosen += [(result["options"], result["validation"]) for result in results(name)]
    assert chosen[: len(chosen) // 2] == chosen[len(chosen) // 2 :]


def test_budgets_give_a_full_run_at_each_size():
    table = gencomp.rank(clustered_rows(600, 9), ["mixture"], recipe="quick", budgets=[30, 10, 20])
    frontier = pd.DataFrame(table.attrs["frontier"])
    assert list(frontier.parameters) == [10, 20, 30] and set(frontier.training) == {"full"}
    assert frontier.test.is_monotonic_increasing and table.test[0] == frontier.test[2]
    assert table.attrs["verdict"].startswith("The best model is mixture")


def test_the_default_ceiling_does_not_decide():
    x = clustered_rows(400, 30, n_clusters=40, noise=0.01)  # the ceiling holds 17 components
    table = gencomp.rank(x, ["mixture"], folds=1)
    assert table.fitted[0].options.n_components >= 34


def drawn_from(family, generator):
    if family == "mixture":
        return clustered_rows(900, 8)
    if family == "tree":
        return (torch.rand(900, 8, generator=generator) < 0.15).cumsum(dim=1) % 2
    weights = 3 * torch.randn(8, 3, generator=generator).sign()
    machine = Machine(weights, -weights.sum(dim=1) / 2, -weights.sum(dim=0) / 2)
    shares = log_unnormalised(machine).softmax(0)
    return states(8)[shares.multinomial(900, True, generator=generator)]


@pytest.mark.parametrize("family", ["mixture", "tree", "rbm"])
def test_the_true_family_wins_or_ties(family, generator):
    models = ["independent", "tree", "mixture", "rbm"]
    table = gencomp.rank(drawn_from(family, generator), models, folds=1).set_index("model")
    behind, error = table.behind.fillna(0), table.behind_error.fillna(0)
    assert behind[family] <= min(5 * error[family], behind["independent"] / 3)


def test_one_test_row_tells_nothing_apart():
    rows = [[0, 0, 1], [1, 1, 0], [0, 0, 0], [1, 1, 1]]
    assert gencomp.rank(np.array(rows), ["independent", "tree"], folds=1).tied.all()


def test_a_budget_that_is_too_small_does_not_spoil_one_that_suffices():
    table = gencomp.rank(clustered_rows(50, 6), ["independent"], budgets=[5, 6], recipe="quick")
    assert list(table.parameters) == [6] and not table.reused[0]


def test_a_model_that_cannot_fit_is_left_out_with_its_reason():
    models = ["independent", gencomp.Mixture(n_components=10**12)]
    with pytest.warns(UserWarning, match="mixture is left out.*GB of memory"):
        table = gencomp.rank(clustered_rows(50, 4), models, recipe="quick")
    assert list(table.model) == ["independent"]


@pytest.mark.parametrize(
    ("launcher", "tasks"),
    [
        ("launcher=joblib hydra.launcher.n_jobs=2", "processes"),
        ("hydra/launcher=submitit_local hydra.launcher.timeout_min=7 -m", "cluster"),
    ],
)
def test_a_launcher_serves_the_candidates(call, no_report, monkeypatch, launcher, tasks):
    from gencomp.jobs import comparison, workers

    asked = []

    def spy(settings):
        asked.append(settings)
        return getattr(workers, tasks)(settings)

    # One candidate: each process takes seconds to start.
    line = f"compare {TABLE} models=[mixture] budgets=[21]"
    call(f"{line} runs=alone")
    monkeypatch.setattr(comparison, tasks, spy)
    monkeypatch.setattr(Training, "_train", None)  # so only another process can train
    call(f"{line} {launcher}")
    assert asked == [2] or asked[0]["timeout_min"] == 7
    assert results()[0]["test"] == pytest.approx(results("alone")[0]["test"])
