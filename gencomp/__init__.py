"""Compare generative models of binary and categorical data at the same parameter count."""

import os
from typing import TYPE_CHECKING, Any

from gencomp.common.imports import imported

if TYPE_CHECKING:
    from gencomp.api import fit, load, log_partition, save
    from gencomp.circuits.regions import Leaves, Sums
    from gencomp.common.settings import InputError
    from gencomp.data.images import BinarizedMNIST
    from gencomp.data.table_data import TableData
    from gencomp.families.autoregressive.model import Autoregressive
    from gencomp.families.bm.model import BM
    from gencomp.families.circuit.model import Circuit
    from gencomp.families.deep_spn.model import DeepSPN
    from gencomp.families.independent.model import Independent
    from gencomp.families.mixture.model import Mixture
    from gencomp.families.module.model import Module
    from gencomp.families.pairwise.model import Pairwise
    from gencomp.families.rat_classifier.model import RATClassifier
    from gencomp.families.rat_spn.model import RATSPN
    from gencomp.families.rbm.model import RBM
    from gencomp.families.spn.model import SPN
    from gencomp.families.tree.model import Tree
    from gencomp.jobs.rank import rank
    from gencomp.reporting.catalogue import results

__version__ = "0.5.0"

# Threads that spin for long while waiting halve our speed on a busy machine. OpenMP reads this
# when torch loads it.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

# Imported on first use, so that `--help` need not wait for torch.
_HOMES = {
    "api": ["fit", "load", "log_partition", "save"],
    "circuits.regions": ["Leaves", "Sums"],
    "data.images": ["BinarizedMNIST"],
    "data.table_data": ["TableData"],
    "families.autoregressive.model": ["Autoregressive"],
    "families.bm.model": ["BM"],
    "families.circuit.model": ["Circuit"],
    "families.deep_spn.model": ["DeepSPN"],
    "families.independent.model": ["Independent"],
    "families.mixture.model": ["Mixture"],
    "families.module.model": ["Module"],
    "families.pairwise.model": ["Pairwise"],
    "families.rat_classifier.model": ["RATClassifier"],
    "families.rat_spn.model": ["RATSPN"],
    "families.rbm.model": ["RBM"],
    "families.spn.model": ["SPN"],
    "families.tree.model": ["Tree"],
    "jobs.rank": ["rank"],
    "reporting.catalogue": ["results"],
    "common.settings": ["InputError"],
}
__all__ = [
    "BM", "RATSPN", "RBM", "SPN", "Autoregressive", "BinarizedMNIST", "Circuit", "DeepSPN",
    "Independent", "InputError", "Leaves", "Mixture", "Module", "Pairwise", "RATClassifier", "Sums",
    "TableData", "Tree", "fit", "load", "log_partition", "rank", "results", "save",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(imported(f"gencomp.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'gencomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
