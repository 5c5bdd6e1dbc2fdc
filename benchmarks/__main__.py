"""Time gencomp beside its peers, on trained weights and real rows, with the same threads.

python -m benchmarks --runs runs --cd25 mnistvh_CD25.npz --alignments sequences

That runs everything; or name some PARTs. Models that it needs are trained into --runs first,
unless they are there already.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import torch

import gencomp
from benchmarks import circuits, machines, mixtures, pairwise, potts

# Each part's function, and the trained models that it is given.
PARTS = {
    "sweep": (machines.sweep, "rbm"),
    "pcd": (machines.pcd_epoch, "rbm"),
    "bm": (machines.linked_epoch, "bm", "rbm"),
    "log_z": (machines.log_z,),
    "potts": (potts.sweep,),
    "pairwise": (pairwise.sweep,),
    "spn": (circuits.spn, "spn"),
    "deep_spn": (circuits.deep_spn, "deep_spn"),
    "rat_classifier": (circuits.rat_classifier,),
    "mixture": (mixtures.em_iteration, "mixture"),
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
    parser.add_argument("--cd25", type=Path, help="Salakhutdinov and Murray's RBM, for log_z")
    parser.add_argument(
        "--alignments",
        type=Path,
        help="has RF00379.fasta.gz and PF00014.fasta.gz, for potts and pairwise",
    )
    arguments = parser.parse_args()
    paths = {
        "log_z": arguments.cd25,
        "potts": arguments.alignments,
        "pairwise": arguments.alignments,
    }
    if not all(paths.get(part, True) for part in arguments.parts):
        parser.error("log_z needs --cd25, and potts and pairwise need --alignments")
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    data = gencomp.BinarizedMNIST("fashion")
    for part in arguments.parts or [p for p in PARTS if paths.get(p, True)]:
        function, *families = PARTS[part]
        given = [trained(family, arguments.runs) for family in families]
        for work, ours, others in function(*given, paths.get(part, data)):
            peers = ", ".join(f"{name} {seconds:.4g} s" for name, seconds in others.items())
            ratio = min(others.values()) / ours
            print(f"{work}: {ours:.4g} s; {peers}; ratio {ratio:.3g}", flush=True)


if __name__ == "__main__":
    main()
