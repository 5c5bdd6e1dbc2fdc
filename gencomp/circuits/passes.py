"""Exact queries on a circuit. Rows are uint8 codes: 0, 1, or 2 where a value is missing."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits import tiles
from gencomp.circuits.kernels import run_rows
from gencomp.circuits.layout import FAN_IN, FIRST, LAST, WIDTH, Layout
from gencomp.circuits.tiles import TILE, Tables, Workspace
from gencomp.draws import draw_seed
from gencomp.simd.jit import aligned_zeros, use_torch_threads

OVERREACH = 8  # the counting kernel reads and writes whole blocks of eight


class Outputs(NamedTuple):
    log_prob: Tensor  # (rows,), float64
    counts: Tensor
    means: Tensor


class Passes:
    """A circuit with its parameter table (see `Layout`) fixed."""

    def __init__(self, layout: Layout, probabilities: Tensor) -> None:
        self.layout, self.probabilities = layout, probabilities.detach().float().cpu()
        self.n_leaf_entries = 2 * layout.n_bernoullis
        self.n_units = int(layout.regions[:, WIDTH].sum())
        self.leaf_log2s = self.probabilities[: self.n_leaf_entries].clamp(min=1e-30).log2_()

    def log_prob(self, codes: Tensor) -> Tensor:
        return self._run(codes, tiles.SCORE).log_prob

    def expected_counts(self, codes: Tensor, apart: bool = False) -> tuple[Tensor, Tensor]:
        """How often the rows are expected to use each table entry, θ · ∂ Σ log p / ∂θ; and log p.

        With `apart`, each input of the root counts every row in full, and the root counts none.
        """
        log_prob, counts, _ = self._run(codes, tiles.COUNT_APART if apart else tiles.COUNT)
        counts[self.n_leaf_entries :] *= self.probabilities[self.n_leaf_entries :]
        return counts, log_prob

    def posterior_means(self, codes: Tensor) -> Tensor:
        """Leaf means weighted by their posterior: for a missing variable, its exact marginal."""
        return self._run(codes, tiles.MARGINALISE).means.clamp_(0, 1)

    def sampled_means(self, codes: Tensor, generator: torch.Generator) -> Tensor:
        """The means of the leaves at the end of one exact posterior draw of every sum's choice."""
        return self._run(codes, tiles.SAMPLE, seed=draw_seed(generator)).means

    def best_means(self, codes: Tensor) -> Tensor:
        """The means of the leaves that max-product backtracks to."""
        return self._run(codes, tiles.MAXIMISE).means

    def _tables(self, task: int) -> Tables:
        leaf_log2s, unit_log2s = self.leaf_log2s, torch.zeros(self.n_units)
        if task == tiles.MAXIMISE:
            # Every leaf starts at its likelier value, and an observed value takes that back.
            best = leaf_log2s.view(-1, 2).amax(dim=1)
            unit_log2s.index_add_(0, self.layout.bernoulli_owners()[0], best)
            leaf_log2s = (leaf_log2s.view(-1, 2) - best[:, None]).flatten()
        return Tables(self.probabilities.numpy(), leaf_log2s.numpy(), unit_log2s.numpy())

    def _workspace(self, threads: int, n_variables: int, task: int) -> Workspace:
        regions = self.layout.regions
        fan_in = int(regions[:, FAN_IN].max()) + OVERREACH
        sizes = {
            "values": self.n_units,
            "flows": self.n_units if task != tiles.SCORE else 0,
            "exponents": len(regions),
            "factors": len(regions),
            "inputs": fan_in,
            "input_exponents": int((regions[:, LAST] - regions[:, FIRST]).max()),
            "input_flows": fan_in,
            "means": n_variables,
        }
        floats = {
            name: aligned_zeros((threads, n, TILE), torch.float32) for name, n in sizes.items()
        }
        return Workspace(codes=aligned_zeros((threads, n_variables, TILE), torch.uint8), **floats)

    def _run(self, codes: Tensor, task: int, seed: int = 0) -> Outputs:
        n_rows, n_variables = codes.shape
        threads = max(1, min(use_torch_threads(), math.ceil(n_rows / TILE)))
        log2_probabilities = np.empty(n_rows)
        n_counts = len(self.probabilities) if task in (tiles.COUNT, tiles.COUNT_APART) else 0
        counts = torch.zeros(threads, n_counts + OVERREACH)
        means = torch.empty(0 if task == tiles.SCORE or n_counts else n_rows, n_variables)
        run_rows(
            self.layout,
            self._tables(task),
            self._workspace(threads, n_variables, task),
            codes.cpu().contiguous().numpy(),
            task,
            seed,
            log2_probabilities,
            counts.numpy(),
            means.numpy(),
        )
        for other in counts[1:]:
            counts[0] += other
        return Outputs(
            torch.from_numpy(log2_probabilities * math.log(2)), counts[0, :n_counts], means
        )
