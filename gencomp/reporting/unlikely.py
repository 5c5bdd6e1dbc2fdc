"""The report's section on the least likely rows."""

import math
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from gencomp.common.chunks import spread
from gencomp.common.settings import InputError
from gencomp.data.origins import origins
from gencomp.data.outline import ROW_NAMES
from gencomp.data.splits import Splits
from gencomp.evaluation.stored import HIDDEN
from gencomp.evaluation.surprise import UnlikelyRows, unlikely_rows
from gencomp.models.model import Model
from gencomp.reporting.pictures import as_images, grid
from gencomp.reporting.report import Section
from gencomp.reporting.style import Chart
from gencomp.reporting.tables import Table
from gencomp.reporting.words import describe_cell, shortened
from gencomp.rows.batch import Batch

ROWS_SHOWN, CELLS_SHOWN, IMAGES_SHOWN, PIXELS_SHOWN = 10, 3, 6, 20
MOST_ROWS, MOST_CELLS = 50_000, 2**21  # that are scored


def unlikely_section(
    data: Splits, model: Model[Any], winner: Model[Any], out_of_fold: Tensor | np.ndarray | None
) -> Section:
    schema, total = data.schema, sum(map(len, data.parts[:3]))
    if out_of_fold is None:
        rows, places = _affordable_rows(data)
        likelihood = model.likelihood(rows)
        scores = likelihood.rows.numpy()
        text = f"{len(rows):,} of the {total:,}" if len(rows) < total else f"All {total:,}"
        text += f" rows were scored by `{model.name}`. "
        if places[-1][0] == "training":
            text += "The rows that it learnt from score higher, and that is allowed for. "
        if not likelihood.trusted:
            text += "Its figures are untrusted. "
    else:
        rows, scores = data.train, np.asarray(out_of_fold, float)
        places = [("training", place) for place in range(len(rows))]
        text = f"Each row was scored by `{winner.name}`, as fitted without that row. "
        text += "The cells' percentages come from the model that was refitted on all rows. "
    if model is not winner:
        text += f"The best model, `{winner.name}`, cannot take rows with gaps. "
    shown = (IMAGES_SHOWN, PIXELS_SHOWN) if schema.image_shape else (ROWS_SHOWN, CELLS_SHOWN)
    is_learnt = np.array([split == "training" for split, _ in places])
    found = unlikely_rows(model, rows, scores, is_learnt, *shown)
    if found.sizes:
        text += "A row with more ones is less likely for that alone, so each is judged against "
        text += "rows of its own size. "
    text += "Every data set has least likely rows: they are worth a look, and need not be wrong."

    chosen = rows[torch.tensor(found.places)]
    columns, note = _names(data, chosen, [places[place] for place in found.places])
    columns |= {"size": found.sizes, "log-probability": scores[found.places]}
    note += "A `log-probability` that is lower by 2.3 is ten times less likely. "
    columns["usual for its size" if found.sizes else "usual"] = found.usual
    if not schema.image_shape:
        described = ([describe_cell(schema, cell) for cell in cells] for cells in found.cells)
        columns["surprising cells"] = [";\n".join(own) or "no single one" for own in described]
        note += "A cell's percentage is the chance of its value, given the rest of its row. "
    if found.n_cells_tried < len(schema):
        note += f"Only each row's {found.n_cells_tried:,} rarest values were tried."
    frame = pd.DataFrame(columns).dropna(axis=1, how="all")
    table = Table("unlikely-rows", "Rows, the least likely first", note, frame, decimals=1)
    charts = [_gallery(model, chosen, found)] if schema.image_shape else []
    return Section("The least likely rows", [text], [table], charts)


def _affordable_rows(data: Splits) -> tuple[Batch, list[tuple[str, int]]]:
    """Held-out rows first, each with its split and its place there."""
    room = max(10 * ROWS_SHOWN, min(MOST_ROWS, MOST_CELLS // len(data.schema)))
    parts, places = [], list[tuple[str, int]]()
    for name, rows in (
        ("test", data.test),
        ("validation", data.validation),
        ("training", data.train),
    ):
        if len(chosen := spread(torch.arange(len(rows)), room - len(places))):
            parts.append(Batch(*rows[chosen].tensors[:2]))
            places += [(name, place) for place in chosen.tolist()]
    return Batch.join(parts), places


def _names(data: Splits, rows: Batch, places: list[tuple[str, int]]) -> tuple[dict[str, Any], str]:
    """The columns by which the user finds the rows, and a note on them."""
    in_splits = [f"{split} row {place}" for split, place in places]
    numbered = "Rows are numbered from 0 in each split. "
    if "path" not in data.settings:
        return {"row": in_splits}, numbered
    try:
        found, column = origins(data, rows)
    except InputError:
        return {"row": in_splits}, f"The file has changed since it was read. {numbered}"
    note = "Rows are named by their place in the file. "
    if column and column != ROW_NAMES and not data.schema.alphabet:
        note += f"`identifier` is the column {shortened(column).replace('`', chr(39))}. "
    return {
        "row": [own.place if own else other for own, other in zip(found, in_splits, strict=True)],
        "identifier": [own and own.identifier and shortened(own.identifier) for own in found],
        "equal rows": [
            f"{own.n_copies - 1:,} more" if own and own.n_copies > 1 else None for own in found
        ],
    }, note


def _gallery(model: Model[Any], rows: Batch, found: UnlikelyRows) -> Chart:
    images = as_images(rows.floats(), model.schema)
    marked = images.copy()
    for image, cells in zip(marked, found.cells, strict=True):
        pixels = image.reshape(math.prod(image.shape[:2]), -1)
        pixels[[cell.variable // pixels.shape[1] for cell in cells]] = HIDDEN
    caption = (
        f"The least likely images. Red marks the {PIXELS_SHOWN} most surprising pixels, or fewer."
    )
    lines = [("image", images), ("surprising", marked)]
    return Chart("unlikely-rows", caption, grid(lines, side=1.1, hidden_colour=(0.9, 0.1, 0.1)))
