import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from commands import TABLE, results
from filelock import FileLock
from test_families import NO_LATENTS

import gencomp
from gencomp.families import TRAINED_FROM_DATA


@pytest.mark.parametrize("model", TRAINED_FROM_DATA)
def test_an_image_run_leaves_a_whole_folder(call, model):
    shown = call(f"run {TABLE} model={model} data.image_shape=[2,3] trainer.max_epochs=2")
    (result,), (folder,) = results(), Path("runs").iterdir()
    assert (result["format"], result["model"], result["options"]["epochs"]) == (2, model, 2)
    assert set(result["completion"]) == {"left", "bottom"}
    reconstructs, error = model not in NO_LATENTS, result["reconstruction"]
    assert 0 <= error <= 100 if reconstructs else error is None
    assert f"{result['test']['log_likelihood']:.2f}" in shown and "exact" in shown
    test = gencomp.TableData("votes.csv", ignore="id", label="party").rows.test
    assert np.array_equal(np.load(folder / "test_scores.npy"), gencomp.load(folder).log_prob(test))
    assert len(list(folder.glob("pictures/*.png"))) >= 3 + reconstructs
    assert list(folder.glob("logs/*/metrics.csv"))


@pytest.mark.filterwarnings("ignore:EM had not converged")
def test_the_papers_recipe(call):
    paper = TABLE.replace("quick", "paper")
    call(f"run -m {paper} model=mixture,spn trainer.max_epochs=2")
    call(f"run {paper} model=rbm model.epochs=1 ais.steps=20")
    mixture, rbm, spn = results()
    assert mixture["options"]["start"] == "uniform" and spn["options"]["optimizer"] == "adam"
    assert (rbm["options"]["k"], rbm["options"]["optimizer"], rbm["test"]["kind"]) == (
        20,
        "sgd",
        "estimate",
    )
    assert rbm["log_z"]["budget"] == {"steps": 20, "chains": 200, "sweeps": 15}


def test_a_finished_run_is_reported_and_another_is_refused(call):
    first = call(f"run {TABLE} hydra.run.dir=mine")
    written = Path("mine/result.json").stat().st_mtime_ns
    again = call(f"run {TABLE} hydra.run.dir=mine")
    assert again.splitlines()[:-1] == first.splitlines()[:-1] and "Reused" in again
    call(f"run {TABLE} hydra.run.dir=mine seed=1", error="holds a different run")
    with FileLock("mine/.lock"):
        call(f"run {TABLE} hydra.run.dir=mine", error="Another process")
    assert Path("mine/result.json").stat().st_mtime_ns == written


def test_changed_data_gets_a_new_folder(call, table):
    call(f"run {TABLE}")
    table[1:].to_csv("votes.csv", index=False)
    call(f"run {TABLE}")
    assert len({result["data"]["fingerprint"] for result in results()}) == 2


def test_sweeps(call):
    call(f"run -m {TABLE} model.n_components=1,3 model.alpha=1e-2,1")
    assert sorted(result["parameters"] for result in results()) == [7, 7, 21, 21]
    graphs = "model=spn model.region_graph=random,spatial,learned"
    call(f"run -m {TABLE} hydra.sweep.dir=graphs {graphs}", error="needs an image_shape")
    (error,) = Path("graphs").glob("failed-*/error.txt")
    assert len(results("graphs")) == 2 and "needs an image_shape" in error.read_text()
    written = [path.stat().st_mtime_ns for path in Path("runs").glob("*/result.json")]
    call(f"run -m {TABLE} model.n_components=1,3 model.alpha=1e-2,1")
    assert written == [path.stat().st_mtime_ns for path in Path("runs").glob("*/result.json")]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run model.n_component=3", "Did you mean model.n_components?"),
        ("run modle=rbm", "Did you mean model?"),
        ("run model=rmb", "choose from"),
        ("run model.n_components=0", "model.n_components=0"),
        ("run model=rbm ais.steps=1.5", "ais.steps=1.5"),
        ("run data=file", "set data.path"),
        ("run data.threshold=2", "data.threshold=2"),
        (f"run {TABLE} model.n_components=9 budget=20", "63 parameters"),
        (f"run {TABLE} data.image_shape=[4,4]", "6 entries"),
        (f"run {TABLE} evaluation.masks=[lfet]", "lfet"),
        (f"run {TABLE} trainer.accelerator=abacus", "abacus"),
        (f"run {TABLE} trainer.devices=2", "one device"),
        (f"compare {TABLE} models=[mixture,rmb]", "Unknown model rmb"),
        (f"run {TABLE} model.n_components=1e12", "GB of memory"),
        (f"run {TABLE} model=bm model.n_hidden=1e7", "GB of memory"),
        (f"run {TABLE} model=spn model.n_replicas=1e12", "GB of memory"),
        (f"compare {TABLE} seeds=[1,1]", "different seeds"),
        (f"compare {TABLE} folds=2", "expected 1, or 3 to 200"),
        (f"compare {TABLE} budget=50 budgets=[20,50]", "not both"),
        (f"compare {TABLE} models=[tree,tree]", "twice"),
        (f"compare {TABLE} model.tree.alpha=1", "as +model.tree.alpha=1"),
        (f"compare {TABLE} models=tree,rbm", "'models=[tree,rbm]'"),
        (f"run {TABLE} +trainer.devices=2", "one device"),
        ("report runs=nowhere", "no finished run"),
        ("query run=nowhere task=sample output=a.csv", "no saved model"),
        ("evaluate run=nowhere", "not a run's folder"),
    ],
)
def test_mistakes_get_one_line_before_any_training(call, line, message):
    call(line, error=message)
    assert not Path("runs").exists()


