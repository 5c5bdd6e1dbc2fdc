"""The paper's figures, and which of our runs each stands beside."""

from pathlib import Path
from typing import Any

import pandas as pd

from gencomp.reporting.catalogue import Dataset, Entry

# The bundled images in their default splits. No other data is the paper's, whatever its name.
FINGERPRINTS = {"c175af6901a95d3c": "fashion", "9f8ccc032d6b0cb5": "mnist"}
TITLES = {
    1: "Parameter counts",
    2: "The mixture's smoothing",
    3: "Test log-likelihood",
    4: "The region graph, as differences in nats",
    5: "Pixel errors, in per cent",
    6: "Marginals against max-product, in per cent",
    7: "Annealing budgets: temperatures × chains × sweeps",
    8: "The Boltzmann machine",
}
NOTES = {
    5: "Ours are on all 10,000 test images; the paper completes 1,000 with its RBM.",
    7: "Values of log Z belong to one set of weights, so only their changes are comparable.",
    8: "A norm counts each link twice. The paper's times are on a T4, and 600 is a lower limit.",
}
# `settings` are a run's options and annealing budget; a/b differ between the two data sets.
FIGURES = pd.read_csv(Path(__file__).with_suffix(".csv"), keep_default_na=False, dtype=str)


def paper_name(dataset: Dataset) -> str | None:
    return FINGERPRINTS.get(dataset.fingerprint)


def settings_of(figure: Any, name: str) -> dict[str, str]:
    pairs = (setting.split("=") for setting in figure.settings.split())
    return {key: values.split("/")[-1 if name == "mnist" else 0] for key, values in pairs}


def describes(figure: Any, name: str, entry: Entry, ignored: tuple[str, ...] = ()) -> bool:
    own = entry.result["options"] | ((entry.result["log_z"] or {}).get("budget") or {})
    return entry.family == figure.model and all(
        key in ignored or str(own.get(key)).removesuffix(".0") == value
        for key, value in settings_of(figure, name).items()
    )


def our_run(figure: Any, dataset: Dataset) -> Entry | None:
    """The run under the paper's recipe that repeats a published figure."""
    name = str(paper_name(dataset))
    entries = dataset.estimates if figure.table == "7" else dataset.entries
    return next((e for e in entries if e.recipe == "paper" and describes(figure, name, e)), None)


def published(dataset: Dataset, entry: Entry, quantity: str) -> float | None:
    """The paper's figure for a model of this family and size, however it was trained."""
    if (name := paper_name(dataset)) is None:
        return None
    figures = FIGURES[(FIGURES.quantity == quantity) & (FIGURES.minus == "")]
    ignored = () if entry.recipe == "paper" else ("epochs", "alpha")
    if entry.family != "mixture" and entry.parameters not in (784, 706_800, 707_284):
        return None
    for figure in (figures[figures.table != "2"] if ignored else figures).itertuples():
        if getattr(figure, name) and describes(figure, name, entry, ignored):
            return float(getattr(figure, name))
    return None
