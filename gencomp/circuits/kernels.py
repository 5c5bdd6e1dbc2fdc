"""The compiled upward and downward passes of a circuit.

A thread takes a tile of rows through the whole circuit, one row to a vector lane. Values are
probabilities, scaled so that a region's largest lies in [1, 2); the powers of two taken out are
added up apart. So sums are plain matrix products, and no logarithm is needed below the root.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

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
from gencomp.simd import (
    eight_dots,
    exp2,
    flush_denormals,
    full,
    helper,
    kernel,
    load,
    maximum,
    nearest_integer,
    reinterpret,
    serial,
    store,
    stream_key,
    to_float,
)

TILE = 32
SCORE, COUNT, COUNT_APART, MARGINALISE, SAMPLE, MAXIMISE = range(6)

_FIRST_LANES = np.array([1] * 8 + [0] * 8, np.float32)  # a window on it masks a short last block


class Tables(NamedTuple):
    probabilities: np.ndarray  # the layout's parameter table
    leaf_log2s: np.ndarray  # log2 of its Bernoulli part
    unit_log2s: np.ndarray  # (units,), added to each leaf unit


class Workspace(NamedTuple):
    """One thread's memory. The last axis is the tile."""

    codes: np.ndarray  # (variables,): 0, 1, or 2 where missing
    values: np.ndarray  # (units,)
    flows: np.ndarray  # (units,): the posterior probability that a row goes through a unit
    exponents: np.ndarray  # (regions,): a unit's probability is its value · 2**exponent
    factors: np.ndarray  # (regions,): what a region's sums were multiplied by
    inputs: np.ndarray  # (fan-in,): a region's products, or a leaf region's indicators
    input_exponents: np.ndarray  # (partitions of a region,)
    input_flows: np.ndarray  # (fan-in,)
    means: np.ndarray  # (variables,)


@helper
def _get(array: Any, row: int) -> Any:
    return load(array, row * TILE, TILE)


@helper
def _put(array: Any, row: int, lanes: Any) -> None:
    store(array, row * TILE, lanes)


@helper
def _add(array: Any, row: int, lanes: Any) -> None:
    _put(array, row, _get(array, row) + lanes)


@serial
def _multiply(
    matrix: Any,
    at: int,
    strides: Any,
    shape: Any,
    source: Any,
    source_at: int,
    target: Any,
    to: int,
) -> None:
    """target[to + o] = Σ_i matrix[o, i] · source[source_at + i], three outputs at a time."""
    (n_outputs, n_inputs), (output_stride, input_stride) = shape, strides
    for output in range(0, n_outputs - 2, 3):
        first = second = third = full(0, TILE)
        for index in range(n_inputs):
            lanes = _get(source, source_at + index)
            entry = at + output * output_stride + index * input_stride
            first += lanes * matrix[np.uint64(entry)]
            second += lanes * matrix[np.uint64(entry + output_stride)]
            third += lanes * matrix[np.uint64(entry + 2 * output_stride)]
        _put(target, to + output, first)
        _put(target, to + output + 1, second)
        _put(target, to + output + 2, third)
    for output in range(n_outputs - n_outputs % 3, n_outputs):
        first = full(0, TILE)
        for index in range(n_inputs):
            entry = at + output * output_stride + index * input_stride
            first += _get(source, source_at + index) * matrix[np.uint64(entry)]
        _put(target, to + output, first)


@helper
def _maximise(weights: Any, region: Any, work: Any) -> None:
    for unit in range(region[WIDTH]):
        best, row = full(0, TILE), region[TABLE_AT] + unit * region[FAN_IN]
        for index in range(region[FAN_IN]):
            best = maximum(best, _get(work.inputs, index) * weights[np.uint64(row + index)])
        _put(work.values, region[UNITS_AT] + unit, best)


@helper
def _largest(array: Any, first: int, count: int) -> Any:
    largest = _get(array, first)
    for row in range(first + 1, first + count):
        largest = maximum(largest, _get(array, row))
    return largest


@helper
def _scale(array: Any, first: int, count: int, factor: Any) -> None:
    for row in range(first, first + count):
        _put(array, row, _get(array, row) * factor)


@helper
def _rescale(array: Any, first: int, count: int) -> Any:
    """Bring the largest of some rows into [1, 2). Return the exponent taken out, and the factor."""
    biased = reinterpret(_largest(array, first, count), np.uint32) >> 23
    factor = reinterpret((254 - biased) << 23, np.float32)
    _scale(array, first, count, factor)
    return to_float(biased) - 127.0, factor