def test_evaluate_sweeps_budgets_and_leaves_the_run_alone(call):
    call(f"run {TABLE} model=rbm model.epochs=5 hydra.run.dir=rbm")
    before = {path: path.read_bytes() for path in Path("rbm").glob("*.*")}
    call("evaluate -m run=rbm ais.steps=1e2,300 ais.sweeps=1,2")
    exact, estimates = results(".")[0]["log_z"]["value"], results("rbm/evaluations")
    assert len(estimates) == 4 and all(path.read_bytes() == old for path, old in before.items())
    assert all(r["log_z"]["value"] == pytest.approx(exact, abs=0.1) for r in estimates)


def test_query_keeps_names_identifiers_and_spelling(call, table):
    call(f"run {TABLE} hydra.run.dir=model")
    new = table[:20][["f", "e", "id", "d", "c", "b", "a"]].assign(a="?")
    new.to_csv("new.csv", index=False)
    model, ask = gencomp.load("model"), "query run=model input=new.csv"

    def answer(arguments):
        call(f"{arguments} output=out.csv overwrite=true")
        return pd.read_csv("out.csv", dtype={"id": str})

    scores = answer(f"{ask} task=score")
    assert list(scores.id) == list(new.id) and set(scores.likelihood_kind) == {"exact"}
    assert np.allclose(scores.log_probability, model.log_prob(new))
    marginals = model.marginals(new)[:, 0]
    assert answer(f"{ask} task=impute").equals(new.assign(a=np.where(marginals > 0.5, "Yes", "No")))
    assert np.allclose(answer(f"{ask} task=impute fill=probability").a, marginals)
    completed = answer(f"{ask} task=sample n=3")
    assert list(completed.id) == list(new.id.repeat(3)) and set(completed.a) <= {"Yes", "No"}
    drawn = answer("query run=model task=sample n=50")
    assert torch.equal(model.encode(drawn).floats(), model.sample(50))
    call(f"{ask} task=score output=out.csv", error="exists")
    call(f"{ask} task=score output=./new.csv overwrite=true", error="is the input")


def test_a_damaged_checkpoint_is_named(call):
    call(f"run {TABLE} hydra.run.dir=model")
    path = Path("model/model.ckpt")
    path.write_bytes(path.read_bytes()[:1000])
    call("query run=model task=sample output=a.csv", error="cut short")


def test_predict_gives_classes_and_the_likelihood(call, table):
    call(f"run {TABLE} model=rat_classifier model.epochs=40 hydra.run.dir=model")
    assert results(".")[0]["test"]["accuracy"] > 0.95
    table[:20].assign(b="?").drop(columns="party").to_csv("new.csv", index=False)
    call("query run=model task=predict input=new.csv output=out.csv")
    answer = pd.read_csv("out.csv", dtype={"id": str})
    assert list(answer.id) == list(table.id[:20])
    assert (answer.predicted == table.party[:20]).mean() >= 0.9
    assert (
        np.allclose(answer["p(red)"] + answer["p(blue)"], 1) and (answer.log_probability < 0).all()
    )


def test_a_mixed_table_is_compared_without_the_machines_and_imputed(call, table):
    table.assign(age=np.where(table.a == "Yes", 20, 60) + np.arange(200) % 7).to_csv(
        "votes.csv", index=False
    )
    call(f"run {TABLE} model=rbm", error="and not 'age'")
    call(f"compare {TABLE} models=[rbm,rat_spn] budget=300 seeds=[0,1]")
    assert {(r["model"], r["data"]["space"]) for r in results()} == {("rat_spn", "mixed")}
    (entry,) = json.loads(next(Path("runs").glob("comparison*.json")).read_text())
    assert len(set(entry["seeds"]["test"])) == 2
    table[:9].assign(age="").to_csv("new.csv", index=False)
    call(f"query run={entry['folder']} task=impute input=new.csv output=out.csv")
    ages, young = pd.read_csv("out.csv").age, table.a[:9] == "Yes"
    expected = gencomp.load(entry["folder"]).marginals(pd.read_csv("new.csv"))[:, -1]
    assert np.allclose(ages, expected) and ages[young].max() < 35 < ages[~young].min()


@pytest.mark.parametrize("arguments", ["--help", "model.n_components=0"])
def test_help_and_mistakes_do_not_wait_for_torch(arguments):
    line = [sys.executable, "-X", "importtime", "-m", "gencomp.run", arguments]
    done = subprocess.run(line, capture_output=True, text=True)
    assert "n_components" in done.stdout + done.stderr and " torch" not in done.stderr
