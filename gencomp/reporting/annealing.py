"""Charts of how an estimate of log Z depends on its budget, and on the length of training."""

from collections import Counter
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

ESS = "log_z.ess_percent"


def annealing_charts(dataset: Dataset) -> Iterator[Chart]:
    counts = Counter(entry.label for entry in dataset.estimates)
    if swept := [entry for entry in dataset.estimates if counts[entry.label] > 1]:
        yield _budgets(dataset, swept)
        yield _convergence(dataset, swept)
    lengths = [e for e in dataset.entries if is_by_length(e)]
    if len({entry.result["options"]["epochs"] for entry in lengths}) > 1:
        yield _lengths(dataset, sorted(lengths, key=lambda e: e.result["options"]["epochs"]))


def _budgets(dataset: Dataset, entries: list[Entry]) -> Chart:
    figure, (sizes, values) = panels(2, 8.4, 1.1 + 0.3 * len(entries), sharey=True)
    longest = {entry.label: entry.result["log_z"]["value"] for entry in entries}
    for row, entry in enumerate(entries):
        log_z = entry.result["log_z"]
        mark(sizes, entry.value(ESS), row, entry.family, entry.kind)
        change, error = log_z["value"] - longest[entry.label], log_z["standard_error"]
        mark(values, change, row, entry.family, entry.kind, xerr=error)
    budget = "{}: {steps:,} × {chains} × {sweeps}"
    name_rows(sizes, [budget.format(e.label, **e.result["log_z"]["budget"]) for e in entries])
    sizes.set(xlim=(0, 102), xlabel="ESS, % of chains", title=dataset.title)
    values.set(xlabel="log Z, less the longest run's")
    values.locator_params(axis="x", nbins=4)
    add_legend(figure)
    caption = "Each budget, as temperatures × chains × sweeps."
    return Chart(f"budgets-{dataset.slug}", caption, figure)


def _convergence(dataset: Dataset, entries: list[Entry]) -> Chart:
    figure, (by_work, by_size) = panels(2, 7.6)
    for number, label in enumerate(dict.fromkeys(entry.label for entry in entries)):
        own = [entry for entry in entries if entry.label == label]
        points: Any = [[entry.value(key) for entry in own] for key in ("log_z.work", ESS)]
        dashes = ("-", "--", ":", "-.")[number % 4]
        by_work.plot(*points, dashes, color=colour(own[0].family), linewidth=0.8, label=label)
    for entry in entries:
        mark(by_work, entry.value("log_z.work"), entry.value(ESS), entry.family, entry.kind)
        mark(by_size, entry.value(ESS), entry.value("log_z.spread"), entry.family, entry.kind)
    by_work.set(ylabel="ESS, %", ylim=(0, 105), title=dataset.title)
    count_along_x(by_work, "sweeps of a chain")
    by_size.set(xlabel="ESS, %", ylabel="s.d. of log Z across repeats", xlim=(0, 102))
    by_size.margins(y=0.15)
    by_size.set_ylim(bottom=0)
    add_legend(figure)
    caption = "Effective sample size against work, and the repeats' spread."
    return Chart(f"convergence-{dataset.slug}", caption, figure)


def _lengths(dataset: Dataset, entries: list[Entry]) -> Chart:
    masks = entries[0].result["completion"]
    quantities = {"test log-likelihood": TEST}
    quantities |= {f"{mask}, % wrong": f"completion.{mask}.marginals" for mask in masks}
    quantities |= {"reconstruction, %": "reconstruction", "ESS, %": ESS}
    figure, row = panels(len(quantities), 9.6, 1.7, sharey=True)
    for axes, (label, quantity) in zip(row, quantities.items(), strict=True):
        for place, entry in enumerate(entries):
            kind = entry.kind if quantity in (TEST, ESS) else "estimate"
            mark(axes, entry.value(quantity), place, entry.family, kind)
            if quantity != ESS:
                mark(axes, published(dataset, entry, quantity), place, entry.family, "paper")
        axes.set(xlabel=label)
        axes.margins(x=0.15)
        axes.locator_params(axis="x", nbins=3)
    row[-1].set_xlim(0, 105)
    labels = [f"{entry.result['options']['epochs']} epochs" for entry in entries]
    for place, entry in enumerate(entries):
        if steps := entry.value("log_z.budget.steps"):  # the ESS depends on them
            labels[place] += f"\n{steps:,.0f} temperatures"
    name_rows(row[0], labels)
    figure.suptitle(dataset.title, fontsize=9.5)
    add_legend(figure)
    return Chart(f"lengths-{dataset.slug}", "The RBM after each length of training.", figure)
