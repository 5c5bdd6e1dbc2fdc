"""Whether a model's samples can stand in for its data. Held-out rows are the yardstick."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import prange

from gencomp.common.chunks import spread
from gencomp.common.draws import resampled
from gencomp.common.seeds import stream
from gencomp.evaluation.levels import GAP, Levels
from gencomp.models.capabilities import Normaliser
from gencomp.models.model import Model
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema
from gencomp.simd.jit import kernel, use_torch_threads

FEWEST_SAMPLES, MOST_SAMPLES = 128, 1000
SAMPLING_WORK, ANNEALING_WORK = 2**28, 2**25  # samples × parameters; a machine anneals for each
MOST_ROWS, MOST_CELLS, MOST_FEATURES = 20_000, 2**23, 800  # of the training rows' statistics
MOST_SEARCHED, SEARCH_WORK = 2**26, 2**34  # cells of training rows; and those times the queries
COMPONENTS, QUANTILES = 5, (np.arange(50) + 0.5) / 50
RESAMPLES, MARGIN = 39, 1.25  # samples may err this much more than the worst set of real rows
NEAR, ROWS_IN_CACHE = 0.05, 2048  # the share of held-out rows whose distance counts as near


class Statistics(NamedTuple):
    rates: np.ndarray  # of each level
    correlations: np.ndarray  # of each pair of features
    sums: np.ndarray  # (rows,)
    components: np.ndarray  # (rows, components), in the training rows' standard deviations

    def errors(self, other: "Statistics", pair_weights: np.ndarray) -> np.ndarray:
        """Root mean square differences; and for the last two, Wasserstein distances."""
        squares = (
            np.square(self.rates - other.rates),
            np.square(self.correlations - other.correlations) * pair_weights,
        )
        shifts = (
            np.abs(np.quantile(a, QUANTILES, axis=0) - np.quantile(b, QUANTILES, axis=0))
            for a, b in zip(self[2:], other[2:], strict=True)
        )
        return np.array([*(math.sqrt(_mean(own)) for own in squares), *map(_mean, shifts)])


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if values.size else 0.0


class Check(NamedTuple):
    """How far each lies from the training rows."""

    samples: float
    held_out: float
    limit: float  # of what chance explains

    @property
    def passes(self) -> bool:
        return self.samples <= self.limit


class Copying(NamedTuple):
    """In how many cells each row differs from the training row that is nearest to it."""

    samples: np.ndarray
    held_out: np.ndarray
    n_searched: int

    @property
    def near(self) -> int:
        return int(np.quantile(self.held_out, NEAR, method="lower"))

    def shares(self, distance: int) -> tuple[float, float]:
        """Of samples and of held-out rows, within that distance."""
        return _mean(self.samples <= distance), _mean(self.held_out <= distance)

    @property
    def remoteness(self) -> Check:
        """Samples can match every other statistic, and yet each look like no real row."""
        error = math.sqrt(sum(own.var() / len(own) for own in (self.samples, self.held_out)))
        usual = _mean(self.held_out)
        return Check(_mean(self.samples), usual, MARGIN * usual + 3 * error + 0.5)

    @property
    def excess_within(self) -> int | None:
        """A distance within which samples lie more often, by 5 points and by Fisher's test."""
        n, m = len(self.samples), len(self.held_out)
        for distance in (0, self.near):
            ours, theirs = self.shares(distance)
            k, within = round(m * theirs), round(n * ours + m * theirs)
            ways = sum(math.comb(m, i) * math.comb(n, within - i) for i in range(k + 1))
            if ours - theirs > 0.05 and ways / math.comb(n + m, within) < 0.001:
                return distance
        return None


class Resemblance(NamedTuple):
    training: Statistics
    held_out: Statistics
    samples: Statistics  # of as many as there are held-out rows
    checks: dict[str, Check]  # by the fields of `Statistics`, and "distances"
    copying: Copying
    drawn: Batch
    nearest: Batch  # the training row of each of the first samples


