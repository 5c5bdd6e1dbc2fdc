"""The compiled downward pass: counts, marginals, samples and max-product, all as flows."""

from typing import Any

import numpy as np

from gencomp.circuits.cpu.counting import count_entries
from gencomp.circuits.cpu.tiles import (
    TILE,
    add_row,
    drop_products,
    fill_features,
    fill_products,
    get_row,
    multiply,
    put_row,
)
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
from gencomp.circuits.tasks import COUNT, MAXIMISE, SAMPLE
from gencomp.simd.functions import stream_key
from gencomp.simd.jit import helper, leaf
from gencomp.simd.lanes import full, maximum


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


@helper
def _add_means(layout: Any, job: Any, region: Any, work: Any) -> None:
    step, fan_in, at = job.features_a_column, region[FAN_IN], region[UNITS_AT]
    first, strides, shape = (
        region[TABLE_AT] + step - 1,
        (step, fan_in),
        (fan_in // step, region[WIDTH]),
    )
    multiply(job.entries, first, strides, shape, work.flows, at, work.inputs, 0)
    for index in range(fan_in // step):
        column = layout.variables[region[FIRST] + step * index] // step
        add_row(work.means, column, get_row(work.inputs, index))


@helper
def _share(weights: Any, number: int, region: Any, work: Any, counting: bool, counts: Any) -> None:
    """Divide each unit's flow among the products, by their posterior."""
    at, width, fan_in = region[UNITS_AT], region[WIDTH], region[FAN_IN]
    inverse = 1.0 / get_row(work.factors, number)
    for unit in range(at, at + width):  # flow / Σ_i weight · product
        unscaled = maximum(get_row(work.values, unit) * inverse, 1e-35)
        put_row(work.flows, unit, get_row(work.flows, unit) / unscaled)
    if counting:
        count_entries(region, work, counts)
    shares = work.input_flows
    multiply(weights, region[TABLE_AT], (1, fan_in), (fan_in, width), work.flows, at, shares, 0)
    for index in range(fan_in):
        put_row(shares, index, get_row(shares, index) * get_row(work.inputs, index))


@helper
def _steer(job: Any, work: Any, first_row: int) -> None:
    for lane in range(min(TILE, len(job.root_flows) - first_row)):
        for index in range(job.root_flows.shape[1]):
            posterior = work.input_flows[index, lane]
            work.input_flows[index, lane] = (
                job.root_flows[first_row + lane, index] + job.share * posterior
            )


@leaf
def downward(layout: Any, job: Any, work: Any, key: Any, first_row: int, counts: Any) -> None:
    """Share the root's flow out. Each region's flows are cleared after use, for the next tile."""
    root = len(layout.regions) - 1
    for number in range(root, -1, -1):
        region, own_key = layout.regions[number], stream_key(key, number)
        if job.task == COUNT and first_row < job.rows_at_once:  # cleared here, they stay in cache
            for entry in range(region[WIDTH] * region[FAN_IN]):
                counts[np.uint64(region[TABLE_AT] + entry)] = 0
        if region[KIND] == LEAVES and job.task == COUNT:
            fill_features(layout, region, work)
            count_entries(region, work, counts)
        elif region[KIND] == LEAVES:
            _add_means(layout, job, region, work)
        else:
            fill_products(layout, region, work)
            if job.keep < 1 and number < root:
                drop_products(region, work, job.keep, own_key)
            if job.task in (SAMPLE, MAXIMISE):
                _choose(job.entries, region, work, job.task, own_key)
            else:
                steered = number == root and len(job.root_flows) > 0
                _share(job.entries, number, region, work, job.task == COUNT and not steered, counts)
                if steered:
                    _steer(job, work, first_row)
            _pass_flows_down(layout, region, work)
        for unit in range(region[UNITS_AT], region[UNITS_AT] + region[WIDTH]):
            put_row(work.flows, unit, full(0, TILE))
