"""Accelerated EM for a mixture over discrete rows: many iterations in one compiled call.

A gap counts as one more value of its variable, with a probability of 1 in each class. A row is the
list of its values that are not their variable's usual one, so sparse rows cost little. Tables are
float64, with a line for each value and the classes side by side in vector lanes.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import spread
from gencomp.em.mixture import MEAN_MARGIN
from gencomp.rows.batch import Batch
from gencomp.simd.jit import helper, leaf, serial
from gencomp.simd.lanes import largest, load, maximum, reinterpret, store, total

LANES = 8
SETTLING = 3  # iterations that must together gain less than the tolerance
LOWEST = -60.0  # below a row's best class
_ROUNDER = 1.5 * 2**52  # adding it leaves a float64's nearest integer in its low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(10, -1, -1))


class Climb(NamedTuple):
    """Expected counts under the last parameters, with the classes on their first axis."""

    rows: Tensor
    values: Tensor  # one variable's after another's
    gaps: Tensor
    objectives: list[float]  # (log-likelihood + log prior) / rows, at each iteration
    has_settled: bool


class SparseRows:
    def __init__(self, rows: Batch, sizes: tuple[int, ...]) -> None:
        rows, counts = rows.to("cpu"), np.array(sizes)
        self.firsts = np.append(0, np.cumsum(counts + 1))  # each variable's first line
        self.gaps = self.firsts[1:] - 1
        self.values = np.delete(np.arange(self.firsts[-1]), self.gaps)
        lines = rows.values.numpy().astype(np.int32)
        if rows.observed is not None:
            np.copyto(lines, counts, where=~rows.observed.numpy())
        lines += self.firsts[:-1].astype(np.int32)
        self.usual = spread(torch.from_numpy(lines), 1000).mode(dim=0).values.long().numpy()
        is_unusual = lines != self.usual.astype(np.int32)
        lengths = is_unusual.sum(axis=1)
        order = lengths.argsort(kind="stable")  # the processor then foresees where a row ends
        self.entries = lines[order][is_unusual[order]]
        self.starts = np.append(0, lengths[order].cumsum())
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights.numpy()[order]

    def climb(
        self, shares: Tensor, probabilities: Tensor, alpha: float, iterations: int, tolerance: float
    ) -> Climb:
        """From these (classes,) and (classes, values), until it settles."""
        n_classes = len(shares)
        counts = np.zeros((self.firsts[-1] + 1, -(-n_classes // LANES) * LANES))
        counts[-1, :n_classes] = shares.cpu().numpy()
        counts[self.values, :n_classes] = probabilities.cpu().numpy().T
        objectives = np.empty(iterations)
        done, has_settled = _climb(
            (self.entries, self.starts, self.weights), (self.firsts, self.usual), counts,
            np.zeros((5, *counts.shape)), n_classes, float(alpha),
            tolerance * self.weights.sum(), objectives,
        )  # fmt: skip
        parts = (counts[lines, :n_classes].T for lines in ([-1], self.values, self.gaps))
        rows, values, gaps = (torch.from_numpy(part).to(shares.device) for part in parts)
        objectives = objectives[:done] / self.weights.sum()
        return Climb(rows, values, gaps, objectives.tolist(), has_settled)


@helper
def _exp(x: Any) -> Any:
    """To a relative 3e-13, for x from -700 to 0."""
    shifted = x * (1 / math.log(2)) + _ROUNDER
    rest = x - (shifted - _ROUNDER) * math.log(2)
    series = rest * _TAYLOR[0] + _TAYLOR[1]
    for term in _TAYLOR[2:]:
        series = series * rest + term
    exponent = reinterpret(shifted, np.uint64) << 52
    return reinterpret(reinterpret(series, np.uint64) + exponent, np.float64)


@leaf
def _m_step(variables: Any, counts: Any, n_classes: int, alpha: float, logs: Any) -> float:
    """Return the sum of all log p(value | class).

    `logs` gets those less the usual value's, and on its last line log p(class, usual row).
    """
    firsts, usual = variables
    n_rows, sum_of_logs = 0.0, 0.0
    for k in range(n_classes):
        n_rows += counts[-1, k]
    for k in range(counts.shape[1]):
        logs[-1, k] = math.log(counts[-1, k] / n_rows + 1e-300) if k < n_classes else -1e300
    for variable in range(len(usual)):
        first, gap = firsts[variable], firsts[variable + 1] - 1
        for k in range(n_classes):
            observed = 0.0
            for line in range(first, gap):
                observed += counts[line, k] + alpha + 1e-30
            for line in range(first, gap):
                logs[line, k] = math.log(
                    max((counts[line, k] + alpha + 1e-30) / observed, MEAN_MARGIN)
                )
                sum_of_logs += logs[line, k]
            logs[gap, k] = 0.0
            of_usual = logs[usual[variable], k]
            logs[-1, k] += of_usual
            for line in range(first, gap + 1):
                logs[line, k] -= of_usual
    return sum_of_logs


@leaf
def _e_step(rows: Any, variables: Any, logs: Any, counts: Any, joint: Any) -> float:
    """Set the `counts`, whose last line is the classes' sizes. Return the log-likelihood."""
    (entries, starts, weights), (firsts, usual) = rows, variables
    width, log_likelihood = logs.shape[1], 0.0
    last = logs.size - width
    for line in range(len(counts)):
        for k in range(width):
            counts[line, k] = 0.0
    for row in range(len(weights)):
        first, end = np.uint64(starts[row]), np.uint64(starts[row + 1])
        top = -np.inf
        for at in range(0, width, LANES):
            scores = load(logs, last + at, LANES)
            for entry in range(first, end):
                scores = scores + load(logs, entries[entry] * width + at, LANES)
            store(joint, at, scores)
            top = max(top, largest(scores))
        summed = 0.0
        for at in range(0, width, LANES):
            shares = _exp(maximum(load(joint, at, LANES) - top, LOWEST))
            store(joint, at, shares)
            summed += total(shares)
        log_likelihood += weights[row] * (top + math.log(summed))
        for at in range(0, width, LANES):
            shares = load(joint, at, LANES) * (weights[row] / summed)
            store(counts, last + at, load(counts, last + at, LANES) + shares)
            for entry in range(first, end):
                place = entries[entry] * width + at
                store(counts, place, load(counts, place, LANES) + shares)
    for variable in range(len(usual)):
        for at in range(0, width, LANES):
            rest = load(counts, last + at, LANES)
            for line in range(firsts[variable], firsts[variable + 1]):
                rest = rest - load(counts, line * width + at, LANES)
            store(counts, usual[variable] * width + at, maximum(rest, 0.0))
    return log_likelihood


