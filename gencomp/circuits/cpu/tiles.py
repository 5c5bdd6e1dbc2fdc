"""What the compiled passes of a circuit share.

A thread takes a tile of rows through the whole circuit, one row to a vector lane. Values are
probabilities, scaled so that a region's largest lies in [1, 2); the powers of two taken out are
added up apart. So sums are plain matrix products, and no logarithm is needed below the root.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite.binding import get_host_cpu_features

from gencomp.circuits.layout import (
    FAN_IN,
    FIRST,
    KIND,
    LAST,
    OUTER,
    UNITS_AT,
    WIDTH,
)
from gencomp.circuits.tasks import DROPPED_LOG2
from gencomp.simd.functions import exp2, uniforms
from gencomp.simd.jit import helper, leaf
from gencomp.simd.lanes import (
    full,
    load,
    maximum,
    minimum,
    reinterpret,
    store,
    to_float,
)

TILE, HALF = 32, 16
# The lanes of six sums that fit into the registers. It changes no result.
STRIP = TILE if get_host_cpu_features().get("avx512f") else HALF


class Job(NamedTuple):
    """See `Table` and `Task`. What is not given is empty."""

    entries: np.ndarray
    leaf_log2s: np.ndarray
    unit_log2s: np.ndarray
    root_flows: np.ndarray
    share: float
    keep: float
    task: int
    features_a_column: int  # of the rows: 2 for binary codes, whose means are P(1) alone
    rows_at_once: int  # a tile for each thread


class Workspace(NamedTuple):
    """One thread's memory. The last axis is the tile."""

    features: np.ndarray  # (features,)
    values: np.ndarray  # (units,)
    flows: np.ndarray  # (units,): the posterior probability that a row goes through a unit
    exponents: np.ndarray  # (regions,): a unit's probability is its value · 2**exponent
    factors: np.ndarray  # (regions,): what a region's sums were multiplied by
    inputs: np.ndarray  # (fan-in,): a region's products, or a leaf region's features
    input_exponents: np.ndarray  # (partitions of a region,)
    input_flows: np.ndarray  # (fan-in,)
    means: np.ndarray  # (features,)


@helper
def get_row(array: Any, row: int) -> Any:
    return load(array, row * TILE, TILE)


@helper
def put_row(array: Any, row: int, lanes: Any) -> None:
    store(array, row * TILE, lanes)


@helper
def add_row(array: Any, row: int, lanes: Any) -> None:
    put_row(array, row, get_row(array, row) + lanes)


@leaf
def multiply(
    matrix: Any,
    at: int,
    strides: Any,
    shape: Any,
    source: Any,
    source_at: int,
    target: Any,
    to: int,
) -> None:
    """target[to + o] = Σ_i matrix[o, i] · source[source_at + i].

    Outputs go six at a time. What is left goes in pairs, then alone.
    """
    (n_outputs, n_inputs), (output_stride, input_stride) = shape, strides
    for output in range(0, n_outputs - 5, 6):
        for lane in range(0, TILE, STRIP):
            a = b = c = d = e = f = full(0, STRIP)
            for index in range(n_inputs):
                lanes = load(source, (source_at + index) * TILE + lane, STRIP)
                entry = at + output * output_stride + index * input_stride
                a += lanes * matrix[np.uint64(entry)]
                b += lanes * matrix[np.uint64(entry + output_stride)]
                c += lanes * matrix[np.uint64(entry + 2 * output_stride)]
                d += lanes * matrix[np.uint64(entry + 3 * output_stride)]
                e += lanes * matrix[np.uint64(entry + 4 * output_stride)]
                f += lanes * matrix[np.uint64(entry + 5 * output_stride)]
            for row, sums in enumerate((a, b, c, d, e, f)):
                store(target, (to + output + row) * TILE + lane, sums)
    for output in range(n_outputs - n_outputs % 6, n_outputs - 1, 2):
        first = second = full(0, TILE)
        for index in range(n_inputs):
            lanes = get_row(source, source_at + index)
            entry = at + output * output_stride + index * input_stride
            first += lanes * matrix[np.uint64(entry)]
            second += lanes * matrix[np.uint64(entry + output_stride)]
        put_row(target, to + output, first)
        put_row(target, to + output + 1, second)
    for output in range(n_outputs - n_outputs % 2, n_outputs):
        first = full(0, TILE)
        for index in range(n_inputs):
            entry = at + output * output_stride + index * input_stride
            first += get_row(source, source_at + index) * matrix[np.uint64(entry)]
        put_row(target, to + output, first)


