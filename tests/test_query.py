"""From a table to a table, on the command line."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from test_inputs import SURVEY

import gencomp

QUICK = "recipe=quick data=file model=rat_spn model.epochs=2 hydra.run.dir=model"


@pytest.fixture
def survey_model(call):
    gencomp.save(gencomp.fit(gencomp.RATSPN(epochs=2), SURVEY, recipe="quick"), "model.ckpt")


@pytest.mark.parametrize(
    "name", ["votes (1).csv", "données.csv", "R&D=2, it's.csv", "1e5", "~a.csv"]
)
def test_any_file_name(call, table, name):
    table.to_csv(name, index=False)
    call(
        f"run data=file model=independent {shlex.quote(f'data.path={name}')} 'hydra.run.dir=é (1)'"
    )
    call(f"query 'run=é (1)' task=score {shlex.quote(f'input={name}')} 'output=a, b (é).csv'")
    assert len(pd.read_csv("a, b (é).csv")) == 200


def test_any_column_and_cell_can_be_named_and_advice_can_be_pasted(call, table):
    name, heights = "Größe (m), $(x)", [f"1.{number}" for number in range(100, 299)]
    columns = {name: [*heights, "#VALUE!"], "code": ["01", "250.10"] * 100, "l'âge": range(200)}
    table[["a", "b"]].assign(**columns).to_csv("t.csv", index=False)
    advice = call(f"run {QUICK} data.path=t.csv", error="#VALUE!").split("Set ")[1].split(" if")[0]
    more = """data.values.code=[250.10,01,null] "data.thresholds.l'âge=40" data.missing=[No]"""
    shown = call(f"run {QUICK} data.path=t.csv {advice} {more} data.ignore=b")
    a, height, code, age = gencomp.load("model").schema.variables
    assert (height.column, height.missing, a.missing) == (name, ("No", "#VALUE!"), ("No",))
    assert (code.values, age.threshold) == (("250.10", "01", "null"), 40)
    data = json.loads(Path("model/result.json").read_text())["data"]
    assert data["kinds"] == {"binary": 2, "categorical": 1, "real": 1}
    assert data["missing_share"] == ((table.a == "No").sum() + 1) / 800
    assert "140 training, 30 validation, 30 test" in shown and "'b' (data.ignore)" in shown
    call("evaluate run=model")


def test_a_short_file_without_a_header_keeps_its_first_row(call):
    rng, words = np.random.default_rng(0), [["male", "female"], ["left", "right"], ["hot", "cold"]]
    frame = pd.DataFrame({place: rng.choice(pair, 100) for place, pair in enumerate(words)})
    frame.to_csv("t.csv", index=False, header=False)
    call(f"run {QUICK} data.path=t.csv")
    for n_rows, text in ((4, "male,left,hot\n" + "female,right,cold\n" * 3), (1, "male,left,\n")):
        Path("new.csv").write_text(text)
        call("query run=model task=score input=new.csv output=out.csv overwrite=true")
        assert len(pd.read_csv("out.csv")) == n_rows


def test_an_unseen_value_is_named_and_can_count_as_a_gap(call, survey_model):
    SURVEY[:3].assign(vote=["no", "maybe", "yes"]).to_csv("new.csv", index=False)
    ask = "query run=model.ckpt task=impute input=new.csv output=out.csv"
    assert "data.missing=[maybe]" in call(ask, error="'vote' holds 'maybe' (line 3)")
    call(f"{ask} data.missing=[maybe]")
    assert set(pd.read_csv("out.csv").vote) <= {"yes", "no"}


def test_parquet_keeps_its_types_and_index(call, survey_model):
    frame = SURVEY.assign(vote=SURVEY.vote.astype("category"), big=pd.array([2**60 + 1, None] * 30))
    frame.set_axis(pd.Index(range(100, 160), name="key")).to_parquet("pandas.parquet")
    bare = pa.Table.from_pandas(frame).replace_schema_metadata()
    pyarrow.parquet.write_table(bare, "bare.parquet")
    for name in ("pandas", "bare"):
        call(f"query run=model.ckpt task=impute input={name}.parquet output=filled-{name}.parquet")
        given, filled = (pd.read_parquet(f"{prefix}{name}.parquet") for prefix in ("", "filled-"))
        assert filled.index.equals(given.index) and not filled[list(SURVEY)].isna().any(axis=None)
        stored = pyarrow.parquet.read_table(f"filled-{name}.parquet", columns=list(frame))
        assert stored.schema.types == pyarrow.parquet.read_table(f"{name}.parquet").schema.types
        assert stored["big"].equals(bare["big"])
    assert pd.read_parquet("filled-pandas.parquet").dtypes.equals(frame.dtypes)
    call("query run=model.ckpt task=sample n=2 input=pandas.parquet output=out.csv")
    assert list(pd.read_csv("out.csv").key[:3]) == [100, 100, 101]


def test_an_answer_is_written_as_its_question_was(call, survey_model):
    Path("new.csv").write_bytes(
        ";vote;grade;height;member;été\n007;YES;1;1,75;1;a\n008;NO;;;0;=b\n009;;2;1,6;;\n".encode(
            "cp1252"
        )
    )
    call("query run=model.ckpt task=impute input=new.csv output=out.csv")
    header, first, second, third = Path("out.csv").read_text(encoding="utf-8").splitlines()
    assert (header, first) == ("\ufeff;vote;grade;height;member;été", "007;YES;1;1,75;1;a")
    assert second.split(";")[3].startswith("1,") and second.endswith(";'=b")
    assert third.split(";")[1] in ("YES", "NO") and third.split(";")[4] in "01"
    assert "0.0% of the values" in call(
        "query run=model.ckpt task=score input=out.csv output=o.csv"
    )


def test_text_becomes_typed_in_a_sheet_and_a_doubtful_number_is_not_guessed(call):
    heights = [f"1.{number:03},5" for number in range(0, 990, 11)]
    pd.DataFrame({"mm": heights, "ok": [0, 1] * 45}).to_csv("t.csv", sep=";", index=False)
    call(f"run {QUICK} data.path=t.csv")
    Path("new.csv").write_text("mm;ok;seen\n1.234;1;2020-01-02 03:04:05\n;0;\n")
    ask = "query run=model task=impute input=new.csv output=out.xlsx"
    call(ask, error="may be 1.234 or 1234")
    Path("new.csv").write_text("mm;ok;seen\n1234,5;1;2020-01-02 03:04:05\n;0;\n")
    call(ask)
    filled = pd.read_excel("out.xlsx", engine="openpyxl")
    assert [dtype.kind for dtype in filled.dtypes] == list("fiM") and filled.mm[0] == 1234.5


@pytest.fixture
def twins(call):
    """A table in which `copy` repeats `colour`, and a tree that knows it."""
    rng = np.random.default_rng(0)
    colour, coin = rng.choice(["red", "green", "=blue"], 300), rng.choice(["", "x"], 300)
    frame = pd.DataFrame({"colour": colour, "coin": coin, "copy": colour, "third": colour})
    frame.to_csv("t.csv", index=False)
    call(
        """run data=file data.path=t.csv model=tree 'data.values.coin=["",x]' hydra.run.dir=tree"""
    )
    return frame


def test_absent_columns_are_refused_or_summed_out_and_filled(call, twins):
    twins[["colour"]].assign(note="n")[:9].to_csv("new.csv", index=False)
    ask = "query run=tree input=new.csv overwrite=true output=out.csv"
    assert "absent=unknown" in call(f"{ask} task=score", error="lacks the columns 'coin', 'copy'")
    assert "count as unknown" in call(f"{ask} task=score absent=unknown")
    shares = twins.colour.value_counts(normalize=True)[twins.colour[:9]]
    assert np.exp(pd.read_csv("out.csv").log_probability).tolist() == pytest.approx(
        shares, abs=0.05
    )
    for task in ("impute", "sample n=2"):
        call(f"{ask} task={task} absent=unknown")
        filled = pd.read_csv("out.csv")
        assert list(filled) == ["colour", "note", "coin", "copy", "third"]
        assert (filled["copy"] == filled.colour).mean() >= (1 if task == "impute" else 0.7)
    Path("new.csv").write_text("some,other\nred,1\ngreen,2\n")
    call(f"{ask} task=score absent=unknown data.header=true", error="lacks the columns 'colour'")


def test_a_score_names_the_surprising_cell(call, twins):
    Path("new.csv").write_text("colour,coin,copy,third\nred,x,red,red\nred,x,red,=blue\n")
    ask = "query run=tree input=new.csv cells=2"
    call(f"{ask} task=score output=out.csv")
    plain, odd = (row for _, row in pd.read_csv("out.csv").filter(like="surprise").iterrows())
    assert plain.isna().all() and odd.surprise1_probability < 0.05
    assert odd.tolist()[:3] == ["third", "'=blue", "red"]
    call(f"{ask} task=impute output=o.csv", error="cells needs task=score")


def test_a_comparison_stands_for_its_winner(call, twins):
    Path("comparison").mkdir()
    ask, record = (
        "query run=comparison task=sample output=out.csv",
        Path("comparison/comparison.json"),
    )
    record.write_text('{"winner": "../tree"}')
    assert "winner, tree, from" in call(ask) and gencomp.load("comparison").name == "tree"
    for text, error in (('{"winner": null}', "has no winner"), ('{"winn', "is damaged")):
        record.write_text(text)
        call(f"{ask} overwrite=true", error=error)
