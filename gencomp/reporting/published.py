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
    5: "Ours are on `evaluation.rows` images, by default all; the paper's RBM completes 1,000.",
    7: "Values of log Z belong to one set of weights, so only their changes are comparable. Where "
    "no run has a row's budget, ours has a tenth of its temperatures.",
    8: "A norm counts each link twice. The paper's times are on a T4, and 600 is a lower limit.",
}
# `settings` are a run's options and annealing budget; a/b differ between the two data sets.
FIGURES = pd.read_csv(Path(__file__).with_suffix(".csv"), keep_default_na=False, dtype=str)


def paper_name(dataset: Dataset) -> str | None:
    return FINGERPRINTS.get(dataset.fingerprint)


def settings_of(figure: Any, name: str) -> dict[str, str]:
    pairs = (setting.split("=") for setting in figure.settings.split())
    return {key: values.split("/")[-1 if name == "mnist" else 0] for key, values in pairs}


def describes(entry: Entry, family: str, settings: dict[str, str]) -> bool:
    own = entry.result["options"] | ((entry.result["log_z"] or {}).get("budget") or {})
    return entry.family == family and all(
        str(own.get(key)).removesuffix(".0") == value for key, value in settings.items()
    )


def shortened(settings: dict[str, str]) -> dict[str, str]:
    """A budget that a CPU can afford."""
    return settings | {"steps": str(int(settings["steps"]) // 10)}


def following(entries: list[Entry], family: str, settings: dict[str, str]) -> Entry | None:
    return next(
        (e for e in entries if e.recipe == "paper" and describes(e, family, settings)), None
    )


def our_run(figure: Any, dataset: Dataset) -> Entry | None:
    """The run under the paper's recipe that repeats a published figure."""
    settings = settings_of(figure, str(paper_name(dataset)))
    if figure.table != "7":
        return following(dataset.entries, figure.model, settings)
    return following(dataset.estimates, figure.model, settings) or following(
        dataset.estimates, figure.model, shortened(settings)
    )


def published(dataset: Dataset, entry: Entry, quantity: str) -> float | None:
    """The paper's figure for a model of this family and size, however it was trained."""
    if (name := paper_name(dataset)) is None:
        return None
    figures = FIGURES[(FIGURES.quantity == quantity) & (FIGURES.minus == "")]
    ignored = () if entry.recipe == "paper" else ("epochs", "alpha")
    if entry.family != "mixture" and entry.parameters not in (784, 706_800, 707_284):
        return None
    for figure in (figures[figures.table != "2"] if ignored else figures).itertuples():
        settings = {k: v for k, v in settings_of(figure, name).items() if k not in ignored}
        if getattr(figure, name) and describes(entry, str(figure.model), settings):
            return float(getattr(figure, name))
    return None
