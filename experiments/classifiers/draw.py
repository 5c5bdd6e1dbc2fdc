"""The classifiers' figures and tables, from the records of measure.py.

python experiments/classifiers/draw.py [RECORDS_FOLDER] [--output FOLDER]
"""

import argparse
import json
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd

from gencomp.reporting.study import STUDY
from gencomp.reporting.style import SETTINGS, add_legend, panels

TITLES = {dataset["name"]: dataset["title"] for dataset in STUDY["datasets"].values()}

HISTOGRAMS = ["RAT-SPN, λ = 0.2", "RAT-SPN, λ = 1", "MLP", "Independent pixels"]


def classifiers(record):
    """Each one's record and look: RAT-SPNs solid, and MLPs dashed."""
    shades = iter(matplotlib.colormaps["viridis"](np.linspace(0, 0.75, 3)))
    for label, own in record.items():
        if "accuracy" in own:
            colour = {"MLP": "#E69F00", "MLP+": "#D55E00", "MLP+, rescaled": "#CC79A7"}.get(
                label
            ) or next(shades)
            yield own, {"label": label, "color": colour, "ls": "--" if "MLP" in label else "-"}


def missing(records):
    figure, row = panels(len(records), 8, 3.2)
    for axes, (name, record) in zip(row, records.items(), strict=True):
        for own, look in classifiers(record):
            axes.plot(*(100 * np.array(own["missing"])), marker=".", **look)
        axes.set(title=TITLES[name], xlabel="% of pixels missing", ylabel="test accuracy, %")
    add_legend(figure)
    return figure


def calibration(records):
    figure, row = panels(len(records), 8, 3.2)
    for axes, (name, record) in zip(row, records.items(), strict=True):
        axes.axline((0.5, 0.5), slope=1, color="#999999", linewidth=0.8)
        for own, look in classifiers(record):
            counts, confidence, correct = np.array(own["reliability"])
            full = counts >= 30
            axes.plot(
                confidence[full] / counts[full], correct[full] / counts[full], marker=".", **look
            )
        axes.set(
            title=TITLES[name], xlabel="confidence, in bins of 30 rows or more", ylabel="accuracy"
        )
    add_legend(figure)
    return figure


def outliers(records):
    figure, row = panels(len(HISTOGRAMS), 10, 2.6)
    for axes, label in zip(row, HISTOGRAMS, strict=True):
        own = records["mnist"][label]["outliers"]
        for name, counts in own["counts"].items():
            edges = np.linspace(*own["range"], len(counts) + 1)
            axes.stairs(np.array(counts) / sum(counts), edges, fill=True, alpha=0.55, label=name)
        axes.set(title=label, yticks=[], xlabel="mock " * (label == "MLP") + "log-likelihood")
        axes.locator_params(axis="x", nbins=3)
    add_legend(figure)
    return figure


def table(record):
    rows = {}
    for label, own in record.items():
        rows[label] = {key: own.get(key) for key in ("parameters", "accuracy", "calibration_error")}
        rows[label]["80% missing"] = dict(zip(*own.get("missing", ()), strict=True)).get(0.8)
        rows[label] |= own.get("outliers", {}).get("auroc", {})
    return pd.DataFrame(rows).T.round(4)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="?", type=Path, default=Path("runs/classifiers"))
    parser.add_argument("--output", type=Path, default=Path("runs/classifiers"))
    arguments = parser.parse_args()
    paths = (arguments.records / f"{name}.json" for name in ("mnist", "fashion"))
    records = {path.stem: json.loads(path.read_text()) for path in paths if path.exists()}
    if not records:
        parser.error(f"{arguments.records} has no records; run measure.py first")
    arguments.output.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(SETTINGS):
        for draw in (missing, calibration, *[outliers] * ("mnist" in records)):
            figure = draw(records)
            for suffix in ("png", "pdf"):
                figure.savefig(arguments.output / f"{draw.__name__}.{suffix}", dpi=130)
    for name, record in records.items():
        print(f"{TITLES[name]}\n{table(record).to_string()}\n")


if __name__ == "__main__":
    main()
