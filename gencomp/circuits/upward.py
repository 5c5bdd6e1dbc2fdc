"""The compiled upward pass: every unit's probability of a tile of rows."""

from typing import Any

import numpy as np

from gencomp.circuits.layout import (
    FAN_IN,
    KIND,
    LEAVES,
    TABLE_AT,
    UNITS_AT,
    WIDTH,
)
from gencomp.circuits.tiles import (
    MAXIMISE,
    TILE,
    add_row,
    fill_indicators,
    fill_products,
    get_row,
    largest_row,
    multiply,
    put_row,
    rescale,
)
from gencomp.simd.functions import exp2, nearest_integer
from gencomp.simd.jit import helper, serial
from gencomp.simd.lanes import full, maximum


@helper
def _maximise(weights: Any, region: Any, work: Any) -> None:
    for unit in range(region[WIDTH]):
        best, row = full(0, TILE), region[TABLE_AT] + unit * region[FAN_IN]
        for index in range(region[FAN_IN]):
            best = maximum(best, get_row(work.inputs, index) * weights[np.uint64(row + index)])
        put_row(work.values, region[UNITS_AT] + unit, best)


@serial
def upward(layout: Any, tables: Any, work: Any, task: int) -> None:
    for number, region in enumerate(layout.regions):
        at, width, fan_in = region[UNITS_AT], region[WIDTH], region[FAN_IN]
        strides, shape = (fan_in, 1), (width, fan_in)
        if region[KIND] == LEAVES:
            fill_indicators(layout, region, work)
            multiply(
                tables.leaf_log2s, region[TABLE_AT], strides, shape, work.inputs, 0, work.values, at
            )
            for unit in range(at, at + width if task == MAXIMISE else at):
                add_row(work.values, unit, full(tables.unit_log2s[unit], TILE))
            exponent = nearest_integer(largest_row(work.values, at, width))
            for unit in range(at, at + width):
                put_row(work.values, unit, exp2(get_row(work.values, unit) - exponent))
        else:
            exponent = fill_products(layout, region, work)
            if task == MAXIMISE:
                _maximise(tables.probabilities, region, work)
            else:
                multiply(
                    tables.probabilities,
                    region[TABLE_AT],
                    strides,
                    shape,
                    work.inputs,
                    0,
                    work.values,
                    at,
                )
            taken_out, factor = rescale(work.values, at, width)
            exponent += taken_out
            put_row(work.factors, number, factor)
        put_row(work.exponents, number, exponent)
