"""What `gencomp.fit` is given, as splits."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler

from gencomp.common.settings import InputError
from gencomp.data.arrays import Coded, as_array, as_rows, read_codes, sizes_in
from gencomp.data.inputs import as_batch, as_table, is_frame
from gencomp.data.options import ColumnOptions
from gencomp.data.splits import Parts, Splits
from gencomp.data.weights import are_counts, checked_weights, thinned, weighted, with_weights
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


def as_splits(
    x: Any,
    y: Any = None,
    validation: Any = None,
    labelled: bool | None = None,
    schema: Schema | None = None,
    weights: Any = None,
    **columns: Any,
) -> Splits:
    """`columns` are `ColumnOptions`. With a `schema`, a trained model's, rows are read by that.

    `labelled` says that the rows are a classifier's, whose arrays may hold any numbers.
    """
    _require_same_order(x, y=y, weights=weights)
    if (name := _column_of(x, weights)) is not None:  # it is no variable
        columns = columns | ({} if y is None else {"ignore": [*columns.get("ignore", ()), name]})
        weights = name if y is None else weights
    if isinstance(weights, str):
        columns, weights = columns | {"weights": weights}, None
    options = ColumnOptions.parse(columns)
    labelled = y is not None if labelled is None else labelled
    if isinstance(x, str | os.PathLike):
        raise InputError("To read a file, pass gencomp.TableData(path).")
    if isinstance(x, Splits):
        if validation is not None or weights is not None or options.model_fields_set:
            raise InputError("This DataModule brings its own validation rows, weights and schema.")
        return x
    if isinstance(x, LightningDataModule):
        x.prepare_data()
        x.setup("fit")
        if validation is None and type(x).val_dataloader is not LightningDataModule.val_dataloader:
            validation = _as_loader(x.val_dataloader())
        x = _as_loader(x.train_dataloader())
    if isinstance(x, DataLoader):
        x, its_labels = _loaded(x)
        y = its_labels if y is None else y
    held_out_y = None
    if isinstance(validation, DataLoader):
        validation, held_out_y = _loaded(validation)
    elif isinstance(validation, tuple) and len(validation) == 2 and _is_rows(validation[0]):
        validation, held_out_y = validation
    given = [x] if validation is None else [x, validation]
    if schema:
        parts = _parts([as_batch(rows, schema) for rows in given], schema)
    else:
        parts = _read(given, options, "mixed" if labelled else "binary")
    if labelled and y is not None:
        if options.weights:
            raise InputError(
                "With y, give weights as numbers; or name the labels' column as label."
            )
        parts = _labelled(parts, y, held_out_y)
    if weights is not None:
        amounts = checked_weights(weights, len(parts.train))
        (train,), note = with_weights([parts.train], [amounts], options)
        schema = replace(parts.schema, is_survey=train.weights is not None)
        return Splits(parts._replace(train=train, schema=schema, notes=[*parts.notes, note]))
    return Splits(thinned(parts, options))


def as_weighted(x: Any, schema: Schema, weights: Any) -> Batch:
    """A fitted model's rows. Weights are read as the fit's were, by default from its column."""
    rows = as_batch(x, schema)
    if weights is None and schema.weights and is_frame(x) and schema.weights in as_table(x).names:
        weights = schema.weights
    if weights is None:
        return rows
    if isinstance(weights, str):
        from gencomp.data.table_data import weights_in

        weights = weights_in(as_table(x), weights)
    _require_same_order(x, weights=weights)
    amounts = checked_weights(weights, len(rows))
    return weighted(rows, amounts, not schema.is_survey and are_counts(amounts, None))


def _require_same_order(x: Any, **series: Any) -> None:
    """pandas would match them by their index, and scikit-learn by position."""
    for name, values in series.items() if is_pandas_dataframe(x) else ():
        is_misplaced = is_pandas_series(values) and not values.index.equals(x.index)
        if is_misplaced and x.index.isin(values.index).all():
            raise InputError(
                f"The rows and {name} have different indexes. Pass {name}.loc[x.index] to match "
                f"them by index, or {name}.to_numpy() to match them by position."
            )


def _column_of(x: Any, values: Any) -> str | None:
    """The frame's column that this series is."""
    name = getattr(values, "name", None)
    if name is None or not is_frame(x) or name not in list(x.columns):
        return None
    return str(name) if np.array_equal(x[name], values) else None


