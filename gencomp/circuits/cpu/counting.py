"""The counts of a region's table entries, summed over a tile of rows."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gencomp.circuits.cpu.tiles import HALF, TILE, get_row
from gencomp.circuits.layout import FAN_IN, TABLE_AT, UNITS_AT, WIDTH
from gencomp.simd.jit import helper, leaf
from gencomp.simd.lanes import eight_dots, instruction, load, store

_FIRST_LANES = np.array([1] * 8 + [0] * 8, np.float32)  # a window on it masks a short last block


@instruction
def _transpose(_: Any, source: Any, at: Any, target: Any, to: Any) -> Any:
    """A square of `HALF`, from rows that are a tile apart to rows that follow one another."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        def rows(kind: Any, array: Any, first: Any, stride: int) -> list[Any]:
            data = builder.gep(context.make_array(kind)(context, builder, array).data, [first])
            starts = (builder.gep(data, [first.type(row * stride)]) for row in range(HALF))
            return [builder.bitcast(start, vector.as_pointer()) for start in starts]

        vector, middle = ir.VectorType(ir.FloatType(), HALF), HALF // 2
        zipped = [lane // 2 + lane % 2 * HALF for lane in range(HALF)]
        masks = [
            ir.Constant(ir.VectorType(ir.IntType(32), HALF), [lane + shift for lane in zipped])
            for shift in (0, middle)
        ]
        square = [builder.load(row, align=1) for row in rows(source, values[0], values[1], TILE)]
        for _ in range(HALF.bit_length() - 1):
            pairs = zip(square[:middle], square[middle:], strict=True)
            square = [builder.shuffle_vector(*pair, mask) for pair in pairs for mask in masks]
        for lanes, row in zip(square, rows(target, values[2], values[3], HALF), strict=True):
            builder.store(lanes, row, align=1)

    return types.void(source, types.intp, target, types.intp), emit


@helper
def _count_block(work: Any, unit: int, index: int, counts: Any, at: int, stride: int) -> None:
    """Six units by `HALF` inputs, whose sums stay in registers."""
    a, b = load(counts, at, HALF), load(counts, at + stride, HALF)
    c, d = load(counts, at + 2 * stride, HALF), load(counts, at + 3 * stride, HALF)
    e, f = load(counts, at + 4 * stride, HALF), load(counts, at + 5 * stride, HALF)
    flows = work.flows[unit : unit + 6]
    for lane in range(TILE):
        inputs = load(work.input_flows, index * TILE + lane * HALF, HALF)
        a += inputs * flows[0, lane]
        b += inputs * flows[1, lane]
        c += inputs * flows[2, lane]
        d += inputs * flows[3, lane]
        e += inputs * flows[4, lane]
        f += inputs * flows[5, lane]
    for row, sums in enumerate((a, b, c, d, e, f)):
        store(counts, at + row * stride, sums)


@leaf
def count_entries(region: Any, work: Any, counts: Any) -> None:
    """counts[o, i] += Σ_rows flows[o] · inputs[i]. It overwrites `work.input_flows`.

    Whole blocks take the inputs transposed, and so need no sum across lanes. The rest takes dots.
    """
    fan_in, table_at, units_at = region[FAN_IN], region[TABLE_AT], region[UNITS_AT]
    block_units = region[WIDTH] - region[WIDTH] % 6
    block_inputs = fan_in - fan_in % HALF if block_units else 0
    for index in range(0, block_inputs, HALF):
        for lane in range(0, TILE, HALF):
            _transpose(
                work.inputs, index * TILE + lane, work.input_flows, index * TILE + lane * HALF
            )
    for unit in range(0, block_units, 6):
        for index in range(0, block_inputs, HALF):
            at = table_at + unit * fan_in + index
            _count_block(work, units_at + unit, index, counts, at, fan_in)
    for unit in range(region[WIDTH]):
        flow, row = get_row(work.flows, units_at + unit), table_at + unit * fan_in
        for index in range(block_inputs if unit < block_units else 0, fan_in, 8):
            dots = eight_dots(work.inputs, index * TILE, flow)
            inside = load(_FIRST_LANES, max(0, index + 8 - fan_in), 8)
            store(counts, row + index, load(counts, row + index, 8) + dots * inside)
