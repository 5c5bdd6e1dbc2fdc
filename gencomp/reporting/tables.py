"""The report's tables. A column named `kind` says what sort of figure a row holds."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from gencomp.evaluation.ranking import difference
from gencomp.evaluation.stored import is_trusted, main_score, remarks
from gencomp.reporting import published as paper
from gencomp.reporting.catalogue import Dataset, Entry
from gencomp.reporting.study import FIGURES, STUDY, table_of

TEST = "test.log_likelihood"


class Table(NamedTuple):
    name: str
    title: str
    note: str
    frame: pd.DataFrame
    decimals: int = 2
    shades: list[list[float]] | None = None  # from 0 to 1, behind each cell of the page
    shown: int | None = None  # lines on the page, where the CSV has more


def table_of_rows(
    name: str, title: str, note: str, rows: list[dict[str, Any]], decimals: int = 2
) -> Iterator[Table]:
    if rows:
        yield Table(name, title, note, pd.DataFrame(rows).dropna(axis=1, how="all"), decimals)


def as_texts(table: Table) -> pd.DataFrame:
    def text(value: Any) -> str:
        if isinstance(value, str) or pd.isna(value):
            return value if isinstance(value, str) else ""
        decimals = table.decimals if isinstance(value, float) else 0
        return f"{value:,.{decimals}f}".replace("-", "−")

    return table.frame[: table.shown].astype(object).map(text)


def tables_of(dataset: Dataset) -> Iterator[Table]:
    entries, slug = dataset.entries, dataset.slug
    yield from table_of_rows(
        f"likelihood-{slug}",
        "Likelihood",
        "Mean log-likelihood in nats; higher is better. `error` is over test rows, and `spread` is "
        "the standard deviation across seeds. `behind` is paired with the best model, and its "
        "error includes those of log Z and the seeds. An untrusted figure is not ranked.",
        [_likelihood(dataset, place, entry) for place, entry in enumerate(entries, start=1)],
    )
    yield from table_of_rows(
        f"fitted-{slug}",
        "Likelihood without a validation split",
        "Mean log-likelihood in nats. On the training rows it favours larger models, so these are "
        "not ranked.",
        [
            _unranked(run.result)
            for run in sorted(dataset.runs, key=lambda run: run.result["parameters"])
            if not (run.result["validation"] and run.result["test"])
        ],
    )
    yield from table_of_rows(
        f"errors-{slug}",
        "Completion and reconstruction",
        "Percentage of predicted values that are wrong. Max-product is an approximate MPE. "
        "Reconstruction sees every value, so it is not comparable with completion.",
        [_errors(entry) for entry in entries if entry.has_errors],
    )
    yield from table_of_rows(
        f"classes-{slug}",
        "Classification",
        "On the test rows. The calibration error is the mean gap between confidence and accuracy.",
        [
            {"model": entry.label}
            | {
                key: entry.value(f"test.{key}")
                for key in ("accuracy", "cross_entropy", "calibration_error")
            }
            for entry in entries
            if entry.value("test.accuracy") is not None
        ],
        decimals=4,
    )
    yield from table_of_rows(
        f"annealing-{slug}",
        "Estimates of log Z",
        "Of each model's first seed. `failed checks` says why an estimate is untrusted.",
        [_annealing(entry) for entry in dataset.estimates],
        decimals=3,
    )


def _likelihood(dataset: Dataset, place: int, entry: Entry) -> dict[str, Any]:
    ranked = entry.runs.trusted
    behind = difference(dataset.entries[0].runs, entry.runs) if ranked and place > 1 else {}
    return {
        "rank": str(place) if ranked else "",
        "model": entry.label,
        "parameters": entry.parameters,
        "seeds": len(entry.runs),
        "validation": entry.runs.mean("validation"),
        "test": entry.runs.mean(),
        "kind": entry.kind,
        "error": entry.value("test.standard_error"),
        "spread": entry.runs.spread,
        "lower bound": entry.value("test.bound.log_likelihood"),
        "behind": behind.get("mean"),
        "its error": behind.get("standard_error"),
        "paper": paper.published(dataset, entry, TEST),
        "remarks": "; ".join(remarks(entry.result)) or None,
    }


def _unranked(result: dict[str, Any]) -> dict[str, Any]:
    score = main_score(result)
    return {
        "model": result["model"]
        + (f" K={result['classes']['number']}" if "classes" in result else ""),
        "parameters": result["parameters"],
        "rows": "test" if result["test"] else "training",
        "log-likelihood": score["log_likelihood"],
        "kind": score["kind"] if is_trusted(result) else "untrusted",
    }


def _errors(entry: Entry) -> dict[str, Any]:
    row: dict[str, Any] = {"model": entry.label}
    for mask in entry.result["completion"]:
        row[mask] = entry.value(f"completion.{mask}.marginals")
        row[f"{mask}, max-product"] = entry.value(f"completion.{mask}.max_product")
    return row | {"reconstruction": entry.value("reconstruction")}


def _annealing(entry: Entry) -> dict[str, Any]:
    log_z = entry.result["log_z"]
    return {
        "model": entry.label,
        **log_z["budget"],
        "log Z": log_z["value"],
        "kind": entry.kind,
        "error": log_z["standard_error"],
        "ESS": log_z["ess"],
        "spread": entry.value("log_z.spread"),
        "failed checks": "; ".join(log_z["problems"]) or None,
    }


def paper_tables(datasets: list[Dataset]) -> Iterator[Table]:
    """The paper's tables with our column beside each of theirs, if any run followed its recipe."""
    named = {name: own for own in datasets if (name := paper.paper_name(own))}
    if not any(entry.recipe == STUDY["recipe"] for own in named.values() for entry in own.entries):
        return
    for number, figures in FIGURES.groupby("table"):
        rows = []
        for figure in figures.itertuples():
            row: dict[str, Any] = {"": figure.row}
            for name, dataset in named.items():
                theirs = float(getattr(figure, name)) if getattr(figure, name) else None
                ours, kind = _ours(figure, dataset)
                kind = "not run" if ours is None and theirs is not None else kind
                title = dataset.title.split(" (")[0]
                row |= {title: ours, f"{title} kind": kind, f"{title}, paper": theirs}
                if table_of(figure).get("annealing"):
                    entry = paper.our_run(figure, dataset)
                    steps = entry and f"{entry.result['log_z']['budget']['steps']:,}"
                    row[f"{title} temperatures"] = steps
            rows.append(row)
        table = STUDY["tables"][number]
        title, note = f"Table {number!s}: {table['title']}", table.get("note", "")
        yield from table_of_rows(
            f"paper-table-{number!s}", title, note, rows, table.get("decimals", 2)
        )


def _ours(figure: Any, dataset: Dataset) -> tuple[float | None, str | None]:
    entry = paper.our_run(figure, dataset)
    if entry and figure.quantity == "log_z.spread" and entry.value(figure.quantity) is None:
        return entry.value("log_z.standard_error"), "one run's error"
    if entry is None or (value := entry.value(figure.quantity)) is None:
        return None, None
    if figure.minus:
        (other,) = FIGURES[FIGURES.row == figure.minus].tail(1).itertuples()
        subtracted = _ours(other, dataset)[0]
        return (None, None) if subtracted is None else (value - subtracted, entry.kind)
    return value, entry.kind if figure.quantity.startswith(("test", "valid", "log_z")) else None
