"""The report: one HTML page, and the same as Markdown, CSV, LaTeX, PDF and PNG."""

import base64
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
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
    paragraphs: Sequence[str] = ()  # plain text, in which `backticks` enclose code
    tables: Sequence[Table] = ()
    charts: Iterable[Chart] = ()
    tables_first: bool = False  # else the charts come before them


def write_report(
    runs: Sequence[FinishedRun],
    folder: Path,
    notes: Sequence[str] = (),
    lead: Iterable[Section] = (),
    title: str = "gencomp report",
) -> Path:
    """Return the page's path. The `lead` sections come before those of the runs.

    Charts get the report's style if they are drawn while `lead` is iterated, as by a generator.
    After them the runs are an appendix, with tables and images but no charts of their own.
    """
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # it narrates every PDF
    for part in ("tables", "figures"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(SETTINGS):  # type: ignore[arg-type]
        sections = _with_figures(lead, folder)
        sections += _with_figures(_run_sections(runs, is_appendix=bool(sections)), folder)
    if runs:
        write_table(as_frame(runs), folder / "tables" / "runs.csv", header=True)
    for table in (table for section, _ in sections for table in section.tables):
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
    templates.filters["pieces"] = _pieces
    content = {"title": title, "sections": sections, "n_runs": len(runs), "notes": notes}
    for name in (PAGE, "report.md"):
        (folder / name).write_text(templates.get_template(name).render(content), encoding="utf-8")
    return folder / PAGE


def _with_figures(
    sections: Iterable[Section], folder: Path
) -> list[tuple[Section, list[tuple[str, str]]]]:
    return [(own, [_save(chart, folder) for chart in own.charts]) for own in sections]


def _run_sections(runs: Sequence[FinishedRun], is_appendix: bool) -> Iterator[Section]:
    datasets = catalogue(runs)
    for dataset in datasets:
        is_analysis = len({entry.family for entry in dataset.entries}) <= 1
        classes = class_tables(dataset.runs, dataset.slug) if is_analysis else ()
        tables = [*classes, *tables_of(dataset)]
        title = "The runs in detail" if is_appendix and len(datasets) == 1 else dataset.title
        yield Section(title, (), tables, _charts(dataset, is_appendix), tables_first=True)
    if beside := list(paper_tables(datasets)):
        yield Section("The paper's tables, under its recipe", tables=beside)


def _charts(dataset: Dataset, is_appendix: bool) -> Iterator[Chart]:
    plots = () if is_appendix else chain(charts_of(dataset), annealing_charts(dataset))
    for chart in chain(plots, galleries_of(dataset)):
        yield chart._replace(caption=with_reference(chart.caption, chart.name, dataset.fingerprint))


def _save(chart: Chart, folder: Path) -> tuple[str, str]:
    path = folder / "figures" / chart.name
    chart.figure.savefig(f"{path}.png", dpi=160)
    chart.figure.set_layout_engine("none")  # it is laid out already, which is half the work
    chart.figure.savefig(f"{path}.pdf", dpi=300, metadata={"CreationDate": None})
    return chart.name, chart.caption


def _latex(table: Table) -> str:
    numeric: Iterable[bool] = table.frame.dtypes.map(pd.api.types.is_numeric_dtype)
    columns = "".join("r" if own else "l" for own in numeric)
    text = as_texts(table).to_latex(index=False, escape=True, column_format=columns)
    return text.translate(str.maketrans(LATEX_WORDS))


def _pieces(text: str) -> list[str]:
    """Prose and code in turn."""
    return re.split(r"`([^`]+)`", " ".join(text.split()))


def _plain_markdown(text: str) -> str:
    """Names from users stay text."""
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", re.sub(r"\s+", " ", str(text)))
