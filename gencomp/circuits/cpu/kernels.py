"""Deals tiles of rows out to threads, and takes each through the passes."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from gencomp.circuits.cpu.downward import downward
from gencomp.circuits.cpu.tiles import TILE, Job, Workspace
from gencomp.circuits.cpu.upward import upward
from gencomp.circuits.layout import UNITS_AT
from gencomp.circuits.tasks import SCORE
from gencomp.simd.functions import stream_key
from gencomp.simd.jit import helper, kernel, serial
from gencomp.simd.lanes import flush_denormals


class Answers(NamedTuple):
    """See `gencomp.circuits.tasks.Outputs`. What was not asked for is empty."""

    log2_probabilities: np.ndarray
    counts: np.ndarray  # with a first axis over threads
    means: np.ndarray
    root_inputs: np.ndarray


@helper
def _load_tile(tile: Any, job: Any, work: Any) -> None:
    for column in range(np.uint64(tile.shape[1])):
        for lane in range(np.uint64(len(tile))):
            value = tile[lane, column]
            if job.features_a_column == 1:
                work.features[column, lane] = value
            else:
                work.features[column + column, lane] = value == 0
                work.features[column + column + np.uint64(1), lane] = value == 1


@serial
def _run_tiles(
    thread: int, layout: Any, job: Any, shared: Any, rows: Any, seed: int, answers: Any
) -> None:
    work = Workspace(
        shared[0][thread], shared[1][thread], shared[2][thread], shared[3][thread],
        shared[4][thread], shared[5][thread], shared[6][thread], shared[7][thread],
        shared[8][thread],
    )  # fmt: skip
    flushing = flush_denormals(True)
    root = layout.regions[-1, UNITS_AT]
    for first in range(thread * TILE, len(rows), job.rows_at_once):
        size, key = min(TILE, len(rows) - first), stream_key(seed, first)
        _load_tile(rows[first : first + size], job, work)
        upward(layout, job, work, key)
        for lane in range(size):
            value = np.float64(work.values[root, lane])
            answers.log2_probabilities[first + lane] = np.log2(value) + work.exponents[-1, lane]
            for index in range(answers.root_inputs.shape[1] if len(answers.root_inputs) else 0):
                answers.root_inputs[first + lane, index] = work.inputs[index, lane]
        if job.task == SCORE:
            continue
        work.flows[root, :size] = 1
        downward(layout, job, work, key, first, answers.counts[thread])
        for lane in range(size if len(answers.means) else 0):
            for column in range(rows.shape[1]):
                answers.means[first + lane, column] = work.means[column, lane]
                work.means[column, lane] = 0
    flush_denormals(flushing)


@kernel
def _run_threads(
    layout: Any, job: Job, shared: Workspace, rows: Any, seed: int, answers: Answers
) -> None:
    for thread in prange(len(shared.values)):
        _run_tiles(np.int64(thread), layout, job, shared, rows, seed, answers)


def run_rows(
    layout: Any, job: Job, shared: Workspace, rows: Any, seed: int, answers: Answers
) -> None:
    """Each array of `shared` has a first axis over threads."""
    if len(shared.values) > 1:
        _run_threads(layout, job, shared, rows, seed, answers)
    else:  # the parallel loop takes as long to compile as all that it calls
        _run_tiles(0, layout, job, shared, rows, seed, answers)
