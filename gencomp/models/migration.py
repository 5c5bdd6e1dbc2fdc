"""What a checkpoint of an earlier format says, in today's."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from gencomp.common.seeds import digest
from gencomp.common.settings import InputError
from gencomp.data.splits import Splits
from gencomp.rows.schema import Schema, Variable

FORMAT = 2
PREFIX = "distribution."


def migrate(checkpoint: dict[str, Any], known_options: Collection[str]) -> None:
    saved = checkpoint["gencomp"]
    if saved["format"] > FORMAT:
        raise InputError(f"This checkpoint has format {saved['format']}; upgrade gencomp.")
    if saved["format"] == 1:
        checkpoint["state_dict"] = {
            PREFIX + name: t for name, t in checkpoint["state_dict"].items()
        }
        saved = checkpoint["gencomp"] = saved | {"format": 2, "memory": {}}
        saved["schema"] = _schema_of_format_1(saved).record()
        for key in ("given", "options"):  # a classifier had EM's options, and ignored them
            saved[key] = {
                name: value for name, value in saved[key].items() if name in known_options
            }
        if saved.get("log_z"):
            saved["memory"]["estimate"] = dict(
                zip(("weights", "log_z"), saved["log_z"], strict=True)
            )


def _schema_of_format_1(saved: dict[str, Any]) -> Schema:
    schema = Schema.of_sizes(saved.get("sizes") or [2] * saved["n_variables"])
    if coding := saved["coding"]:
        variables = tuple(map(_variable_of_format_1, coding["variables"]))
        schema = Schema(variables, tuple(coding["columns"]), coding["named"])
    shape, classes = saved["image_shape"], saved.get("classes")
    return replace(schema, image_shape=shape and tuple(shape), classes=classes and tuple(classes))


def _variable_of_format_1(record: dict[str, Any]) -> Variable:
    """That format read every word in any case."""
    if "on" in record:
        kept = {key: record[key] for key in ("threshold", "one_hot")}
        return Variable(record["column"], (record["off"], record["on"]), loose=True, **kept)
    if "categories" in record:
        return Variable(record["column"], tuple(record["categories"]), loose=True)
    return Variable(record["column"], dtype="float64")


def fingerprint_of_format_1(data: Splits) -> str:
    """That format held binary rows as bytes with 2 for a gap, and others as float32 with NaN."""
    parts, gap = data.parts[:3], torch.tensor(2, dtype=torch.uint8)
    return digest(*(p.filled(gap) if data.schema.is_binary else p.floats().float() for p in parts))
