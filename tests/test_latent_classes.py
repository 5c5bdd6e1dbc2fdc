"""A latent class analysis, from the command line."""

import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import results

import gencomp

ANSWERS = np.array(["agree", "disagree", "unsure"])
SHARES = (0.55, 0.3, 0.15)


@pytest.fixture
def survey(call):
    """Each class gives its own answer to a question with a probability of 0.9."""
    rng = np.random.default_rng(0)
    classes = rng.choice(3, 1500, p=SHARES)
    codes = (classes[:, None] + np.arange(5) + rng.choice(3, (1500, 5), p=[0.9, 0.05, 0.05])) % 3
    frame = pd.DataFrame(ANSWERS[codes], columns=[f"q{number}" for number in range(5)])
    frame.to_csv("survey.csv", index=False)
    return frame, classes


def test_a_sweep_finds_the_classes_and_names_their_answers(call, survey):
    frame, classes = survey
    data = "data=file data.path=survey.csv data.held_out=0"
    shown = call(f"run -m {data} model=mixture model.n_components=1,2,3,4 model.alpha=0")
    assert all(word in shown for word in ("BIC", "20 of 20", "Profiles of the 3 classes", "unsure"))
    (folder,) = Path("runs").glob("classes-*/tables")
    table = pd.read_csv(folder / "latent-classes-survey.csv", index_col="K")
    assert list(table["free parameters"]) == [10, 21, 32, 43] and table.chosen[3] == "yes"
    counts = np.concatenate([frame[column].value_counts() for column in frame])
    one_class = counts @ np.log(counts / len(frame))
    assert table["log-likelihood"][1] == pytest.approx(one_class, abs=0.01)
    assert table.BIC[1] == pytest.approx(10 * math.log(1500) - 2 * one_class, abs=0.01)
    assert table.AIC[1] == pytest.approx(20 - 2 * one_class, abs=0.01) and table.entropy[3] > 0.95
    profiles = pd.read_csv(folder / "profiles-survey.csv", index_col="value")
    assert list(profiles.iloc[0, 1:]) == pytest.approx(SHARES, abs=0.04)
    found = profiles[profiles.column == "q0"].loc[ANSWERS].iloc[:, 1:].to_numpy(float)
    assert found == pytest.approx(0.05 + 0.85 * np.eye(3), abs=0.05)
    assert all(result["test"] is None for result in results())

    chosen = shown.split("The chosen model is in ")[1].split(";")[0]
    call(f"query run={chosen} task=memberships input=survey.csv output=classes.csv")
    members = pd.read_csv("classes.csv")
    assert (members.latent_class == classes + 1).mean() > 0.97
    assert members.filter(like="p(class").sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-5)


def test_rows_with_no_answer_leave_bic_as_it_is(survey):
    frame, _ = survey
    model = gencomp.fit(gencomp.Mixture(n_components=2, restarts=1), frame)
    assert model.bic(frame.reindex(range(3000))) == pytest.approx(model.bic(frame))


@pytest.mark.filterwarnings("error::gencomp.em.loop.ConvergenceWarning")
def test_em_ends_where_the_prior_keeps_starving_components(survey):
    model = gencomp.Mixture(n_components=40, alpha=20, restarts=1, epochs=1000)
    assert gencomp.fit(model, survey[0]).class_shares().sum() == pytest.approx(1)
