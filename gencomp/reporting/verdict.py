"""The opening of a comparison's report: its verdict, its ranking and its frontier."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from gencomp.reporting.report import Section
from gencomp.reporting.style import Chart, add_legend, colour, count_along_x, mark, panels
from gencomp.reporting.tables import Table, table_of_rows

Point = dict[str, Any]

LABEL_HEIGHT, FAR_RIGHT = 0.045, 0.7  # as shares of the axes
BASELINE = "independent"
SIZES_SHOWN = 8


def verdict_sections(
    paragraphs: Sequence[str], ranking: list[dict[str, Any]], frontier: list[Point], title: str
) -> Iterator[Section]:
    note = (
        "`test` is the mean natural logarithm of the probability that a model gives a held-out "
        "row. Its unit is the nat: a model that is one nat ahead finds a typical row 2.7 times as "
        "likely. `behind` is the distance to the best model on the same rows, and `error` its "
        "standard error."
    )
    tables = [*table_of_rows("ranking", "Ranking", note, [*map(_ranked, ranking)])]
    yield Section("Verdict", paragraphs, tables)
    order = [entry["model"] for entry in ranking]
    frontier = sorted(frontier, key=lambda point: order.index(point["model"]))
    note = (
        "At each size, the best candidate on validation. Short training has at most a quarter of "
        "the full length: either the size lost, or full training did worse there."
    )
    chart = frontier_chart(frontier, title)
    if errors := [own for entry in ranking if (own := _ranked(entry)["error"])]:
        noise = f" Two models that are less than {2 * min(errors):.2g} apart may differ by chance."
        chart = chart._replace(caption=chart.caption + noise)
    sizes = Table(
        "frontier", "Sizes tried", note, pd.DataFrame(map(_sized, frontier)), shown=SIZES_SHOWN
    )
    yield Section("Likelihood against size", (), [sizes], [chart])


def _ranked(entry: dict[str, Any]) -> dict[str, Any]:
    result, behind = entry["result"], entry["behind_best"] or {}
    return {
        "rank": str(entry["rank"] or ""),
        "model": entry["model"],
        "parameters": result["parameters"],
        "test": entry["seeds"]["mean"],
        "kind": result["test"]["kind"] if entry["rank"] else "untrusted",
        "behind": behind.get("mean"),
        "error": behind.get("standard_error"),
        "tied with the best": "yes" if behind and entry["tied"] else None,
    }


def _sized(point: Point) -> Point:
    return {key: value for key, value in point.items() if key != "trusted"} | {"kind": _kind(point)}


def _kind(point: Point) -> str:
    return str(point["kind"]) if point["trusted"] else "untrusted"


def frontier_chart(frontier: list[Point], title: str) -> Chart:
    """The baseline has one size, and lies so low that it would squash the rest."""
    baseline = [point for point in frontier if point["model"] == BASELINE]
    shown = [point for point in frontier if point["model"] != BASELINE] or baseline
    figure, (axes,) = panels(width=7.4, height=4.2)
    ends = {}
    for name, group in groupby(shown, itemgetter("model")):
        points = list(group)
        sizes, scores = ([point[key] for point in points] for key in ("parameters", "test"))
        axes.plot(sizes, scores, color=colour(name), linewidth=1.2)
        for point in points:
            size = {} if point["training"] == "full" or not point["trusted"] else {"markersize": 3}
            mark(axes, point["parameters"], point["test"], name, _kind(point), **size)
        ends[name] = sizes[-1], scores[-1]
    count_along_x(axes, "parameters")
    axes.set(ylabel="test log-likelihood, nats a row", title=title)
    axes.margins(y=0.08)
    _label_ends(axes, ends)
    add_legend(figure, inside=axes)
    caption = "Each size that was tried."
    if any(point["training"] == "short" for point in shown):
        caption += " Small marks had short training."
    if baseline and shown is not baseline:
        caption += f" Independent variables score {baseline[0]['test']:.2f}.".replace("-", "−")
    return Chart("frontier", caption, figure)


def _label_ends(axes: Axes, ends: dict[str, tuple[float, float]]) -> None:
    """Names in a column on the right, in the order in which their lines end, or else in place."""
    axes.autoscale_view()
    to_axes = axes.transScale + axes.transLimits
    places = {name: to_axes.transform(end) for name, end in ends.items()}
    names = sorted(
        (name for name in ends if places[name][0] > FAR_RIGHT), key=lambda n: -ends[n][1]
    )
    above = 1 + LABEL_HEIGHT / 2
    for place, name in enumerate(names):
        room_below = (len(names) - place - 0.5) * LABEL_HEIGHT
        above = min(max(places[name][1], room_below), above - LABEL_HEIGHT)
        leader = {"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.5, "relpos": (0, 0.5)}
        axes.annotate(
            name, ends[name], (1.02, above), textcoords="axes fraction", color=colour(name),
            va="center", arrowprops=leader | {"shrinkB": 4},
        )  # fmt: skip
    ground = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
    for name in (name for name in ends if name not in names):
        axes.annotate(
            name, ends[name], (0, 7), textcoords="offset points", color=colour(name), ha="center",
            bbox=ground,
        )  # fmt: skip
