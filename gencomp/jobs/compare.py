"""The `compare` command: its ranking and verdict in the terminal, and a folder with the report."""

import os
import shlex
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from gencomp.api import COMPARISON_FILE, model_named
from gencomp.common.settings import InputError
from gencomp.data.options import SplitOptions
from gencomp.evaluation.stored import flattened
from gencomp.jobs.comparison import Comparison, compare, split
from gencomp.jobs.folder import identity, write_json
from gencomp.jobs.launching import launcher_options
from gencomp.jobs.logs import log_comparison
from gencomp.jobs.options import CompareOptions, Config, RunOptions
from gencomp.jobs.run import read_data
from gencomp.reporting.terminal import show_ranking


def main(config: Config, folder: Path | None) -> None:
    names, overrides = config.pop("models"), config.pop("model")
    names = [names] if isinstance(names, str) else names
    models = [model_named(name, **options) for name, options in _options_by_name(names, overrides)]
    config |= {key: own for key, own in launcher_options().items() if not config.get(key)}
    options, keys = CompareOptions.taken_from(config), config["data"]
    config["runs"] = str(folder or config["runs"])
    whole = read_data(keys | ({"held_out": 0} if "path" in keys else {}))
    splits = SplitOptions.parse({key: keys.get(key) for key in SplitOptions.model_fields})
    contest = split(whole, splits, options, config)
    print(contest.data.summary, end="\n\n", flush=True)
    _present(compare(models, contest, options), config)


def _options_by_name(names: list[str], overrides: Config) -> Iterator[tuple[str, Config]]:
    """Hydra nests `+model.FILE.CLASS.KEY` at each dot."""
    for key in flattened(overrides, keep_lists=True):
        if not any(key.startswith(f"{name}.") for name in names):
            raise InputError(f"model.{key}: expected +model.NAME.KEY for one of {names}.")
    for name in map(str, names):
        options = overrides
        for part in name.split("."):
            options = options.get(part, {})
        yield name, options


def _present(comparison: Comparison, config: Config) -> None:
    ranking, verdict = comparison.ranking, comparison.verdict
    key = identity([folder.name for folder in comparison.folders])
    path = RunOptions.of(config).runs / f"comparison-{comparison.contest.data.name}-{key[:8]}"
    write_json(path.with_name(f"{path.name}.json"), ranking)
    record = {
        "winner": verdict.best and Path(os.path.relpath(ranking[0]["folder"], path)).as_posix(),
        "verdict": verdict._asdict(),
        "frontier": comparison.frontier,
        "left_out": comparison.left_out,
    }
    write_json(path / COMPARISON_FILE, record)
    command = _next_command(comparison, path, config["data"].get("path"))
    show_ranking(ranking, [comparison.method, *comparison.left_out, "", *verdict.sentences])
    page = _write_report(comparison, path, command)
    log_comparison(config, ranking, path)
    print(f"\nSaved in {path}.json; the report is {page}")
    if command:
        print(f"Next, ask the best model: {command}")


def _next_command(comparison: Comparison, folder: Path, table: str | None) -> str | None:
    if not comparison.verdict.best:
        return None
    best = comparison.fitted[comparison.verdict.best]
    words: dict[str, Any] = {"run": folder} | ({"module": best.name} if best.source else {})
    if table and Path(table).is_file():
        words |= {"task": "score", "input": table, "output": "scores.csv"}
    else:
        words |= {"task": "sample", "output": "samples.csv"}
    return shlex.join(["python", "-m", "gencomp.query", *(f"{k}={v}" for k, v in words.items())])


def _write_report(comparison: Comparison, folder: Path, command: str | None) -> Path:
    # The verdict need not wait for Matplotlib.
    from gencomp.reporting.data_sections import data_sections
    from gencomp.reporting.report import write_report
    from gencomp.reporting.verdict import verdict_sections

    data, best = comparison.contest.data, comparison.verdict.best
    paragraphs = [*comparison.verdict.sentences, comparison.method, *comparison.left_out]
    paragraphs += [f"To ask the best model: `{command}`"] if command else []
    lead = verdict_sections(paragraphs, comparison.ranking, comparison.frontier, data.name)
    if best:
        ranked = [entry["model"] for entry in comparison.ranking if entry["rank"]]
        others = {name: comparison.fitted[name] for name in ranked[1:]}
        fold = comparison.first_fold(best) if comparison.contest.folds else None
        scores = comparison.runs[best][0].scores if fold else None
        lead = chain(lead, data_sections(data, comparison.fitted[best], others, fold, scores))
    runs = [run for repeats in comparison.runs.values() for run in repeats]
    return write_report(runs, folder, lead=lead, title=f"Which model suits {data.name}?")
