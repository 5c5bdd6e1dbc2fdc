"""The compiled upward pass: every unit's probability of a tile of rows."""

from typing import Any

import numpy as np

from gencomp.circuits.cpu.tiles import (
    TILE,
    add_row,
    drop_products,
    fill_features,
    fill_products,
    get_row,
    largest_row,
    multiply,
    put_row,
    rescale,
)
from gencomp.circuits.layout import FAN_IN, KIND, LEAVES, TABLE_AT, UNITS_AT, WIDTH
from gencomp.circuits.tasks import MAXIMISE
from gencomp.simd.functions import exp2, nearest_integer, stream_key
from gencomp.simd.jit import helper, leaf
from gencomp.simd.lanes import full, maximum, minimum


@helper
def _maximise(weights: Any, region: Any, work: Any) -> None:
    for unit in range(region[WIDTH]):
        best, row = full(0, TILE), region[TABLE_AT] + unit * region[FAN_IN]
        for index in range(region[FAN_IN]):
            best = maximum(best, get_row(work.inputs, index) * weights[np.uint64(row + index)])
        put_row(work.values, region[UNITS_AT] + unit, best)


@leaf
def upward(layout: Any, job: Any, work: Any, key: Any) -> None:
    for number in range(len(layout.regions)):
        region = layout.regions[number]  # typed as in the downward pass, so helpers compile once
        at, width, fan_in = region[UNITS_AT], region[WIDTH], region[FAN_IN]
        table_at, strides, shape = region[TABLE_AT], (fan_in, 1), (width, fan_in)
        if region[KIND] == LEAVES:
            fill_features(layout, region, work)
            multiply(job.leaf_log2s, table_at, strides, shape, work.inputs, 0, work.values, at)
            for unit in range(at, at + width if len(job.unit_log2s) else at):
                add_row(work.values, unit, full(job.unit_log2s[unit], TILE))
            top = largest_row(work.values, at, width)  # a far outlier's is too large to round
            exponent = minimum(maximum(nearest_integer(top), top - 1.0), top + 1.0)
            for unit in range(at, at + width):
                put_row(work.values, unit, exp2(get_row(work.values, unit) - exponent))
        else:
            exponent = fill_products(layout, region, work)
            if job.keep < 1 and number < len(layout.regions) - 1:
                drop_products(region, work, job.keep, stream_key(key, number))
            if job.task == MAXIMISE:
                _maximise(job.entries, region, work)
            else:
                multiply(job.entries, table_at, strides, shape, work.inputs, 0, work.values, at)
            taken_out, factor = rescale(work.values, at, width)
            exponent += taken_out
            put_row(work.factors, number, factor)
        put_row(work.exponents, number, exponent)
