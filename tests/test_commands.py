import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from filelock import FileLock
from oracles import clustered_rows

import gencomp
from gencomp.cli import CONF, command

TABLE = "data=file data.path=votes.csv data.ignore=[id] data.label=party recipe=quick"


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    votes = pd.DataFrame(np.where(clustered_rows(200, 6), "Yes", "No"), columns=list("abcdef"))
    votes.insert(0, "id", [f"{number:03}" for number in range(200)])
    votes["party"] = np.where(votes.a == "Yes", "red", "blue")
    votes.to_csv("votes.csv", index=False)
    return votes


@pytest.fixture
def call(monkeypatch, capsys):
    def call(line, error=None):
        name, *arguments = line.split()
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        capsys.readouterr()
        if error is None:
            command(name)()
            return capsys.readouterr().out
        with pytest.raises(SystemExit) as stopped:
            command(name)()
        message, *more = capsys.readouterr().err.splitlines()
        assert stopped.value.code == 1 and error in message
        assert "-m" in arguments or not more

    return call


def results(folder="runs"):
    return [json.loads(path.read_text()) for path in sorted(Path(folder).glob("*/result.json"))]


@pytest.mark.parametrize("model", sorted(path.stem for path in (CONF / "model").glob("*.yaml")))
def test_an_image_run_leaves_a_whole_folder(call, model):
    shown = call(f"run {TABLE} model={model} data.image_shape=[2,3] trainer.max_epochs=2")
    (result,), (folder,) = results(), Path("runs").iterdir()
    assert (result["format"], result["model"], result["options"]["epochs"]) == (1, model, 2)
    assert set(result["completion"]) == {"left", "bottom"} and 0 <= result["reconstruction"] <= 100
    assert f"{result['test']['log_likelihood']:.2f}" in shown and "exact" in shown
    test = gencomp.TableData("votes.csv", ignore="id", label="party").rows.test
    assert np.array_equal(np.load(folder / "test_scores.npy"), gencomp.load(folder).log_prob(test))
    assert len(list(folder.glob("pictures/*.png"))) >= 4 and list(folder.glob("logs/*/metrics.csv"))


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
    assert call(f"run {TABLE} hydra.run.dir=mine") == first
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
    assert len(results("graphs")) == 2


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
        ("query run=nowhere task=sample output=a.csv", "no saved model"),
        ("evaluate run=nowhere", "not a run's folder"),
    ],
)
def test_mistakes_get_one_line_before_any_training(call, line, message):
    call(line, error=message)
    assert not Path("runs").exists()


def test_compare_selects_on_validation_within_the_budget(call):
    shown = call(f"compare {TABLE} budget=100 +model.rbm.epochs=20 +model.bm.epochs=20")
    (path,) = Path("runs").glob("comparison-*.json")
    ranked = [entry["result"] for entry in json.loads(path.read_text())]
    assert len(ranked) == 6 and ranked[-1]["model"] == "independent" and "exact" in shown
    for result in ranked:
        rivals = [
            r["validation"]["log_likelihood"] for r in results() if r["model"] == result["model"]
        ]
        assert result["validation"]["log_likelihood"] == max(rivals) and result["parameters"] <= 100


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
    assert torch.equal(model.encode(drawn).float(), model.sample(50))
    call(f"{ask} task=score output=out.csv", error="exists")
    call(f"{ask} task=score output=./new.csv overwrite=true", error="is the input")


def test_a_damaged_checkpoint_is_named(call):
    call(f"run {TABLE} hydra.run.dir=model")
    path = Path("model/model.ckpt")
    path.write_bytes(path.read_bytes()[:1000])
    call("query run=model task=sample output=a.csv", error="cut short")


def test_wandb_gets_one_run_a_job(call, monkeypatch, tmp_path):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    call(f"run -m {TABLE} logger=wandb logger.mode=offline seed=0,1 model.epochs=3")
    logs = list(Path("runs").glob("*/wandb/offline-run-*/*.wandb"))
    assert len(logs) == 2 and all(b"result/test/log_likelihood" in log.read_bytes() for log in logs)


def test_help_does_not_import_torch():
    line = [sys.executable, "-X", "importtime", "-m", "gencomp.run", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "n_components" in done.stdout and "torch" not in done.stderr


def test_a_terminated_run_fails_and_leaves_no_result():
    line = f"-m gencomp.run {TABLE} model=rbm model.epochs=100000 hydra.run.dir=long"
    with subprocess.Popen([sys.executable, *line.split()]) as process:
        while not Path("long/last.ckpt").exists() and process.poll() is None:
            time.sleep(0.1)
        process.terminate()
    assert process.returncode in (128 + signal.SIGTERM, -signal.SIGTERM)
    assert not Path("long/result.json").exists()
