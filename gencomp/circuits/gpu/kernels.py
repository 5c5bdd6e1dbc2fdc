"""The passes on a GPU: each launch takes one level of regions, for every row.

Arrays are (index, rows), with the rows padded to whole tiles. Values are log2-probabilities.
"""

import triton
import triton.language as tl
from triton.language import tensor

from gencomp.circuits import tasks

ROWS, UNITS, INPUTS = tl.constexpr(64), tl.constexpr(16), tl.constexpr(32)
LEAST_SUM = tl.constexpr(tasks.LEAST_SUM)


@triton.jit
def _rows() -> tensor:
    """This program's rows, and how many there are in all."""
    return tl.program_id(1) * ROWS + tl.arange(0, ROWS)[None, :], tl.num_programs(1) * ROWS


@triton.jit(do_not_specialize=["first", "last"])
def gather_sums(
    source: tensor, target: tensor, starts: tensor, indices: tensor, first: tensor, last: tensor,
) -> None:  # fmt: skip
    """target[t] = Σ source[indices[starts[t] : starts[t + 1]]], for first ≤ t < last."""
    rows, n_rows = _rows()
    targets = first + tl.program_id(0) * UNITS + tl.arange(0, UNITS)[:, None]
    start, end = (
        tl.load(starts + targets, targets < last, 0),
        tl.load(starts + targets + 1, targets < last, 0),
    )
    total = tl.zeros((UNITS, ROWS), tl.float64)
    for term in range(tl.max(end - start)):
        inside = start + term < end
        index = tl.load(indices + start + term, inside, 0)
        total += tl.load(source + index * n_rows + rows, inside, 0.0)
    tl.store(target + targets * n_rows + rows, total.to(tl.float32), targets < last)


@triton.jit
def _region(jobs: tensor) -> tensor:
    """A job is a region's number, width, fan-in, first unit, input and table entry, and a place."""
    job = jobs + 7 * tl.program_id(0)
    return (
        tl.load(job), tl.load(job + 1), tl.load(job + 2), tl.load(job + 3), tl.load(job + 4),
        tl.load(job + 5), tl.load(job + 6),
    )  # fmt: skip


@triton.jit
def mix(
    jobs: tensor, table: tensor, inputs: tensor, values: tensor, tops: tensor, LEAF: tl.constexpr,
    MAXIMISE: tl.constexpr,
) -> None:  # fmt: skip
    """A tile of a region's units from its inputs, which sums scale by the largest so far."""
    region, width, fan_in, units_at, inputs_at, table_at, first_unit = _region(jobs)
    rows, n_rows = _rows()
    units = first_unit + tl.arange(0, UNITS)[:, None]
    total, top = tl.zeros((UNITS, ROWS), tl.float32), tl.full((1, ROWS), -3e38, tl.float32)
    for first in range(0, fan_in, INPUTS):
        own = first + tl.arange(0, INPUTS)
        used = (units < width) & (own[None, :] < fan_in)
        weights = tl.load(table + table_at + units * fan_in + own[None, :], used, 0.0)
        at = inputs + (inputs_at + own[:, None]) * n_rows + rows
        tile = tl.load(at, own[:, None] < fan_in, 0.0 if LEAF else -3e38)
        if not LEAF:
            higher = tl.maximum(top, tl.max(tile, axis=0, keep_dims=True))
            total, tile, top = total * tl.exp2(top - higher), tl.exp2(tile - higher), higher
        if MAXIMISE:
            total = tl.maximum(total, tl.max(weights[:, :, None] * tile[None, :, :], axis=1))
        else:
            total = tl.dot(weights, tile, total, input_precision="ieee")
    if not LEAF:
        total = tl.log2(tl.maximum(total, LEAST_SUM)) + top
        tl.store(tops + region * n_rows + rows, top)
    tl.store(values + (units_at + units) * n_rows + rows, total, units < width)


@triton.jit
def share(
    jobs: tensor, table: tensor, inputs: tensor, values: tensor, tops: tensor, flows: tensor,
    counts: tensor, n_entries: tensor, LEAF: tl.constexpr,
) -> None:  # fmt: skip
    """Replace a tile of a region's inputs with their flows. Each tile of rows has its counts."""
    region, width, fan_in, units_at, inputs_at, table_at, first_input = _region(jobs)
    rows, n_rows = _rows()
    own = first_input + tl.arange(0, INPUTS)[:, None]
    at = inputs + (inputs_at + own) * n_rows + rows
    tile = tl.load(at, own < fan_in, 0.0 if LEAF else -3e38)
    if not LEAF:
        top = tl.load(tops + region * n_rows + rows)
        tile = tl.exp2(tile - top)
    total = tl.zeros((INPUTS, ROWS), tl.float32)
    for first in range(0, width, UNITS):
        units = first + tl.arange(0, UNITS)
        unit_at, inside = (units_at + units[:, None]) * n_rows + rows, units[:, None] < width
        flow = tl.load(flows + unit_at, inside, 0.0)
        if not LEAF:  # flow / Σ_i weight · product
            flow = tl.where(inside, flow * tl.exp2(top - tl.load(values + unit_at, inside)), 0.0)
        entries = table_at + units[None, :] * fan_in + own
        used = (units[None, :] < width) & (own < fan_in)
        if counts is not None:
            counted = tl.dot(tile, tl.trans(flow), input_precision="ieee")
            tl.store(counts + tl.program_id(1) * n_entries + entries, counted, used)
        total = tl.dot(tl.load(table + entries, used, 0.0), flow, total, input_precision="ieee")
    if not LEAF:
        total *= tile
    tl.debug_barrier()  # every thread has read the inputs
    tl.store(at, total, own < fan_in)


@triton.jit
def keep_largest(jobs: tensor, inputs: tensor) -> None:
    """Give all of a region's flow, if it has any, to the input with the most."""
    _, _, fan_in, _, inputs_at, _, _ = _region(jobs)
    rows, n_rows = _rows()
    best, chosen = tl.zeros((1, ROWS), tl.float32), tl.full((1, ROWS), -1, tl.int32)
    for first in range(0, fan_in, INPUTS):
        own = first + tl.arange(0, INPUTS)[:, None]
        tile = tl.load(inputs + (inputs_at + own) * n_rows + rows, own < fan_in, 0.0)
        largest = tl.max(tile, axis=0, keep_dims=True)
        place = tl.min(tl.where(tile == largest, own, fan_in), axis=0, keep_dims=True)
        best, chosen = tl.maximum(best, largest), tl.where(largest > best, place, chosen)
    tl.debug_barrier()
    for first in range(0, fan_in, INPUTS):
        own = first + tl.arange(0, INPUTS)[:, None]
        tl.store(
            inputs + (inputs_at + own) * n_rows + rows, (own == chosen).to(tl.float32), own < fan_in
        )
