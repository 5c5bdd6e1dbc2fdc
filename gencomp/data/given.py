"""What `gencomp.fit` is given, as splits."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule

from gencomp.common.settings import InputError
from gencomp.data.arrays import Coded, as_array, as_rows, read_codes, sizes_in
from gencomp.data.inputs import as_batch, as_table, is_frame
from gencomp.data.options import ColumnOptions
from gencomp.data.splits import Parts, Splits
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


def as_splits(
    x: Any, y: Any = None, validation: Any = None, array_space: str = "binary", **columns: Any
) -> Splits:
    """`columns` are `ColumnOptions`. `array_space` serves where an array's is not among them."""
    options = ColumnOptions.parse(columns)
    if isinstance(x, Splits):
        if validation is not None or options.model_fields_set:
            raise InputError("This DataModule brings its own validation rows and schema.")
        return x
    if isinstance(x, LightningDataModule):
        x.prepare_data()
        x.setup("fit")
        batches = [b if isinstance(b, list | tuple) else [b] for b in x.train_dataloader()]
        x, *labelled = map(torch.cat, zip(*batches, strict=True))
        y = labelled[0] if labelled and labelled[0].ndim == 1 else y
    held_out_y = None
    if isinstance(validation, tuple) and len(validation) == 2 and _is_rows(validation[0]):
        validation, held_out_y = validation
    parts = _read([x] if validation is None else [x, validation], options, array_space)
    return Splits(parts if y is None else _labelled(parts, y, held_out_y))


def _is_rows(value: Any) -> bool:
    return is_frame(value) or np.ndim(value) > 1


def _read(given: list[Any], options: ColumnOptions, array_space: str) -> Parts:
    first, declared = given[0], options.model_fields_set - {"image_shape"}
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
