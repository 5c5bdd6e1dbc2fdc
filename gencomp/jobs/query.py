"""Score, impute, sample or predict with a saved model, from a table to a table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from gencomp.api import load, winner_in
from gencomp.common.settings import InputError
from gencomp.data.answers import Answer
from gencomp.data.messages import listed
from gencomp.data.reading import read_table
from gencomp.data.summary import describe
from gencomp.data.writing import check_writable, is_alignment, write_alignment, write_table
from gencomp.evaluation.surprise import Cell, surprising_cells
from gencomp.jobs.options import Config, QueryOptions
from gencomp.models.model import Model
from gencomp.reporting.words import spelt
from gencomp.rows.batch import Batch


def main(config: Config, folder: Path | None) -> None:
    accelerator = config.pop("trainer")["accelerator"]
    options = QueryOptions.of(config)
    source, output = options.input, options.output
    check_writable(output)
    if source is None and options.task != "sample":
        raise InputError(f"task={options.task} needs input=FILE.")
    if options.cells and (options.task != "score" or output.suffix == ".npy"):
        raise InputError("cells needs task=score, and an output that can hold names, such as CSV.")
    if source and source.exists() and output.exists() and output.samefile(source):
        raise InputError("output is the input file; choose another name.")
    if output.exists() and not options.overwrite:
        raise InputError(f"{output} exists; choose another name or set overwrite=true.")
    model = load(options.run, accelerator, options.module)
    if winner := winner_in(options.run):
        print(f"Using the comparison's winner, {model.name}, from {winner}")
    model.effort = options.effort
    coding = model.coding
    gives_rows = options.task in ("sample", "impute") and options.fill != "probability"
    if is_alignment(output) and not (gives_rows and model.schema.alphabet):
        raise InputError(f"output={output}: only an alignment's samples or filled rows are FASTA.")
    if source is None:
        frame = coding.decode(model.sample(options.n or 100, options.seed))
        header, dialect = model.schema.named, coding.dialect
    else:
        table = read_table(source, options.data, coding.expected)
        answer, notes = Answer(table, coding), list(table.notes)
        if answer.absent:
            lacks = f"{table.source} lacks the columns {listed(answer.absent)}."
            if options.absent == "refuse":
                raise InputError(f"{lacks} Set absent=unknown to count them as gaps.")
            notes.insert(0, f"{lacks} They count as unknown.")
        rows = coding.encode(table, options.data.missing, may_lack=True)
        passed = dict.fromkeys(answer.identifiers, "passed on as they are")
        print(describe(source.name, {"": rows}, model.schema, passed, notes, table.named))
        frame = _TASKS[options.task](model, rows, answer, options)
        if options.task == "score" and output.suffix == ".npy":
            frame = frame[["log_probability"]]
        header, dialect = table.named or not gives_rows, answer.dialect
    if is_alignment(output):
        write_alignment(frame, list(model.schema.columns[1:]), output)
    else:
        write_table(frame, output, header, dialect)
    print(f"Wrote {len(frame):,} rows to {output}")


def _score(model: Model[Any], rows: Batch, answer: Answer, options: QueryOptions) -> pd.DataFrame:
    columns = _likelihoods(model, rows)
    if options.cells:
        columns |= _surprises(model, rows, min(options.cells, len(model.schema)))
    return answer.beside_identifiers(columns)


def _surprises(model: Model[Any], rows: Batch, most: int) -> dict[str, Any]:
    """Four columns for each cell, which are empty in a row that has fewer."""
    schema, found = model.schema, surprising_cells(model, rows, most)
    parts: dict[str, Callable[[Cell], Any]] = {
        "column": lambda cell: schema.variables[cell.variable].name,
        "value": lambda cell: spelt(schema, cell.variable, cell.value, 15),
        "expected": lambda cell: spelt(schema, cell.variable, cell.expected, 4),
        "probability": lambda cell: cell.probability,
    }
    return {
        f"surprise{rank + 1}_{name}": [part(own[rank]) if own[rank:] else None for own in found]
        for rank in range(most)
        for name, part in parts.items()
    }


def _predict(model: Model[Any], rows: Batch, answer: Answer, _: QueryOptions) -> pd.DataFrame:
    probabilities = model.predict_proba(rows).numpy()
    columns = {"predicted": np.array(model.classes)[probabilities.argmax(axis=1)]}
    columns |= {f"p({name})": own for name, own in zip(model.classes, probabilities.T, strict=True)}
    return answer.beside_identifiers(columns | _likelihoods(model, rows))


def _likelihoods(model: Model[Any], rows: Batch) -> dict[str, Any]:
    likelihood = model.likelihood(rows)
    is_weighted = model.schema.weights or model.schema.alphabet
    print(f"{'Unweighted mean' if is_weighted else 'Mean'} log-likelihood: {likelihood}")
    kind = likelihood.kind + ("" if likelihood.trusted else ", untrusted")
    return {"log_probability": likelihood.rows.numpy(), "likelihood_kind": kind}


def _impute(model: Model[Any], rows: Batch, answer: Answer, options: QueryOptions) -> pd.DataFrame:
    if options.fill == "max_product":
        return answer.filled(rows, model.max_product(rows))
    marginals: Tensor = model.marginals(rows)
    if options.fill == "likeliest":
        return answer.filled(rows, marginals)
    return answer.beside_identifiers(model.coding.probabilities(marginals))


def _sample(model: Model[Any], rows: Batch, answer: Answer, options: QueryOptions) -> pd.DataFrame:
    return answer.filled(rows, model.sample(options.n or 1, options.seed, given=rows))


def _memberships(model: Model[Any], rows: Batch, answer: Answer, _: QueryOptions) -> pd.DataFrame:
    probabilities = model.memberships(rows).numpy()
    columns = {f"p(class {place + 1})": column for place, column in enumerate(probabilities.T)}
    return answer.beside_identifiers({"latent_class": probabilities.argmax(axis=1) + 1} | columns)


_TASKS = {
    "score": _score,
    "impute": _impute,
    "sample": _sample,
    "predict": _predict,
    "memberships": _memberships,
}