def as_rows_and_labels(batch: Any) -> tuple[Any, Any]:
    """What a DataLoader gives: rows, or a list of rows and perhaps labels."""
    if isinstance(batch, Mapping):
        raise InputError("A DataLoader must give rows, or pairs of rows and labels; not a dict.")
    rows, *more = batch if isinstance(batch, list | tuple) else [batch]
    return rows, more[0] if more and np.ndim(more[0]) == 1 else None


def _as_loader(batches: Any) -> DataLoader[Any]:
    listed: Any = batches if isinstance(batches, DataLoader) else list(batches)
    return listed if listed is batches else DataLoader(listed, batch_size=None)


def _loaded(loader: DataLoader[Any]) -> tuple[Any, Any]:
    """All its rows and labels. Shuffling is undone, so that the seed alone orders the batches."""
    sampler = loader.sampler
    is_shuffled = isinstance(sampler, RandomSampler) and sampler.num_samples == len(
        sampler.data_source
    )
    if loader.batch_size and (is_shuffled or isinstance(sampler, SequentialSampler)):
        loader = DataLoader(loader.dataset, loader.batch_size, collate_fn=loader.collate_fn)
    rows, labels = zip(*map(as_rows_and_labels, loader), strict=True)
    return torch.cat(rows), None if labels[0] is None else np.concatenate(labels)


def _is_rows(value: Any) -> bool:
    return is_frame(value) or np.ndim(value) > 1


def _read(given: list[Any], options: ColumnOptions, array_space: str) -> Parts:
    first, declared = given[0], options.model_fields_set - {"image_shape", "counts", "reweight"}
    if isinstance(first, Coded) and not declared:
        shape = options.image_shape or first.schema.image_shape
        schema = replace(first.schema, image_shape=shape, classes=None)
        return _parts([as_batch(rows, schema) for rows in given], schema)
    if not is_frame(first) and not isinstance(first, Coded):
        array = as_array(first)
        shape = tuple(size for size in array.shape[1:] if size > 1 or array.ndim == 3)
        space = options.space if "space" in declared else array_space
        shape = options.image_shape or (shape if array.ndim > 2 else ())
        options = options.model_copy(update={"space": space, "image_shape": shape or None})
        if array.dtype.kind in "biuf" and declared <= {"space"} and space != "auto":
            arrays = [as_rows(as_array(rows)) for rows in (array, *given[1:]) if not is_frame(rows)]
            sizes = sizes_in(space, *arrays)
            if shape and space == "mixed" and not all(sizes):
                sizes = [0] * len(sizes)  # a blank margin is as grey as the rest
            schema = replace(Schema.of_sizes(sizes), image_shape=shape or None)
            held_out = [as_batch(rows, schema) for rows in given[1:]]
            return _parts([read_codes(arrays[0], schema), *held_out], schema)

    from gencomp.data.table_data import read_tables  # arrays need not wait for pandas

    batches, schema, left_out, notes = read_tables([*map(as_table, given)], options)
    return _parts(batches, schema)._replace(left_out=left_out, notes=notes)


def _parts(batches: list[Batch], schema: Schema) -> Parts:
    none = batches[0][:0]
    return Parts(batches[0], batches[1] if len(batches) > 1 else none, none, schema)


def _labelled(parts: Parts, y: Any, held_out_y: Any) -> Parts:
    import pandas as pd

    given = [np.asarray(y, object), np.asarray([] if held_out_y is None else held_out_y, object)]
    if [labels.shape for labels in given] != [(len(parts.train),), (len(parts.validation),)]:
        raise InputError("Give one label for each row, and validation rows as a pair (x, y).")
    places, classes = pd.factorize(np.concatenate(given), sort=True)
    labels = torch.from_numpy(places).long().split([*map(len, given), 0])
    train, validation, test = (
        replace(batch, labels=own) for batch, own in zip(parts[:3], labels, strict=True)
    )
    schema = replace(parts.schema, classes=tuple(map(_storable, classes)))
    return parts._replace(train=train, validation=validation, test=test, schema=schema)


def _storable(label: Any) -> Any:
    """A checkpoint holds plain values only, so a date or an interval becomes text."""
    label = label.item() if isinstance(label, np.generic) else label
    return label if type(label) in (bool, int, float) else str(label)