@helper
def largest_row(array: Any, first: int, count: int) -> Any:
    largest = get_row(array, first)
    for row in range(first + 1, first + count):
        largest = maximum(largest, get_row(array, row))
    return largest


@helper
def _scale(array: Any, first: int, count: int, factor: Any) -> None:
    for row in range(first, first + count):
        put_row(array, row, get_row(array, row) * factor)


@helper
def rescale(array: Any, first: int, count: int) -> Any:
    """Bring the largest of some rows into [1, 2). Return the exponent taken out, and the factor."""
    biased = reinterpret(largest_row(array, first, count), np.uint32) >> 23
    factor = reinterpret((254 - biased) << 23, np.float32)
    _scale(array, first, count, factor)
    return to_float(biased) - 127.0, factor


@helper
def fill_features(layout: Any, region: Any, work: Any) -> None:
    for index in range(region[FAN_IN]):
        put_row(work.inputs, index, get_row(work.features, layout.variables[region[FIRST] + index]))


@helper
def drop_products(region: Any, work: Any, keep: float, key: Any) -> None:
    """The same key drops the same products, so the downward pass repeats the upward one."""
    for index in range(region[FAN_IN]):
        kept = minimum((keep - uniforms(key, index * TILE)) * 1e9, 1.0)
        put_row(work.inputs, index, get_row(work.inputs, index) * maximum(kept, 2.0**DROPPED_LOG2))


@helper
def fill_products(layout: Any, region: Any, work: Any) -> Any:
    """Write a region's products on one scale, and return its exponent."""
    at = 0
    for partition in range(region[FIRST], region[LAST]):
        first, last, count = layout.partitions[partition]
        left = layout.regions[layout.children[first]]
        exponent = get_row(work.exponents, layout.children[first])
        if last - first == 1:
            for unit in range(count):
                put_row(work.inputs, at + unit, get_row(work.values, left[UNITS_AT] + unit))
        for child in range(first + 1, last):
            right = layout.regions[layout.children[child]]
            right_at, right_width = right[UNITS_AT], right[WIDTH]
            exponent += get_row(work.exponents, layout.children[child])
            source, source_at = work.values, left[UNITS_AT]
            if child > first + 1:  # a long product would underflow
                exponent += rescale(work.inputs, at, count)[0]
                source, source_at = work.inputs, at
            if region[KIND] == OUTER:
                for unit in range(left[WIDTH]):
                    lanes, row = get_row(source, source_at + unit), at + unit * right_width
                    for other in range(right_width):
                        put_row(
                            work.inputs, row + other, lanes * get_row(work.values, right_at + other)
                        )
            else:
                for unit in range(count):
                    lanes = get_row(source, source_at + unit) * get_row(
                        work.values, right_at + unit
                    )
                    put_row(work.inputs, at + unit, lanes)
        put_row(work.input_exponents, partition - region[FIRST], exponent)
        at += count
    n_partitions, at = region[LAST] - region[FIRST], 0
    common = largest_row(work.input_exponents, 0, n_partitions)
    for index in range(n_partitions if n_partitions > 1 else 0):
        count = layout.partitions[region[FIRST] + index, 2]
        _scale(work.inputs, at, count, exp2(get_row(work.input_exponents, index) - common))
        at += count
    return common