@helper
def _fill_indicators(layout: Any, region: Any, work: Any) -> None:
    for index in range(region[LAST] - region[FIRST]):
        code = to_float(_get(work.codes, layout.variables[region[FIRST] + index]))
        _put(work.inputs, 2 * index, maximum(1.0 - code, 0.0))
        _put(work.inputs, 2 * index + 1, code * (2.0 - code))


@helper
def _fill_products(layout: Any, region: Any, work: Any) -> Any:
    """Write a region's products on one scale, and return its exponent."""
    at = 0
    for partition in range(region[FIRST], region[LAST]):
        first, last, count = layout.partitions[partition]
        left = layout.regions[layout.children[first]]
        exponent = _get(work.exponents, layout.children[first])
        if last - first == 1:
            for unit in range(count):
                _put(work.inputs, at + unit, _get(work.values, left[UNITS_AT] + unit))
        for child in range(first + 1, last):
            right = layout.regions[layout.children[child]]
            right_at, right_width = right[UNITS_AT], right[WIDTH]
            exponent += _get(work.exponents, layout.children[child])
            source, source_at = work.values, left[UNITS_AT]
            if child > first + 1:  # a long product would underflow
                exponent += _rescale(work.inputs, at, count)[0]
                source, source_at = work.inputs, at
            if region[KIND] == OUTER:
                for unit in range(left[WIDTH]):
                    lanes, row = _get(source, source_at + unit), at + unit * right_width
                    for other in range(right_width):
                        _put(work.inputs, row + other, lanes * _get(work.values, right_at + other))
            else:
                for unit in range(count):
                    lanes = _get(source, source_at + unit) * _get(work.values, right_at + unit)
                    _put(work.inputs, at + unit, lanes)
        _put(work.input_exponents, partition - region[FIRST], exponent)
        at += count
    n_partitions, at = region[LAST] - region[FIRST], 0
    common = _largest(work.input_exponents, 0, n_partitions)
    for index in range(n_partitions if n_partitions > 1 else 0):
        count = layout.partitions[region[FIRST] + index, 2]
        _scale(work.inputs, at, count, exp2(_get(work.input_exponents, index) - common))
        at += count
    return common


@serial
def _upward(layout: Any, tables: Any, work: Any, task: int) -> None:
    for number, region in enumerate(layout.regions):
        at, width, fan_in = region[UNITS_AT], region[WIDTH], region[FAN_IN]
        strides, shape = (fan_in, 1), (width, fan_in)
        if region[KIND] == LEAVES:
            _fill_indicators(layout, region, work)
            _multiply(
                tables.leaf_log2s, region[TABLE_AT], strides, shape, work.inputs, 0, work.values, at
            )
            for unit in range(at, at + width if task == MAXIMISE else at):
                _add(work.values, unit, full(tables.unit_log2s[unit], TILE))
            exponent = nearest_integer(_largest(work.values, at, width))
            for unit in range(at, at + width):
                _put(work.values, unit, exp2(_get(work.values, unit) - exponent))
        else:
            exponent = _fill_products(layout, region, work)
            if task == MAXIMISE:
                _maximise(tables.probabilities, region, work)
            else:
                _multiply(
                    tables.probabilities,
                    region[TABLE_AT],
                    strides,
                    shape,
                    work.inputs,
                    0,
                    work.values,
                    at,
                )
            taken_out, factor = _rescale(work.values, at, width)
            exponent += taken_out
            _put(work.factors, number, factor)
        _put(work.exponents, number, exponent)


@helper
def _count(region: Any, work: Any, counts: Any) -> None:
    """counts[o, i] += Σ_rows flows[o] · inputs[i]."""
    fan_in, table_at, units_at = region[FAN_IN], region[TABLE_AT], region[UNITS_AT]
    for unit in range(region[WIDTH]):
        flow, row = _get(work.flows, units_at + unit), table_at + unit * fan_in
        for index in range(0, fan_in, 8):
            dots = eight_dots(work.inputs, index * TILE, flow)
            inside = load(_FIRST_LANES, max(0, index + 8 - fan_in), 8)
            store(counts, row + index, load(counts, row + index, 8) + dots * inside)


