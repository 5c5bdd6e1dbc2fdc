"""Deals tiles of rows out to threads, and takes each through the passes."""

from typing import Any

import numpy as np
from numba import prange

from gencomp.circuits.downward import downward
from gencomp.circuits.layout import (
    UNITS_AT,
)
from gencomp.circuits.tiles import SCORE, TILE, Tables, Workspace
from gencomp.circuits.upward import upward
from gencomp.simd.functions import stream_key
from gencomp.simd.jit import kernel, serial
from gencomp.simd.lanes import flush_denormals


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
        upward(layout, tables, work, task)
        for lane in range(rows):
            value = np.float64(work.values[root, lane])
            log2_probabilities[first + lane] = np.log2(value) + work.exponents[-1, lane]
        if task == SCORE:
            continue
        work.flows[root, :rows] = 1
        downward(layout, tables, work, task, stream_key(seed, first), counts[thread])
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
