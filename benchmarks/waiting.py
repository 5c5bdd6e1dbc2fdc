"""Whole jobs that a user waits for. Most have no peer."""

import resource
import subprocess
import sys
import tempfile

import numpy as np
import torch

import gencomp
from benchmarks import timing
from benchmarks.timing import made_up, median_seconds, once
from gencomp.api import model_named
from gencomp.evaluation.completion import error


def command_seconds(line, folder):
    def run():
        subprocess.run([sys.executable, *line], cwd=folder, check=True, capture_output=True)

    if not timing.CPU_TIME:
        return once(run)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def start_up():
    rows = made_up(500, 12)[0]
    query = "-m gencomp.query run=model.ckpt task=score input=ten.csv output=out.csv overwrite=true"
    with tempfile.TemporaryDirectory() as folder:
        gencomp.save(gencomp.fit(gencomp.Mixture(n_components=3), rows), folder)
        np.savetxt(f"{folder}/ten.csv", rows[:10], "%d", ",")
        lines = (query.split(), ["-c", "import torch"])
        seconds = [[command_seconds(line, folder) for line in lines] for _ in range(3)]
    ours, bare = np.median(seconds, axis=0)
    yield "query on ten rows", ours, {"import torch": bare}


def tiny_fits():
    rows = made_up(400, 16)[0]
    for family in ("independent", "tree", "mixture", "spn", "deep_spn", "autoregressive", "rbm"):
        options = {} if family in ("independent", "tree", "mixture") else {"epochs": 20}
        model = model_named(family, **options)
        seconds = median_seconds(lambda model=model: gencomp.fit(model, rows), 3)
        yield f"{family} on 400×16, {options or 'defaults'}", seconds, {}


def large_circuits():
    gencomp.fit(gencomp.DeepSPN(epochs=1), made_up(100, 10)[0])  # loads the kernels
    tall, wide = made_up(1_000_000, 50)[0], made_up(2000, 5000)[0]
    fits = {
        "Quick deep_spn on 1,000,000×50": (gencomp.DeepSPN(), tall, None),
        "deep_spn's learned graph and 3 epochs on 2,000×5,000": (
            gencomp.DeepSPN(epochs=3), wide, 64 * 5000,
        ),
        "The same for spn": (gencomp.SPN(epochs=3), wide, 64 * 5000),
    }  # fmt: skip
    for work, (model, rows, budget) in fits.items():
        seconds = once(gencomp.fit, model, rows, recipe="quick", budget=budget, quiet=True)
        yield f"{work}, to {model.likelihood(rows[:2000]).mean:.2f} nats", seconds, {}


def completion(rbm, data):
    rows, left = rbm.encode(data.rows.test), torch.arange(784) % 28 < 14
    error(rbm.marginals, rows[:10], left)  # finds the path to anneal along
    started = timing.now()
    wrong = error(rbm.marginals, rows, left)
    yield f"RBM completion of {len(rows):,} images, {wrong:.2f}% wrong", timing.now() - started, {}
