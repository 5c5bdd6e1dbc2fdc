"""The compiled downward pass: counts, marginals, samples and max-product, all as flows."""

from typing import Any

import numpy as np

from gencomp.circuits.layout import (
    FAN_IN,
    FIRST,
    KIND,
    LAST,
    LEAVES,
    OUTER,
    TABLE_AT,
    UNITS_AT,
    WIDTH,
)
from gencomp.circuits.tiles import (
    COUNT,
    COUNT_APART,
    MAXIMISE,
    SAMPLE,
    TILE,
    add_row,
    fill_indicators,
    fill_products,
    get_row,
    multiply,
    put_row,
)
from gencomp.simd.functions import stream_key
from gencomp.simd.jit import helper, serial
from gencomp.simd.lanes import eight_dots, full, load, maximum, store

_FIRST_LANES = np.array([1] * 8 + [0] * 8, np.float32)  # a window on it masks a short last block


@helper
def _count(region: Any, work: Any, counts: Any) -> None:
    """counts[o, i] += Σ_rows flows[o] · inputs[i]."""
    fan_in, table_at, units_at = region[FAN_IN], region[TABLE_AT], region[UNITS_AT]
    for unit in range(region[WIDTH]):
        flow, row = get_row(work.flows, units_at + unit), table_at + unit * fan_in
        for index in range(0, fan_in, 8):
            dots = eight_dots(work.inputs, index * TILE, flow)
            inside = load(_FIRST_LANES, max(0, index + 8 - fan_in), 8)
            store(counts, row + index, load(counts, row + index, 8) + dots * inside)


@helper
def _choose(weights: Any, region: Any, work: Any, task: int, key: Any) -> None:
    """Send each row on through one product: the best, or one drawn by its posterior."""
    fan_in = region[FAN_IN]
    for index in range(fan_in):
        put_row(work.input_flows, index, full(0, TILE))
    for unit in range(region[WIDTH]):
        row = region[TABLE_AT] + unit * fan_in
        for lane in range(TILE):
            if work.flows[region[UNITS_AT] + unit, lane] == 0:
                continue
            chosen, best, total = 0, 0.0, 0.0
            for index in range(fan_in):
                term = np.float64(weights[row + index]) * work.inputs[index, lane]
                total += term
                if term > best:
                    chosen, best = index, term
            if task == SAMPLE:
                left = total * (stream_key(key, lane) >> np.uint64(11)) * 2.0**-53
                for index in range(fan_in):
                    left -= np.float64(weights[row + index]) * work.inputs[index, lane]
                    if left < 0:
                        chosen = index
                        break
            work.input_flows[chosen, lane] = 1


@helper
def _pass_flows_down(layout: Any, region: Any, work: Any) -> None:
    at = 0
    for partition in range(region[FIRST], region[LAST]):
        first, last, count = layout.partitions[partition]
        if region[KIND] == OUTER:
            left = layout.regions[layout.children[first]]
            right = layout.regions[layout.children[first + 1]]
            right_at, right_width = right[UNITS_AT], right[WIDTH]
            for unit in range(left[WIDTH]):
                across = full(0, TILE)
                for other in range(right_width):
                    flow = get_row(work.input_flows, at + unit * right_width + other)
                    across += flow
                    add_row(work.flows, right_at + other, flow)
                add_row(work.flows, left[UNITS_AT] + unit, across)
        else:
            for child in range(first, last):
                child_at = layout.regions[layout.children[child], UNITS_AT]
                for unit in range(count):
                    add_row(work.flows, child_at + unit, get_row(work.input_flows, at + unit))
        at += count


@serial
def downward(layout: Any, tables: Any, work: Any, task: int, key: Any, counts: Any) -> None:
    """Share the root's flow out. Each region's flows are cleared after use, for the next tile."""
    weights, counting = tables.probabilities, task in (COUNT, COUNT_APART)
    for number in range(len(layout.regions) - 1, -1, -1):
        region = layout.regions[number]
        at, width, fan_in = region[UNITS_AT], region[WIDTH], region[FAN_IN]
        if region[KIND] == LEAVES and counting:
            fill_indicators(layout, region, work)
            _count(region, work, counts)
        elif region[KIND] == LEAVES:
            strides, shape = (2, fan_in), (fan_in // 2, width)
            multiply(weights, region[TABLE_AT] + 1, strides, shape, work.flows, at, work.inputs, 0)
            for index in range(fan_in // 2):
                add_row(
                    work.means, layout.variables[region[FIRST] + index], get_row(work.inputs, index)
                )
        elif task == COUNT_APART and number == len(layout.regions) - 1:
            for index in range(fan_in):
                put_row(work.input_flows, index, get_row(work.flows, at))
            _pass_flows_down(layout, region, work)
        else:
            fill_products(layout, region, work)
            if task in (SAMPLE, MAXIMISE):
                _choose(weights, region, work, task, stream_key(key, number))
            else:
                factor = get_row(work.factors, number)
                for unit in range(at, at + width):  # flow / Σ_i weight · product
                    unscaled = maximum(get_row(work.values, unit) / factor, 1e-35)
                    put_row(work.flows, unit, get_row(work.flows, unit) / unscaled)
                if counting:
                    _count(region, work, counts)
                strides, shape = (1, fan_in), (fan_in, width)
                multiply(
                    weights, region[TABLE_AT], strides, shape, work.flows, at, work.input_flows, 0
                )
                for index in range(fan_in):
                    put_row(
                        work.input_flows,
                        index,
                        get_row(work.input_flows, index) * get_row(work.inputs, index),
                    )
            _pass_flows_down(layout, region, work)
        for unit in range(at, at + width):
            put_row(work.flows, unit, full(0, TILE))
