"""The report: one HTML page, and the same as Markdown, CSV, LaTeX, PDF and PNG."""

import base64
import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import jinja2
import matplotlib
import pandas as pd

from gencomp.data.writing import write_table
from gencomp.evaluation.stored import FinishedRun
from gencomp.reporting.annealing import annealing_charts
from gencomp.reporting.catalogue import Dataset, as_frame, catalogue
from gencomp.reporting.charts import charts_of
from gencomp.reporting.galleries import galleries_of
from gencomp.reporting.latent_classes import class_tables
from gencomp.reporting.study import with_reference
from gencomp.reporting.style import SETTINGS, Chart
from gencomp.reporting.tables import Table, as_texts, paper_tables, tables_of

PAGE = "report.html"
LATEX_WORDS = {"α": r"$\alpha$", "λ": r"$\lambda$", "×": r"$\times$", "−": "$-$"}


class Section(NamedTuple):
    title: str
    tables: list[Table]
    figures: list[tuple[str, str]]  # name, caption


def write_report(runs: Sequence[FinishedRun], folder: Path, notes: Sequence[str] = ()) -> Path:
    """Return the page's path."""
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # it narrates every PDF
    for part in ("tables", "figures"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    datasets, sections = catalogue(runs), []
    with matplotlib.rc_context(SETTINGS):  # type: ignore[arg-type]
        for dataset in datasets:
            makers = (charts_of, annealing_charts, galleries_of)
            figures = [_save(chart, dataset, folder) for make in makers for chart in make(dataset)]
            is_analysis = (
                not dataset.entries or len({entry.family for entry in dataset.entries}) == 1
            )
            classes = class_tables(dataset.runs, dataset.slug) if is_analysis else ()
            sections.append(Section(dataset.title, [*classes, *tables_of(dataset)], figures))
    if beside := list(paper_tables(datasets)):
        sections.append(Section("The paper's tables, under its recipe", beside, []))
    write_table(as_frame(runs), folder / "tables" / "runs.csv", header=True)
    for table in (table for section in sections for table in section.tables):
        write_table(table.frame.round(6), folder / "tables" / f"{table.name}.csv", header=True)
        (folder / "tables" / f"{table.name}.tex").write_text(_latex(table), encoding="utf-8")

    def embedded(name: str) -> str:
        return base64.b64encode((folder / "figures" / f"{name}.png").read_bytes()).decode()

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(),
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"cells": as_texts, "embedded": embedded, "plain": _plain_markdown}
    for name in (PAGE, "report.md"):
        text = templates.get_template(name).render(sections=sections, n_runs=len(runs), notes=notes)
        (folder / name).write_text(text, encoding="utf-8")
    return folder / PAGE


def _save(chart: Chart, dataset: Dataset, folder: Path) -> tuple[str, str]:
    path = folder / "figures" / chart.name
    chart.figure.savefig(f"{path}.png", dpi=160)
    chart.figure.set_layout_engine("none")  # it is laid out already, which is half the work
    chart.figure.savefig(f"{path}.pdf", dpi=300, metadata={"CreationDate": None})
    return chart.name, with_reference(chart.caption, chart.name, dataset.fingerprint)


def _latex(table: Table) -> str:
    numeric: Iterable[bool] = table.frame.dtypes.map(pd.api.types.is_numeric_dtype)
    columns = "".join("r" if own else "l" for own in numeric)
    text = as_texts(table).to_latex(index=False, escape=True, column_format=columns)
    return text.translate(str.maketrans(LATEX_WORDS))


def _plain_markdown(text: str) -> str:
    """Names from users stay text."""
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(str(text).split()))