@serial
def _climb(
    rows: Any, variables: Any, counts: Any, spare: Any, n_classes: int, alpha: float,
    tolerance: float, objectives: Any,
) -> tuple[int, bool]:  # fmt: skip
    """Nesterov's momentum on the counts' square roots, so that no count turns negative.

    A step that would lower the objective is dropped with the momentum, and plain EM goes on.
    """
    logs, ahead, found, roots, joint = spare[0], spare[1], spare[2], spare[3], spare[4]
    run = 0
    for done in range(len(objectives)):
        # The start is probabilities, which get no smoothing.
        prior = _m_step(variables, ahead if done else counts, n_classes, alpha * (done > 0), logs)
        objective = _e_step(rows, variables, logs, found, joint) + alpha * prior
        is_dropped = run > 1 and objective < objectives[done - 1]
        objectives[done] = objectives[done - 1] if is_dropped else objective
        momentum = 0.0 if is_dropped else run / (run + 3)
        run = 0 if is_dropped else run + 1
        source = counts if is_dropped else found
        for line in range(len(counts)):
            for k in range(counts.shape[1]):
                root = math.sqrt(source[line, k])
                further = root + momentum * (root - roots[line, k])
                counts[line, k], roots[line, k] = source[line, k], root
                ahead[line, k] = further * further
        if done >= SETTLING and objectives[done] - objectives[done - SETTLING] < tolerance:
            return done + 1, True
    return len(objectives), False
