"""Results as tables for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from gencomp.evaluation.stored import FinishedRun, is_trusted, remarks
from gencomp.partition.result import LogPartition

if TYPE_CHECKING:
    from gencomp.reporting import tables


def _show(title: str, header: list[str], rows: list[list[str]], notes: list[str]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # a log file has no edge to wrap at
    table = Table(
        *header, title=title, title_justify="left", box=box.SIMPLE_HEAD, show_header=any(header)
    )
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*row)
    console.print(table)
    for note in notes:
        console.print(note, soft_wrap=True)


def _with_error(mean: float, error: float | None) -> str:
    return f"{mean:.2f}" if error is None else f"{mean:.2f} ± {error:.2f}"


def _likelihood(part: dict[str, Any]) -> str:
    return _with_error(part["log_likelihood"], part["standard_error"])


def _kind(result: dict[str, Any], part: str = "test") -> str:
    return str(result[part]["kind"]) + ("" if is_trusted(result) else ", UNTRUSTED")


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}%"


def show_result(run: FinishedRun) -> None:
    result = run.result
    rows = [["parameters", f"{result['parameters']:,}"]]
    for part in filter(result.get, ("training", "validation", "test")):
        rows.append(
            [f"{part} log-likelihood", f"{_likelihood(result[part])} nats ({_kind(result, part)})"]
        )
    part = "test" if result["test"] else "training"
    if bound := result[part].get("bound"):
        text = f"{_likelihood(bound)} nats ({bound['kind']}), {bound['gap']:.2f} below"
        rows.append([f"{part} mean-field bound", text])
    if "accuracy" in result[part]:
        rows.append([f"{part} accuracy", _percent(100 * result[part]["accuracy"])])
    if "bic" in result:
        rows.append(["BIC on the training rows", f"{result['bic']:,.1f}"])
    if result.get("restarts", 1) > 1:
        rows.append(
            ["restarts at the best optimum", f"{result['reached_best']} of {result['restarts']}"]
        )
    if result["log_z"]:
        rows.append(["partition function", str(LogPartition.from_record(result["log_z"]))])
    for name, errors in result.get("completion", {}).items():
        text = _percent(errors["marginals"])
        if "max_product" in errors:
            text += f" (approximate max-product: {_percent(errors['max_product'])})"
        rows.append([f"completion error, {name}", text])
    if result.get("reconstruction") is not None:
        rows.append(["reconstruction error", _percent(result["reconstruction"])])
    rows.append(["seconds", ", ".join(f"{name} {s:.1f}" for name, s in result["seconds"].items())])
    notes = [f"{result['model']}: {remark}." for remark in remarks(result)]
    if run.reused:
        notes.append(f"Reused the earlier result in {run.folder}; nothing was trained or measured.")
    else:
        notes += ["Reused the model that was trained earlier."] * result.get("reused_model", False)
        notes.append(f"Saved in {run.folder}")
    _show(
        f"{result['model']} on {result['data']['name']} ({result['data']['space']})",
        ["", ""],
        rows,
        notes,
    )


def show_ranking(ranking: list[dict[str, Any]], last_notes: Sequence[str] = ()) -> None:
    rows, repeated = [], ranking[0]["seeds"]["spread"] is not None
    notes = ["Mean log-likelihood in nats ± its standard error over rows; higher is better."]
    for entry in ranking:
        result, gap, seeds = entry["result"], entry["behind_best"], entry["seeds"]
        rows.append(
            [
                str(entry["rank"] or "-"),
                entry["model"],
                f"{result['parameters']:,}",
                _with_error(seeds["mean"], result["test"]["standard_error"]),
                *([f"{seeds['spread']:.2f}"] if repeated else []),
                result["test"]["kind"] + ("" if entry["rank"] else ", UNTRUSTED"),
                _with_error(gap["mean"], gap["standard_error"]) if gap else "",
                "tied" * bool(gap and entry["tied"]),
            ]
        )
        if result["log_z"] and result["log_z"]["method"] != "exact":
            notes.append(f"{entry['model']}: {LogPartition.from_record(result['log_z'])}")
        # What gencomp's own families cannot do is in the manual.
        shown = result if "source" in result else result | {"cannot": ()}
        notes += [f"{entry['model']}: {remark}." for remark in remarks(shown)]
    if reused := [entry["model"] for entry in ranking if entry["reused"]]:
        notes.append(f"Reused from earlier runs: {', '.join(reused)}.")
    notes += last_notes
    header = [
        "rank",
        "model",
        "parameters",
        "test",
        *["s.d. of seeds"] * repeated,
        "kind",
        "behind best",
        "",
    ]
    _show(f"Comparison on {ranking[0]['result']['data']['name']}", header, rows, notes)


def show_table(table: "tables.Table") -> None:
    from gencomp.reporting.tables import as_texts  # a single run need not wait for pandas

    texts = as_texts(table)
    lines = [
        [" ".join(filter(str.isprintable, cell.split())) for cell in row]
        for row in texts.to_numpy().tolist()
    ]
    _show(table.title, list(texts.columns), lines, [table.note.replace("`", "")])
