"""Train the classifiers on grey levels, and record how they take missing pixels and outliers.

python experiments/classifiers/measure.py mnist --semeion semeion.data.gz --svhn svhn_1000.npz
python experiments/classifiers/measure.py fashion
python experiments/classifiers/draw.py

It needs the grey-level images (see docs/data.md), and resumes when run again.
"""

import argparse
import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from baselines import MLP

import gencomp
from gencomp.common.files import atomic
from gencomp.evaluation.classification import auroc, classification, reliability
from gencomp.jobs.folder import write_json

MISSING_SHARES = [0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95]
WEIGHTS = {1.0: [], 0.2: ["model.epochs=15"], 0.02: ["model.epochs=15"]}  # λ, and other options


def classifier(name, weight, runs):
    folder = runs / f"rat_classifier-{name}-{weight}"
    line = [f"data={name}", "data.space=grey", f"model.ce_weight={weight}", *WEIGHTS[weight]]
    line += ["model=rat_classifier", f"hydra.run.dir='{folder}'"]
    subprocess.run([sys.executable, "-m", "gencomp.run", *line], check=True)
    return gencomp.load(folder)


def perceptron(data, n_parameters, plus, runs):
    torch.manual_seed(0)
    model = MLP(data.rows.train, len(data.schema.classes), n_parameters, plus)
    if not (path := runs / f"mlp{'-plus' * plus}-{data.name}.pt").exists():
        with atomic(path) as partial:
            torch.save(model.fit(data).state_dict(), partial)
    model.load_state_dict(torch.load(path))
    return model


def resized(grey):
    """(images, height, width) from 0 to 255, as rows of 28×28. Each model standardises them."""
    images = torch.as_tensor(grey, dtype=torch.float32)[:, None]
    return torch.nn.functional.interpolate(images, (28, 28), mode="bilinear").flatten(1)


def outside_images(semeion, svhn):
    found = {"Fashion-MNIST": gencomp.BinarizedMNIST("fashion", space="grey").rows.test}
    if semeion:
        found["Semeion"] = resized(255 * np.loadtxt(semeion)[:, :256].reshape(-1, 16, 16))
    if svhn:
        colour = next(own for own in np.load(svhn).values() if own.ndim == 4)
        found["SVHN"] = resized(colour @ [0.299, 0.587, 0.114])
    return found


def on_missing_pixels(model, rows, labels):
    noise, accuracies = torch.rand(rows.shape, generator=torch.Generator().manual_seed(0)), []
    for share in MISSING_SHARES:
        probabilities = model.predict_proba(rows.masked_fill(noise < share, torch.nan))
        accuracies.append(classification(probabilities, labels)["accuracy"])
    return accuracies


def on_outliers(model, inside, outside):
    scores = {name: model.log_prob(rows) for name, rows in ({"MNIST": inside} | outside).items()}
    low, high = np.quantile(torch.cat([own[:1000] for own in scores.values()]), [0.01, 1])
    edges = np.linspace(low, high, 61)
    return {
        "auroc": {name: auroc(scores["MNIST"], scores[name]) for name in outside},
        "range": [float(low), float(high)],
        "counts": {name: np.histogram(own, edges)[0].tolist() for name, own in scores.items()},
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", choices=["mnist", "fashion"])
    parser.add_argument("--semeion", type=Path)
    parser.add_argument("--svhn", type=Path, help="an npz file of (images, 32, 32, 3)")
    parser.add_argument("--runs", type=Path, default=Path("runs/classifiers"))
    arguments = parser.parse_args()
    name, runs = arguments.data, arguments.runs
    data = gencomp.BinarizedMNIST(name, space="grey")
    models = {f"RAT-SPN, λ = {weight:g}": classifier(name, weight, runs) for weight in WEIGHTS}
    size = next(iter(models.values())).n_parameters
    models |= {label: perceptron(data, size, label == "MLP+", runs) for label in ("MLP", "MLP+")}
    models["MLP+, rescaled"] = copy.copy(models["MLP+"])
    models["MLP+, rescaled"].rescales = True
    rows, labels, record = data.rows.test, data.test.labels, {}
    for label, model in models.items():
        probabilities = model.predict_proba(rows)
        record[label] = classification(probabilities, labels) | {
            "parameters": model.n_parameters,
            "missing": [MISSING_SHARES, on_missing_pixels(model, rows, labels)],
            "reliability": reliability(probabilities, labels).round(decimals=2).tolist(),
        }
    if name == "mnist":
        pixels = gencomp.RATSPN(n_replicas=1, n_inputs=1, n_sums=1, epochs=1, batch_size=54_000)
        models["Independent pixels"] = gencomp.fit(pixels, data)
        outside = outside_images(arguments.semeion, arguments.svhn)
        for label, model in models.items():
            record.setdefault(label, {})["outliers"] = on_outliers(model, rows, outside)
    write_json(runs / f"{name}.json", record)


if __name__ == "__main__":
    main()
