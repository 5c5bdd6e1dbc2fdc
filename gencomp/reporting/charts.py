"""Charts of likelihoods, errors and training."""

from collections.abc import Iterator
from typing import Any

from gencomp.reporting.catalogue import Dataset, Entry
from gencomp.reporting.published import is_by_length, published
from gencomp.reporting.style import (
    Chart,
    add_legend,
    colour,
    count_along_x,
    mark,
    name_rows,
    panels,
)
from gencomp.reporting.tables import TEST

NATS = "test log-likelihood, nats"
RECIPE_DASHES = {"tuned": "-", "paper": "--", "quick": "-."}


def selected(dataset: Dataset) -> list[Entry]:
    """Of runs that differ in smoothing or length, the best on validation."""
    best: dict[object, Entry] = {}
    for entry in sorted(dataset.entries, key=lambda entry: entry.runs.merit("validation")):
        options = entry.result["options"]
        length = options["epochs"] if is_by_length(entry) else 0
        best[entry.family, entry.recipe, entry.parameters, options.get("region_graph"), length] = (
            entry
        )
    return [entry for entry in dataset.entries if any(entry is own for own in best.values())]


def _comparable(dataset: Dataset) -> list[Entry]:
    """All of a handful of models; of more, those near the largest size."""
    entries = selected(dataset)
    largest = max(entry.parameters for entry in entries)
    return entries if len(entries) <= 8 else [e for e in entries if e.parameters > 0.6 * largest]


def charts_of(dataset: Dataset) -> Iterator[Chart]:
    if not dataset.entries:
        return
    yield _ranking(dataset, _comparable(dataset), "likelihood", "Test log-likelihood.")
    if len({entry.parameters for entry in dataset.entries}) > 1:
        yield _capacity(dataset)
    spns = [entry for entry in selected(dataset) if entry.family == "spn"]
    if len({entry.result["options"]["region_graph"] for entry in spns}) > 1:
        yield _ranking(dataset, spns, "graphs", "The same network under each region graph.")
    if scored := [e for e in _comparable(dataset) if e.has_errors]:
        yield _errors(dataset, scored)
    curved = [e for e in _comparable(dataset) if len(e.result.get("curve", ())) > 1]
    for recipe in dict.fromkeys(entry.recipe for entry in curved):
        yield _curves(dataset, [entry for entry in curved if entry.recipe == recipe])


def _ranking(dataset: Dataset, entries: list[Entry], name: str, caption: str) -> Chart:
    figure, (axes,) = panels(height=0.9 + 0.25 * len(entries))
    for row, entry in enumerate(entries):
        error = entry.value("test.standard_error")
        mark(axes, entry.runs.mean(), row, entry.family, entry.kind, xerr=error)
        mark(axes, entry.value("test.bound.log_likelihood"), row + 0.3, entry.family, "bound")
        mark(axes, published(dataset, entry, TEST), row, entry.family, "paper")
    name_rows(axes, [entry.label for entry in entries])
    axes.set(xlabel=NATS, title=dataset.title)
    add_legend(figure)
    return Chart(f"{name}-{dataset.slug}", f"{caption} Bars are standard errors over rows.", figure)


def _capacity(dataset: Dataset) -> Chart:
    entries = sorted(selected(dataset), key=lambda entry: (entry.parameters, entry.runs.mean()))
    shown = [entry for entry in entries if entry.family != "independent"] or entries
    figure, (axes,) = panels(height=3.6)
    for entry in shown:
        mark(axes, entry.parameters, entry.runs.mean(), entry.family, entry.kind)
    for family, recipe in dict.fromkeys((entry.family, entry.recipe) for entry in shown):
        line = {
            e.parameters: e.runs.mean() for e in shown if (e.family, e.recipe) == (family, recipe)
        }
        if len(line) > 1:
            look: dict[str, Any] = {
                "color": colour(family),
                "linewidth": 0.8,
                "label": f"{family} ({recipe})",
            }
            axes.plot(list(line), list(line.values()), RECIPE_DASHES.get(recipe, "-"), **look)
    if mixtures := [entry.runs.mean() for entry in shown if entry.family == "mixture"]:
        axes.axhline(max(mixtures), color=colour("mixture"), linestyle=":", label="best mixture")
    axes.set(ylabel=NATS, title=dataset.title)
    count_along_x(axes, "parameters")
    add_legend(figure, dict.fromkeys(entry.family for entry in shown))
    return Chart(f"capacity-{dataset.slug}", "Likelihood against size.", figure)


def _errors(dataset: Dataset, entries: list[Entry]) -> Chart:
    masks = dict.fromkeys(mask for entry in entries for mask in entry.result["completion"])
    quantities = {f"{mask} hidden": f"completion.{mask}.marginals" for mask in masks}
    quantities["reconstruction"] = "reconstruction"
    figure, row = panels(len(quantities), 7.6, 1.0 + 0.25 * len(entries), sharey=True)
    for axes, (title, quantity) in zip(row, quantities.items(), strict=True):
        for place, entry in enumerate(entries):
            if (value := entry.value(quantity)) is not None:
                axes.barh(place, value, 0.7, color=colour(entry.family))
            mark(axes, published(dataset, entry, quantity), place, entry.family, "paper")
        axes.set(title=title, xlabel="% wrong")
    name_rows(row[0], [entry.label for entry in entries])
    figure.suptitle(dataset.title, fontsize=9.5)
    add_legend(figure)
    return Chart(f"errors-{dataset.slug}", "How often the likeliest value is wrong.", figure)


def _curves(dataset: Dataset, entries: list[Entry]) -> Chart:
    figure, (axes,) = panels(width=7.6, height=3.6)
    seen, scores = list[str](), list[float]()
    for entry in entries:
        epochs, own = zip(*entry.result["curve"], strict=True)
        dashes = ("-", "--", ":", "-.")[seen.count(entry.family) % 4]
        shares = [100 * epoch / epochs[-1] for epoch in epochs]
        label = entry.label + " (untrusted)" * (not entry.runs.trusted)
        axes.plot(shares, own, dashes, color=colour(entry.family), label=label)
        seen.append(entry.family)
        scores += own[len(own) // 8 :]  # the first points would squash the rest
    margin = 0.05 * (max(scores) - min(scores)) + 1e-3
    axes.set_ylim(min(scores) - margin, max(scores) + margin)
    axes.set(xlabel="% of training", ylabel="validation log-likelihood, nats", title=dataset.title)
    add_legend(figure)
    caption = "Learning curves."
    if any(entry.result["log_z"] for entry in entries):
        caption += " A Boltzmann machine's is a rough estimate, made before balancing."
    return Chart(f"curves-{entries[0].recipe}-{dataset.slug}", caption, figure)
