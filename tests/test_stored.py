"""What a release stored opens whole. `format1/answers.json` has that release's own answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gencomp

STORED = Path(__file__).parent / "format1"
ANSWERS = json.loads((STORED / "answers.json").read_text())


@pytest.fixture
def stored(call):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_model_gives_its_old_answers_and_again_when_saved_anew(name, tmp_path):
    expected = ANSWERS[name]
    rows = expected["rows"]
    if expected["columns"]:
        rows = pd.DataFrame(rows, columns=expected["columns"])
    gencomp.save(gencomp.load(STORED / name), tmp_path)
    for model in map(gencomp.load, (STORED / name, tmp_path)):
        # A BM with over ten hidden units estimates each row's sum.
        error = 0.05 if model.likelihood(rows).kind == "estimate" else 1e-4
        assert np.allclose(model.log_prob(rows), expected["log_prob"], atol=error)
        assert np.allclose(model.reconstruct(rows), expected["reconstruct"], atol=1e-4)
        assert "predict" not in expected or model.predict(rows) == expected["predict"]


def test_the_first_runs_give_their_stored_scores(stored):
    test = gencomp.TableData("votes.csv").rows.test
    for folder in Path("runs").iterdir():
        scores = np.load(folder / "test_scores.npy")
        assert np.allclose(gencomp.load(folder).log_prob(test), scores, atol=1e-5)


def test_runs_are_evaluated_queried_and_reported(stored, call):
    for folder in [*Path("people").iterdir(), *Path("runs").glob("rbm-*")]:
        result = json.loads((folder / "result.json").read_text())
        call(f"evaluate run={folder} hydra.run.dir=again/{folder.name}")
        again = json.loads(Path("again", folder.name, "result.json").read_text())
        error = 1e-4 if result["test"]["kind"] == "exact" else 0.05
        assert again["test"]["log_likelihood"] == pytest.approx(
            result["test"]["log_likelihood"], abs=error
        )
        call(f"query run={folder} task=sample n=5 output={folder.name}.csv")
        assert len(pd.read_csv(f"{folder.name}.csv")) == 5
    call("report runs=people")
    tables = [pd.read_csv(path) for path in Path("people/tables").glob("likelihood-*.csv")]
    assert sorted(map(len, tables)) == [4, 7] and len(gencomp.results("runs")) == 6


def test_the_checkpoint_of_an_unfinished_run_opens():
    model = gencomp.load(STORED / "interrupted" / "last.ckpt")
    assert model.n_parameters == 120 and len(model.sample(3)) == 3
