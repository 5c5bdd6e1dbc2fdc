"""One look for every chart: colour is the family, and the marker is the kind of figure."""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, NullFormatter

SETTINGS = {
    "font.size": 9, "axes.titlesize": 9.5, "axes.spines.top": False, "axes.spines.right": False,
    "axes.grid": True, "grid.color": "#e8e8e8", "axes.axisbelow": True, "legend.frameon": False,
    "legend.fontsize": 8, "text.parse_math": False, "pdf.fonttype": 42,
}  # fmt: skip
# The first eight are Okabe and Ito's, which readers with any colour vision can tell apart.
COLOURS = {
    "independent": "#777777", "mixture": "#E69F00", "spn": "#56B4E9", "rat_spn": "#009E73",
    "deep_spn": "#0072B2", "rat_classifier": "#222222", "rbm": "#D55E00", "bm": "#CC79A7",
    "tree": "#8C6D31", "pairwise": "#7B3294", "autoregressive": "#1B6B50",
}  # fmt: skip
OTHER_COLOURS = ["#332288", "#882255", "#117733", "#999933", "#661100", "#44AA99", "#AA4499"]
MARKERS: dict[str, dict[str, Any]] = {
    "exact": {"marker": "o"},
    "estimate": {"marker": "D", "markersize": 5.5},
    "bound": {"marker": ">", "markerfacecolor": "none"},
    "unchecked": {"marker": "o", "markerfacecolor": "none"},
    "untrusted": {"marker": "x", "markersize": 7, "markeredgewidth": 1.6},
    "paper": {"marker": "|", "markersize": 11, "markeredgewidth": 1.5, "color": "black"},
}


class Chart(NamedTuple):
    name: str
    caption: str
    figure: Figure


def panels(
    n: int = 1, width: float = 6.8, height: float = 2.9, **options: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, list(figure.subplots(1, n, squeeze=False, **options)[0])


def colour(family: str) -> str:
    return COLOURS.get(family) or OTHER_COLOURS[zlib.crc32(family.encode()) % len(OTHER_COLOURS)]


def mark(axes: Axes, x: Any, y: Any, family: str, kind: str, **options: Any) -> None:
    if x is not None and y is not None:
        look: dict[str, Any] = {"color": colour(family), "linestyle": ""} | MARKERS[kind]
        axes.errorbar(x, y, elinewidth=1, label=f"_{kind}", **look | options)


def add_legend(figure: Figure, families: Iterable[str] = (), inside: Axes | None = None) -> None:
    """Of the kinds that were marked, after any families and labelled lines."""
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        handles |= dict(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
    handles |= {name: Line2D([], [], color=colour(name), linewidth=5) for name in families}
    used = {own.get_label() for axes in figure.axes for own in axes.containers}
    for kind, look in MARKERS.items():
        if f"_{kind}" in used:
            grey: dict[str, Any] = {"color": "#555555", "linestyle": ""}
            handles[kind] = Line2D([], [], **grey | look)
    place: Any = "lower right" if inside else "outside right upper"
    (inside or figure).legend(handles.values(), handles, loc=place)


def count_along_x(axes: Axes, label: str) -> None:
    """A logarithmic axis that is labelled even where it spans less than a decade."""
    axes.set(xscale="log", xlabel=label)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), minor_formatter=NullFormatter())


def name_rows(axes: Axes, labels: list[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
