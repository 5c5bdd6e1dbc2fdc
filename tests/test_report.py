import json
import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest
from commands import TABLE

import gencomp
from gencomp.reporting.report import Section, write_report
from gencomp.reporting.style import Chart, panels
from gencomp.reporting.tables import Table

ROOT = Path(__file__).parent.parent
RECORDS = ROOT / "experiments" / "results" / "study"


def test_the_study_rebuilds_from_its_records(call):
    call(f"report runs={RECORDS} output=study")
    page = Path("study/report.html").read_text(encoding="utf-8")
    pictures = sorted(Path("study/figures").glob("*.png"))
    assert page.count("data:image/png") == len(pictures) and not re.search("https?://", page)
    assert all(path.with_suffix(".pdf").exists() for path in pictures) and len(pictures) > 20
    tables = [pd.read_csv(f"study/tables/paper-table-{number}.csv") for number in range(1, 9)]
    assert not any((table == "not run").any(axis=None) for table in tables)
    assert list(tables[6]["Fashion-MNIST temperatures"].iloc[[0, -1]]) == ["30,000", "10,000"]
    first = tables[2].iloc[0]
    assert (first["MNIST"], first["MNIST, paper"]) == pytest.approx((-205.85, -205.85), abs=0.005)


def test_the_study_asks_only_for_the_budgets_that_it_lacks(tmp_path):
    missing_budgets = runpy.run_path(str(ROOT / "experiments" / "study.py"))["missing_budgets"]
    assert not list(missing_budgets(RECORDS, full=False))
    assert len(list(missing_budgets(RECORDS, full=True))) == 5
    shutil.copytree(RECORDS, tmp_path / "runs", ignore=shutil.ignore_patterns("evaluations"))
    lines = [" ".join(line[1:4]) for line in missing_budgets(tmp_path, full=False)]
    assert lines == [
        f"ais.steps={steps} ais.chains={chains} ais.sweeps={sweeps}"
        for steps, chains, sweeps in [
            (30_000, 100, 1), (100_000, 100, 1), (30_000, 200, 15), (10_000, 200, 45),
            (10_000, 200, 5),
        ]
    ]  # fmt: skip


def test_a_missing_run_is_not_filled_with_the_papers_figure(call):
    for source in RECORDS.glob("independent-mnist-*"):
        shutil.copytree(source, f"runs/{source.name}")
    call("report")
    row = pd.read_csv("runs/tables/paper-table-3.csv").iloc[1]
    assert pd.isna(row["MNIST"]) and (row["MNIST kind"], row["MNIST, paper"]) == (
        "not run",
        -164.56,
    )


def test_names_stay_text_and_different_splits_stay_apart(call):
    name = r"=<script>$x_$|\input"
    shutil.copytree(ROOT / "tests" / "format1" / "runs", "runs")
    for number, path in enumerate(sorted(Path("runs").glob("*/result.json"))):
        result = json.loads(path.read_text())
        result["data"] |= {"name": name, "fingerprint": "ab"[number % 2] * 16}
        result["model"] = name if number == 0 else result["model"]
        if result["log_z"]:
            result["log_z"]["trusted"] = False
        path.write_text(json.dumps(result))
    call("report")
    page = Path("runs/report.html").read_text(encoding="utf-8")
    assert (
        "<script>" not in page
        and page.count("<h2") == 2
        and '<td><span class="kind untrusted">' in page
    )
    assert "<script>" not in Path("runs/report.md").read_text(encoding="utf-8")
    latex = "".join(path.read_text(encoding="utf-8") for path in Path("runs/tables").glob("*.tex"))
    assert r"\input" not in latex and r"\$x\_\$" in latex
    assert set(pd.read_csv("runs/tables/runs.csv")["data.name"]) == {f"'{name}"}
    assert gencomp.results("runs").trusted.sum() == 5


def test_budgets_and_lengths_get_their_charts(call):
    line = f"{TABLE.replace('quick', 'paper')} model=rbm model.burn_in=0 ais.steps=20 ais.sweeps=1"
    call(f"run -m {line} ais.repeats=2 model.epochs=1,2")
    call(f"evaluate -m run={next(Path('runs').glob('rbm-*'))} ais.steps=40,80 ais.repeats=2")
    call("report")
    drawn = {path.name.split("-")[0] for path in Path("runs/figures").glob("*.png")}
    assert {"budgets", "convergence", "lengths"} <= drawn
    assert sorted(pd.read_csv("runs/tables/annealing-votes.csv").steps) == [20, 20, 40, 80]
    assert len(pd.read_csv("runs/tables/likelihood-votes.csv")) == 2


def test_leading_sections_need_no_runs_and_their_words_stay_text(tmp_path):
    table = Table("own", "<i>", "", pd.DataFrame({"<u>": [1.0]}))
    chart = Chart("own", "<s>", panels()[0])
    section = Section("<b>", ["Run `a <b> c`, or ` <script>."], [table], [chart])
    page = write_report([], tmp_path, lead=iter([section]), title="<q>").read_text(encoding="utf-8")
    assert not re.search("<(i|u|s|b|q|script)>", page)
    assert page.index("<code>a &lt;b&gt; c</code>") < page.index("<img") < page.index("<table")
    assert r"Run `a <b> c`, or \` \<script\>." in (tmp_path / "report.md").read_text("utf-8")
