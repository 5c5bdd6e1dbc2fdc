"""Which of our runs each published figure stands beside."""

from typing import Any

from gencomp.reporting.catalogue import Dataset, Entry
from gencomp.reporting.study import FIGURES, STUDY, dataset_of, table_of


def paper_name(dataset: Dataset) -> str | None:
    return dataset_of(dataset.fingerprint).get("name")


def settings_of(figure: Any, name: str) -> dict[str, str]:
    place = [dataset["name"] for dataset in STUDY["datasets"].values()].index(name)
    pairs = (setting.split("=") for setting in figure.settings.split())
    return {key: values.split("/")[place if "/" in values else 0] for key, values in pairs}


def is_by_length(entry: Entry) -> bool:
    return (entry.family, entry.recipe) == (STUDY["by_length"], STUDY["recipe"])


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
        (e for e in entries if e.recipe == STUDY["recipe"] and describes(e, family, settings)), None
    )


def our_run(figure: Any, dataset: Dataset) -> Entry | None:
    """The run under the paper's recipe that repeats a published figure."""
    settings = settings_of(figure, str(paper_name(dataset)))
    if not table_of(figure).get("annealing"):
        return following(dataset.entries, figure.model, settings)
    return following(dataset.estimates, figure.model, settings) or following(
        dataset.estimates, figure.model, shortened(settings)
    )


def published(dataset: Dataset, entry: Entry, quantity: str) -> float | None:
    """The paper's figure for a model of this family and size, however it was trained."""
    if (name := paper_name(dataset)) is None:
        return None
    figures = FIGURES[(FIGURES.quantity == quantity) & (FIGURES.minus == "")]
    ignored = () if entry.recipe == STUDY["recipe"] else STUDY["training_options"]
    if STUDY["parameters"].get(entry.family, entry.parameters) != entry.parameters:
        return None
    for figure in figures.itertuples():
        if ignored and table_of(figure).get("its_recipe_only"):
            continue
        settings = {k: v for k, v in settings_of(figure, name).items() if k not in ignored}
        if getattr(figure, name) and describes(entry, str(figure.model), settings):
            return float(getattr(figure, name))
    return None
