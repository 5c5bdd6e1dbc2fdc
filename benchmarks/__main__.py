"""Time gencomp beside its peers, on trained weights and real rows, with the same threads.

python -m benchmarks --runs runs --cd25 mnistvh_CD25.npz --alignments sequences --tables tables

That runs everything; or name some PARTs. Models that it needs are trained into --runs first,
unless they are there already. A part imports only its own peers.
"""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import torch

import gencomp
from benchmarks import timing

# Each part's function, and what it is given: trained models, the images, or a path.
PARTS = {
    "classes": ("mixtures.latent_classes", "tables"),
    "tiny": ("waiting.tiny_fits",),
    "start_up": ("waiting.start_up",),
    "sweep": ("machines.sweep", "rbm", "images"),
    "published_sweep": ("machines.published_sweep", "cd25"),
    "pcd": ("machines.pcd_epoch", "rbm", "images"),
    "bm": ("machines.linked_epoch", "bm", "rbm", "images"),
    "log_z": ("machines.log_z", "cd25"),
    "completion": ("waiting.completion", "rbm", "images"),
    "potts": ("potts.sweep", "alignments"),
    "pairwise": ("pairwise.sweep", "alignments"),
    "spn": ("circuits.spn", "spn", "images"),
    "deep_spn": ("circuits.deep_spn", "deep_spn", "images"),
    "large": ("waiting.large_circuits",),
    "rat_classifier": ("circuits.rat_classifier", "images"),
    "mixture": ("mixtures.em_iteration", "mixture", "images"),
}
PATHS = {
    "cd25": "Salakhutdinov and Murray's RBM",
    "alignments": "a folder with RF00379.fasta.gz and PF00014.fasta.gz",
    "tables": "a folder with the tables that benchmarks/mixtures.py names",
}


def trained(family, runs):
    def found():
        return sorted(runs.glob(f"{family}-fashion-*/model.ckpt"))

    if not found():
        line = ["-m", "gencomp.run", f"model={family}", "data=fashion", f"runs='{runs}'"]
        subprocess.run([sys.executable, *line], check=True)
    return gencomp.load(found()[0], "cpu")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--runs", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    for name, meaning in PATHS.items():
        parser.add_argument(f"--{name}", type=Path, help=meaning)
    arguments = parser.parse_args()
    timing.CPU_TIME = arguments.cpu_time

    def lacking(part):
        return [name for name in PARTS[part] if name in PATHS and not getattr(arguments, name)]

    def given(name):
        if name in PATHS:
            return getattr(arguments, name)
        if name == "images":
            return gencomp.BinarizedMNIST("fashion")
        return trained(name, arguments.runs)

    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"{part}: choose from {', '.join(PARTS)}")
        for name in lacking(part):
            parser.error(f"{part} needs --{name}")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    for part in arguments.parts or [part for part in PARTS if not lacking(part)]:
        path, *needs = PARTS[part]
        module, name = path.split(".")
        function = getattr(import_module(f"benchmarks.{module}"), name)
        for work, ours, others in function(*map(given, needs)):
            peers = "".join(f"; {name} {seconds:.4g} s" for name, seconds in others.items())
            ratio = f"; ratio {min(others.values()) / ours:.3g}" if others else ""
            print(f"{work}: {ours:.4g} s{peers}{ratio}", flush=True)


if __name__ == "__main__":
    main()
