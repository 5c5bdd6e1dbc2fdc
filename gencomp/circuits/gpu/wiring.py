"""A circuit by levels, with its products as sparse sums of logarithms."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gencomp.circuits.gpu.kernels import INPUTS, UNITS
from gencomp.circuits.layout import FAN_IN, KIND, LEAVES, TABLE_AT, UNITS_AT, WIDTH, Layout


class Level(NamedTuple):
    units: range  # among the values, which begin with the features
    inputs: range
    # Jobs (see `kernels._region`): one for each region, tile of units, and tile of inputs.
    regions: Tensor
    unit_tiles: Tensor
    input_tiles: Tensor


class Wiring:
    """Level 0 holds the leaf regions, and the last level the root alone."""

    def __init__(self, layout: Layout, columns: np.ndarray, device: torch.device) -> None:
        def on_device(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).int().contiguous().to(device)

        regions, depths = layout.regions, layout.depths()
        order, self.n_features = np.argsort(depths, kind="stable"), int(columns.max()) + 1
        units_at, inputs_at = np.zeros((2, len(regions)), int)
        for firsts, column in ((units_at, WIDTH), (inputs_at, FAN_IN)):
            firsts[order] = regions[order, column].cumsum() - regions[order, column]
        units_at += self.n_features
        self.n_values = self.n_features + int(regions[:, WIDTH].sum())
        self.n_inputs = int(regions[:, FAN_IN].sum())

        edges = [np.stack([np.arange(len(columns)), columns])]  # (input, the value that it adds)
        moves = np.repeat(units_at - regions[:, UNITS_AT], regions[:, WIDTH])  # of each unit
        for region, first in zip(regions, inputs_at, strict=True):
            if region[KIND] != LEAVES:
                factors = layout.factors(region)
                products, units = np.nonzero(factors >= 0)[0], factors[factors >= 0]
                edges.append(np.stack([first + products, units + moves[units]]))
        inputs, values = np.concatenate(edges, axis=1)
        self.factors = tuple(map(on_device, _by_target(inputs, values, self.n_inputs)))
        self.consumers = tuple(map(on_device, _by_target(values, inputs, self.n_values)))

        facts = (regions[:, WIDTH], regions[:, FAN_IN], units_at, inputs_at, regions[:, TABLE_AT])
        jobs, self.levels = np.stack([np.arange(len(regions)), *facts], axis=1), []
        for depth in range(depths[-1] + 1):
            own = jobs[depths == depth]
            widths, fan_ins = own[:, 1], own[:, 2]
            tilings = ((np.ones_like(widths), 1), (widths, UNITS.value), (fan_ins, INPUTS.value))
            self.levels.append(
                Level(
                    range(own[0, 3], own[-1, 3] + widths[-1]),
                    range(own[0, 4], own[-1, 4] + fan_ins[-1]),
                    *(on_device(_tiled(own, *tiling)) for tiling in tilings),
                )
            )
        self.leaf_units = on_device(np.flatnonzero(np.repeat(depths == 0, regions[:, WIDTH])))


def _by_target(targets: np.ndarray, sources: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(targets, kind="stable")
    return np.searchsorted(targets[order], np.arange(n + 1)), sources[order]


def _tiled(jobs: np.ndarray, sizes: np.ndarray, tile: int) -> np.ndarray:
    places = [np.arange(0, size, tile) for size in sizes]
    return np.column_stack([jobs.repeat([*map(len, places)], axis=0), np.concatenate(places)])
