"""Score, impute, sample or predict with a saved model, from a table to a table."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from gencomp.api import load
from gencomp.codes import Codes
from gencomp.data.coding import Coding, column_names, has_header
from gencomp.data.reading import read_table
from gencomp.data.spelling import canonical
from gencomp.data.variables import Categorical, Variable
from gencomp.data.writing import check_writable, write_table
from gencomp.jobs.options import Config, QueryOptions
from gencomp.models.base import Model
from gencomp.models.classifier import RATClassifier
from gencomp.models.energy import EnergyModel
from gencomp.settings import InputError


def main(config: Config, folder: Path | None) -> None:
    accelerator = config.pop("trainer")["accelerator"]
    options = QueryOptions.parse(config)
    source, output = options.input and options.input.expanduser(), options.output.expanduser()
    check_writable(output)
    if source is None and options.task != "sample":
        raise InputError(f"task={options.task} needs input=FILE.")
    if source and source.exists() and output.exists() and output.samefile(source):
        raise InputError("output is the input file; choose another name.")
    if output.exists() and not options.overwrite:
        raise InputError(f"{output} exists; choose another name or set overwrite=true.")
    model = load(options.run, accelerator)
    if isinstance(model, EnergyModel):
        model.effort = options.effort
    coding = model.coding or Coding.plain(model.n_variables, model.sizes)
    if source is None:
        answer = pd.DataFrame(coding.decode(model.sample(options.n or 100, options.seed)))
        header = coding.named
    else:
        frame = read_table(source, options.header)
        tasks = {"score": _score, "impute": _impute, "sample": _sample, "predict": _predict}
        answer = tasks[options.task](model, coding, frame, options)
        header = options.task in ("score", "predict") or has_header(frame)
    if options.task == "score" and output.suffix == ".npy":
        answer = answer[["log_probability"]]
    write_table(answer, output, header)
    print(f"Wrote {len(answer):,} rows to {output}")


def _score(model: Model[Any], coding: Coding, frame: pd.DataFrame, _: QueryOptions) -> pd.DataFrame:
    return _beside_identifiers(frame, coding, _likelihoods(model, Codes(coding.encode(frame))))


def _predict(
    model: Model[Any], coding: Coding, frame: pd.DataFrame, _: QueryOptions
) -> pd.DataFrame:
    if not isinstance(model, RATClassifier):
        raise InputError(f"task=predict needs a classifier, and this is a {model.family}.")
    codes = Codes(coding.encode(frame))
    probabilities = model.predict_proba(codes).numpy()
    columns = {"predicted": np.array(model.classes)[probabilities.argmax(axis=1)]}
    columns |= {f"p({name})": own for name, own in zip(model.classes, probabilities.T, strict=True)}
    return _beside_identifiers(frame, coding, columns | _likelihoods(model, codes))


def _likelihoods(model: Model[Any], codes: Codes) -> dict[str, Any]:
    likelihood = model.likelihood(codes)
    print(f"Mean log-likelihood: {likelihood}")
    kind = likelihood.kind + ("" if likelihood.trusted else ", untrusted")
    return {"log_probability": likelihood.rows.numpy(), "likelihood_kind": kind}


def _beside_identifiers(
    frame: pd.DataFrame, coding: Coding, columns: dict[str, Any]
) -> pd.DataFrame:
    others = sorted(set(range(frame.shape[1])) - set(coding.locate(frame).values()))
    identifiers = frame.set_axis(column_names(frame), axis=1).iloc[:, others]
    if clash := set(identifiers) & set(columns):
        raise InputError(f"The input already has a column {clash.pop()!s}; rename it.")
    return pd.concat([identifiers, pd.DataFrame(columns, frame.index)], axis=1)


def _impute(
    model: Model[Any], coding: Coding, frame: pd.DataFrame, options: QueryOptions
) -> pd.DataFrame:
    codes = Codes(coding.encode(frame))
    if options.fill == "max_product":
        if not hasattr(model, "max_product"):
            raise InputError(f"fill=max_product: the {model.family} has no max-product.")
        return _filled(frame, coding, model.max_product(codes))  # type: ignore[operator]
    marginals = model.marginals(codes)
    if options.fill == "likeliest":
        return _filled(frame, coding, marginals)
    others = frame.drop(columns=frame.columns[list(coding.locate(frame).values())])
    columns: dict[str, Any] = {}
    for variable, own in zip(coding.variables, marginals.transpose(0, 1).numpy(), strict=True):
        if isinstance(variable, Categorical):
            names = (f"{variable.column}={word}" for word in variable.categories)
            columns |= dict(zip(names, own.T, strict=False))
        else:
            name = variable.name if isinstance(variable, Variable) else variable.column
            columns[name] = own if own.ndim == 1 else own[:, 1]
    return pd.concat([others, pd.DataFrame(columns, frame.index)], axis=1)


def _sample(
    model: Model[Any], coding: Coding, frame: pd.DataFrame, options: QueryOptions
) -> pd.DataFrame:
    n = options.n or 1
    drawn = model.sample(n, options.seed, given=Codes(coding.encode(frame)))
    return _filled(frame.iloc[np.arange(len(frame)).repeat(n)], coding, drawn)


def _filled(frame: pd.DataFrame, coding: Coding, values: Tensor) -> pd.DataFrame:
    """The table as it came, with only its missing cells written."""
    columns = [column for _, column in frame.reset_index(drop=True).items()]
    positions = coding.locate(frame)
    for name, spelt in coding.decode(values).items():
        column = columns[positions[name]]
        indices, cells = column.factorize()
        missing = np.array([*(canonical(cell) is None for cell in cells), True])[indices]
        if missing.any():
            merged = pd.Series(np.where(missing, spelt, column.astype(str)), name=column.name)
            if column.dtype.kind in "fiu":  # as from Parquet or NumPy; a threshold's words stay
                with suppress(ValueError):
                    merged = pd.to_numeric(merged).astype(column.dtype)
            columns[positions[name]] = merged
    return pd.concat(columns, axis=1)