@helper
def _choose(weights: Any, region: Any, work: Any, task: int, key: Any) -> None:
    """Send each row on through one product: the best, or one drawn by its posterior."""
    fan_in = region[FAN_IN]
    for index in range(fan_in):
        _put(work.input_flows, index, full(0, TILE))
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
                    flow = _get(work.input_flows, at + unit * right_width + other)
                    across += flow
                    _add(work.flows, right_at + other, flow)
                _add(work.flows, left[UNITS_AT] + unit, across)
        else:
            for child in range(first, last):
                child_at = layout.regions[layout.children[child], UNITS_AT]
                for unit in range(count):
                    _add(work.flows, child_at + unit, _get(work.input_flows, at + unit))
        at += count


@serial
def _downward(layout: Any, tables: Any, work: Any, task: int, key: Any, counts: Any) -> None:
    """Share the root's flow out. Each region's flows are cleared after use, for the next tile."""
    weights, counting = tables.probabilities, task in (COUNT, COUNT_APART)
    for number in range(len(layout.regions) - 1, -1, -1):
        region = layout.regions[number]
        at, width, fan_in = region[UNITS_AT], region[WIDTH], region[FAN_IN]
        if region[KIND] == LEAVES and counting:
            _fill_indicators(layout, region, work)
            _count(region, work, counts)
        elif region[KIND] == LEAVES:
            strides, shape = (2, fan_in), (fan_in // 2, width)
            _multiply(weights, region[TABLE_AT] + 1, strides, shape, work.flows, at, work.inputs, 0)
            for index in range(fan_in // 2):
                _add(work.means, layout.variables[region[FIRST] + index], _get(work.inputs, index))
        elif task == COUNT_APART and number == len(layout.regions) - 1:
            for index in range(fan_in):
                _put(work.input_flows, index, _get(work.flows, at))
            _pass_flows_down(layout, region, work)
        else:
            _fill_products(layout, region, work)
            if task in (SAMPLE, MAXIMISE):
                _choose(weights, region, work, task, stream_key(key, number))
            else:
                factor = _get(work.factors, number)
                for unit in range(at, at + width):  # flow / Σ_i weight · product
                    unscaled = maximum(_get(work.values, unit) / factor, 1e-35)
                    _put(work.flows, unit, _get(work.flows, unit) / unscaled)
                if counting:
                    _count(region, work, counts)
                strides, shape = (1, fan_in), (fan_in, width)
                _multiply(
                    weights, region[TABLE_AT], strides, shape, work.flows, at, work.input_flows, 0
                )
                for index in range(fan_in):
                    _put(
                        work.input_flows,
                        index,
                        _get(work.input_flows, index) * _get(work.inputs, index),
                    )
            _pass_flows_down(layout, region, work)
        for unit in range(at, at + width):
            _put(work.flows, unit, full(0, TILE))


@serial
def _run_tiles(
    thread: int,
    layout: Any,
    tables: Any,
    shared: Any,
    codes: Any,
    task: int,
    seed: int,
    log2_probabilities: Any,
    counts: Any,
    means: Any,
) -> None:
    work = Workspace(
        shared[0][thread], shared[1][thread], shared[2][thread], shared[3][thread],
        shared[4][thread], shared[5][thread], shared[6][thread], shared[7][thread],
        shared[8][thread],
    )  # fmt: skip
    flushing = flush_denormals(True)
    root = layout.regions[-1, UNITS_AT]
    for first in range(thread * TILE, len(codes), len(shared.values) * TILE):
        rows = min(TILE, len(codes) - first)
        for lane in range(rows):
            for variable in range(codes.shape[1]):
                work.codes[variable, lane] = codes[first + lane, variable]
        _upward(layout, tables, work, task)
        for lane in range(rows):
            value = np.float64(work.values[root, lane])
            log2_probabilities[first + lane] = np.log2(value) + work.exponents[-1, lane]
        if task == SCORE:
            continue
        work.flows[root, :rows] = 1
        _downward(layout, tables, work, task, stream_key(seed, first), counts[thread])
        for lane in range(rows if len(means) else 0):
            for variable in range(codes.shape[1]):
                means[first + lane, variable] = work.means[variable, lane]
                work.means[variable, lane] = 0
    flush_denormals(flushing)


@kernel
def run_rows(
    layout: Any,
    tables: Tables,
    shared: Workspace,
    codes: Any,
    task: int,
    seed: int,
    log2_probabilities: Any,
    counts: Any,
    means: Any,
) -> None:
    """Each array of `shared`, and `counts`, has a first axis over threads."""
    for thread in prange(len(shared.values)):
        _run_tiles(
            np.int64(thread),
            layout,
            tables,
            shared,
            codes,
            task,
            seed,
            log2_probabilities,
            counts,
            means,
        )
