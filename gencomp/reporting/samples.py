"""The report's section on whether samples can stand in for the data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gencomp.common.settings import UnsuitedError
from gencomp.data.messages import joined
from gencomp.data.splits import Splits
from gencomp.evaluation.resemblance import Resemblance, resemblance, sums_ones
from gencomp.evaluation.stored import COLUMNS
from gencomp.models.model import Model
from gencomp.reporting.pictures import as_images, grid
from gencomp.reporting.report import Section
from gencomp.reporting.style import Chart
from gencomp.reporting.tables import Table
from gencomp.reporting.words import percent
from gencomp.rows.schema import Schema

TITLE = "Can samples stand in for the data?"
CHECKS = {
    "rates": "how often each value occurs",
    "correlations": "the correlations of pairs",
    "sums": "the row sums",
    "components": "the principal components",
    "distances": "how near a row is to the nearest training row",
}
REAL, SAMPLED = "#0072B2", "#D55E00"
FEWEST_ROWS, FEW_ROWS, MOST_POINTS = 5, 200, 600  # held-out rows; and points of one colour


def samples_section(data: Splits, models: Iterable[Model[Any]], is_fold: bool) -> Section:
    """Of the first of the `models` that can draw samples."""
    held_out = data.test if len(data.test) else data.validation
    if len(held_out) < FEWEST_ROWS:
        return Section(TITLE, ["Too few rows were held out to judge samples by."])
    excuses = []
    for model in models:
        try:
            found = resemblance(model, data.train, held_out)
            break
        except UnsuitedError as error:
            excuses.append(str(error))
    else:
        return Section(TITLE, excuses)
    n = len(found.held_out.sums)
    method = (
        f"Samples of `{model.name}` and {n:,} held-out rows{' of one fold' * is_fold} were each "
        "compared with the training rows. The held-out rows are real, so they show how near a "
        "perfect model would come."
    )
    if excuses:
        method += f" It is the best model that can be sampled. {' '.join(excuses)}"
    if found.copying.n_searched < len(data.train):
        method += f" Copies were sought among {found.copying.n_searched:,} training rows."
    if n < FEW_ROWS:
        method += " With so few rows, only large differences can show."
    charts = [_chart(found, data.schema)]
    if data.schema.image_shape:
        charts.append(_gallery(found, data.schema))
    return Section(
        TITLE, [_conclusion(found), _copying(found, data.schema), method], [_table(found)], charts
    )


def _conclusion(found: Resemblance) -> str:
    kept = [CHECKS[name] for name, check in found.checks.items() if check.passes]
    lost = [CHECKS[name] for name, check in found.checks.items() if not check.passes]
    if found.copying.excess_within == 0:
        answer = "No: they repeat training rows more often than real rows do."
    elif lost:
        answer = "Only in part." if len(kept) > len(lost) else "No."
    elif found.copying.excess_within:
        answer = "Yes for statistics, but not in place of private rows."
    else:
        answer = "Yes, as far as these checks go."
    if kept:
        answer += f" Samples match the data as well as real rows do in {joined(kept)}."
    if lost:
        answer += f" They are further off than chance explains in {joined(lost)}."
    return answer


def _copying(found: Resemblance, schema: Schema) -> str:
    copying = found.copying
    distance = copying.excess_within
    ours, theirs = map(percent, copying.shares(distance or 0))
    if distance:
        return (
            f"Samples lie unusually near the training rows: {ours} differ from one in at most "
            f"{distance:,} cells, against {theirs} of the held-out rows. The model may copy, or "
            "favour plain rows."
        )
    shares = (
        f"{ours} of {len(copying.samples):,} samples equal a training row, against {theirs} of "
    )
    shares += f"{len(copying.held_out):,} held-out rows."
    if not schema.is_discrete:
        shares += " Real values count as equal within the same tenth of their column."
    if distance == 0:
        return f"The model seems to copy: {shares}"
    return f"There is no sign of copying: {shares} This is no guarantee of privacy."


def _table(found: Resemblance) -> Table:
    lines = [
        (
            CHECKS[name],
            check.samples,
            check.held_out,
            check.limit,
            "alike" if check.passes else "differs",
        )
        for name, check in found.checks.items()
    ]
    frame = pd.DataFrame(lines, columns=["measure", "samples", "held-out rows", "limit", "result"])
    note = (
        "Lower is nearer. Samples differ where they exceed the `limit`, which is a little above "
        "what sets of real rows reach by chance."
    )
    return Table("samples", "How far each is from the training rows", note, frame, decimals=3)


def _chart(found: Resemblance, schema: Schema) -> Chart:
    figure = Figure(figsize=(9, 5.6))  # a fixed layout takes half the time
    figure.subplots_adjust(0.07, 0.09, 0.985, 0.94, wspace=0.3, hspace=0.48)
    rates, pairs, key, sums, components, distances = figure.subplots(2, 3).flat
    sets = {REAL: found.held_out, SAMPLED: found.samples}
    for colour, own in sets.items():
        _scatter(rates, found.training.rates, own.rates, colour)
        _scatter(pairs, found.training.correlations, own.correlations, colour)
        plane = np.pad(own.components, ((0, 0), (0, 2)))
        _scatter(components, plane[:, 0], plane[:, 1], colour)
    for axes, title in ((rates, "How often each value occurs"), (pairs, "Correlations of pairs")):
        axes.axline((0, 0), slope=1, color="#555555", linewidth=0.7)
        axes.set(xlabel="in the training rows", ylabel="in held-out rows or samples", title=title)
    components.set(xlabel="first", ylabel="second", title="Principal components")
    _histograms(sums, found.held_out.sums, found.samples.sums)
    counted = "ones (or yes) in a row" if sums_ones(schema) else "cells off their commonest value"
    sums.set(xlabel=counted, title="Row sums")
    _histograms(distances, found.copying.held_out, found.copying.samples)
    distances.set(xlabel="cells that differ", title="Distance to the nearest training row")
    for axes in figure.axes:
        axes.locator_params(nbins=4)
    key.set_axis_off()
    key.legend(*sums.get_legend_handles_labels(), loc="center", fontsize=11)
    caption = (
        "Samples are good where orange looks like blue. In the first two panels, a point is a "
        "value or a pair, and belongs on the line. In the last, orange far left of blue is "
        "copying, and far right of it means rows unlike any real one."
    )
    return Chart("samples", caption, figure)


def _scatter(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    """Of many points, the extremes of x and an even choice of the others."""
    if len(x) > MOST_POINTS:
        order, ends = np.argsort(x), MOST_POINTS // 12
        others = order[np.linspace(ends, len(x) - ends - 1, MOST_POINTS - 2 * ends).astype(int)]
        shown = np.concatenate([order[:ends], others, order[-ends:]])
        x, y = x[shown], y[shown]
    size = 5 if len(x) < 200 else 3
    axes.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0, alpha=0.55)


def _histograms(axes: Axes, real: np.ndarray, sampled: np.ndarray) -> None:
    low, high = min(real.min(), sampled.min()), max(real.max(), sampled.max())
    step = 1 + (high - low) // 24
    edges = np.arange(low, high + step + 1, step) - 0.5
    for counts, colour, label in ((real, REAL, "held-out rows"), (sampled, SAMPLED, "samples")):
        shares = 100 * np.histogram(counts, edges)[0] / len(counts)
        axes.stairs(shares, edges, color=colour, linewidth=1.8, label=label)
    axes.set(ylabel="% of rows")
    axes.locator_params(axis="x", integer=True)


def _gallery(found: Resemblance, schema: Schema) -> Chart:
    closest = torch.from_numpy(np.argsort(found.copying.samples, kind="stable")[:COLUMNS])
    lines = {
        "first samples": found.drawn[:COLUMNS],
        "closest samples": found.drawn[closest],
        "their training images": found.nearest[closest],
    }
    caption = "Some samples; and those that come closest to a training image, above that image."
    images = [(label, as_images(rows.floats(), schema)) for label, rows in lines.items()]
    return Chart("nearest-images", caption, grid(images))