def resemblance(model: Model[Any], train: Batch, held_out: Batch) -> Resemblance:
    """Samples get the gaps of held-out rows, and are measured in sets of the same size.

    Sets of that size drawn from the training rows show how far chance alone takes an error.
    """
    schema, generator = model.schema, stream(model.seed, "resemblance")
    work = ANNEALING_WORK if model.can(Normaliser) else SAMPLING_WORK
    affordable = work // max(model.n_parameters, 100 * len(schema))
    n_samples = min(MOST_SAMPLES, max(FEWEST_SAMPLES, affordable))
    fresh = _by_weight(held_out, n_samples, generator)
    n, n_sets = len(fresh), min(RESAMPLES, n_samples // len(fresh))
    drawn = model.encode(model.sample(n * n_sets, seed=model.seed))

    levels = Levels(schema, train, n_bins=10)
    known = levels.of(_by_weight(train, min(MOST_ROWS, MOST_CELLS // len(schema)), generator))
    real, samples = levels.of(fresh), levels.of(drawn)
    samples[np.tile(real == GAP, (n_sets, 1))] = GAP
    measure = _Measure(known, levels, schema)
    reference, yardstick = measure(known), measure(real)
    sets = [measure(own) for own in np.split(samples, n_sets)]
    resamples = torch.randint(len(known), (RESAMPLES, n), generator=generator).numpy()
    errors = partial(reference.errors, pair_weights=measure.pair_weights)
    chances = np.array([errors(measure(known[own])) for own in resamples])
    # The samples' error is a mean over their sets, which strays less than that of one set.
    by_chance = chances.mean(axis=0) + (chances - chances.mean(axis=0)).max(axis=0) / n_sets**0.5
    ours = np.mean([*map(errors, sets)], axis=0)
    theirs = errors(yardstick)
    by_chance *= math.sqrt(1 + n / len(known))  # new rows do not share the training rows' luck
    limits = MARGIN * np.maximum(theirs, by_chance) + 1 / n
    checks = dict(zip(Statistics._fields, map(Check, ours, theirs, limits), strict=True))
    if not reference.correlations.size:
        del checks["correlations"]

    searched = spread(train, MOST_SEARCHED // len(schema))
    n_asked = SEARCH_WORK // (2 * searched.values.numel())
    asked, n_asked = np.vstack([samples[:n_asked], real[:n_asked]]), min(n_asked, len(samples))
    distances, places = nearest_rows(asked, levels.of(searched))
    copying = Copying(distances[:n_asked], distances[n_asked:], len(searched))
    checks["distances"] = copying.remoteness
    nearest = searched[torch.from_numpy(places[:n_asked])]
    return Resemblance(reference, yardstick, sets[0], checks, copying, drawn, nearest)


def sums_ones(schema: Schema) -> bool:
    """Otherwise a row's sum counts the cells that lack their column's commonest value."""
    return schema.is_binary and len({variable.values for variable in schema.variables}) == 1


def _by_weight(rows: Batch, most: int, generator: torch.Generator) -> Batch:
    """Rows without weights, in random order."""
    n = min(most, len(rows))
    if rows.weights is None:
        return rows[torch.randperm(len(rows), generator=generator)[:n]]
    return replace(rows, weights=None)[resampled(rows.weights / rows.weights.sum(), n, generator)]


class _Measure:
    """A feature is a binary variable, a real one's level, or the indicator of one category."""

    def __init__(self, known: np.ndarray, levels: Levels, schema: Schema) -> None:
        counts, sizes = levels.counts(known), np.array(schema.sizes)
        owners = np.repeat(np.arange(len(sizes)), levels.sizes)
        codes = np.concatenate([np.arange(size, dtype=np.int16) for size in levels.sizes])
        self.firsts, self.owners = np.cumsum(levels.sizes) - levels.sizes, owners
        self.has_rate = (sizes[owners] != 2) | (codes == 1)
        self.usual = np.array(
            [0 if sums_ones(schema) else own.argmax() for own in counts], np.int16
        )

        shares = np.concatenate([own / max(1, own.sum()) for own in counts])
        variances = np.where(sizes[owners], shares * (1 - shares), 0.25)
        variances *= (sizes[owners] > 2) | (codes == 1)
        chosen = np.sort(np.argsort(-variances, kind="stable")[:MOST_FEATURES])
        chosen = chosen[variances[chosen] > 0]
        self.variables, self.codes = owners[chosen], codes[chosen]
        self.is_real = sizes[self.variables] == 0
        self.pairs = self.variables[:, None] < self.variables
        # By their variances, or the noise in pairs of rare values would drown the others' errors.
        products = np.outer(variances[chosen], variances[chosen])[self.pairs]
        self.pair_weights = products / (_mean(products) or 1)

        features, seen = self._features(known)
        self.means = features.sum(axis=0) / seen.sum(axis=0, dtype=np.float32).clip(1)
        centred = (features - self.means) * seen
        variances, axes = np.linalg.eigh(centred.T @ centred / len(known))
        top = np.flatnonzero(variances > 1e-6)[::-1][:COMPONENTS]
        self.axes = axes[:, top] / np.sqrt(variances[top])

    def _features(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = codes.take(self.variables, axis=1)
        features = (own == self.codes).astype(np.float32)
        features[:, self.is_real] = own[:, self.is_real].clip(0) / 6  # as varied as a fair coin
        return features, own != GAP

    def __call__(self, codes: np.ndarray) -> Statistics:
        observed = codes != GAP
        counts = np.bincount((codes + self.firsts)[observed], minlength=len(self.owners))
        rates = counts / observed.sum(axis=0).clip(1)[self.owners]
        features, seen = self._features(codes)
        means = features.sum(axis=0) / seen.sum(axis=0, dtype=np.float32).clip(1)
        centred = (features - means) * seen
        centred /= np.linalg.norm(centred, axis=0).clip(1e-3)
        return Statistics(
            rates[self.has_rate],
            (centred.T @ centred)[self.pairs],
            ((codes != self.usual) & observed).sum(axis=1),
            ((features - self.means) * seen) @ self.axes,
        )


def nearest_rows(asked: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each asked row, the fewest of its levels that a known row lacks, and that row's place."""
    most, places = np.full(len(asked), -1), np.zeros(len(asked), np.int64)
    use_torch_threads()
    _most_shared(asked, known, most, places)
    return (asked != GAP).sum(axis=1) - most, places


@kernel
def _most_shared(asked: Any, known: Any, most: Any, places: Any) -> None:
    for first in range(0, len(known), ROWS_IN_CACHE):
        # By variable, so that one row meets many others in a vector.
        block = np.ascontiguousarray(known[first : first + ROWS_IN_CACHE].T)
        for row in prange(len(asked)):
            shared = np.zeros(block.shape[1], np.int32)
            for variable in range(len(block)):
                code, others = asked[row, variable], block[variable]
                if code != GAP:
                    for other in range(len(others)):
                        shared[other] += others[other] == code
            best = shared.argmax()
            if shared[best] > most[row]:
                most[row], places[row] = shared[best], first + best
