"""Which values a completion task hides. They never depend on the model or its seed."""

from pathlib import Path

import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks
from gencomp.common.seeds import stream
from gencomp.common.settings import InputError
from gencomp.data.inputs import coding_of
from gencomp.data.splits import Splits
from gencomp.evaluation.options import EvaluationOptions
from gencomp.rows.schema import Schema

HALVES = {"top": (0, 0), "bottom": (0, 1), "left": (1, 0), "right": (1, 1)}  # axis, which half


def make_masks(data: Splits, options: EvaluationOptions) -> dict[str, Tensor]:
    """By name: (variables,) if every row has the same mask, else (rows, variables)."""
    names = options.masks
    if names is None:
        names = ["left", "bottom"] if data.schema.image_shape else ["random"]
    masks = {Path(name).stem: _mask(name, data, options) for name in names}
    if len(masks) < len(names):
        raise InputError(f"evaluation.masks={names}: two masks have the same name.")
    return masks


def _mask(name: str, data: Splits, options: EvaluationOptions) -> Tensor:
    test = data.test[: options.rows]
    if name == "random":
        generator = stream("mask")
        return by_chunks(
            lambda part: torch.rand(part.shape, generator=generator) < options.hidden_share, test
        )
    if name in HALVES and data.schema.image_shape:
        axis, half = HALVES[name]
        mask = torch.zeros(data.schema.image_shape, dtype=torch.bool)
        mask.tensor_split(2, dim=axis)[half].fill_(True)
        return mask.flatten()
    if name in HALVES:
        raise InputError(f"The {name} mask needs images; set data.image_shape.")
    if not Path(name).is_file():
        raise InputError(f"evaluation.masks: {name} is not random, {', '.join(HALVES)} or a file.")

    from gencomp.data.reading import read_table  # image runs need not wait for pandas

    table = read_table(name)
    cells = coding_of(Schema.of_sizes([2] * len(table.names))).encode(table)
    codes = cells.values
    if cells.has_gaps:
        raise InputError(
            f"The mask {name} has empty cells; write 1 to hide a value and 0 to keep it."
        )
    if codes.numel() == test.shape[1]:
        return codes.flatten().bool()
    if codes.shape[1] != test.shape[1] or len(codes) < len(test):
        raise InputError(
            f"The mask {name} needs {test.shape[1]} values, once or for each of {len(test)} rows."
        )
    return codes[: len(test)].bool()
