"""Compare generative models of binary data at the same parameter count."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gencomp.api import fit, load, log_partition, save
    from gencomp.circuits.regions import Leaves, Sums
    from gencomp.common.settings import InputError
    from gencomp.data.images import BinarizedMNIST
    from gencomp.data.table_data import TableData
    from gencomp.models.bm import BM
    from gencomp.models.circuit import Circuit
    from gencomp.models.classifier import RATClassifier
    from gencomp.models.deep_spn import DeepSPN
    from gencomp.models.independent import Independent
    from gencomp.models.mixture import Mixture
    from gencomp.models.rbm import RBM
    from gencomp.models.spns import RATSPN, SPN
    from gencomp.reporting.catalogue import results

# Threads that spin for long while waiting halve our speed on a busy machine. OpenMP reads this
# when torch loads it.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

# Imported on first use, so that `--help` need not wait for torch.
_HOMES = {
    "api": ["fit", "load", "log_partition", "save"],
    "circuits.regions": ["Leaves", "Sums"],
    "data.images": ["BinarizedMNIST"],
    "data.table_data": ["TableData"],
    "models.bm": ["BM"],
    "models.circuit": ["Circuit"],
    "models.classifier": ["RATClassifier"],
    "models.independent": ["Independent"],
    "models.mixture": ["Mixture"],
    "models.rbm": ["RBM"],
    "models.deep_spn": ["DeepSPN"],
    "models.spns": ["RATSPN", "SPN"],
    "reporting.catalogue": ["results"],
    "common.settings": ["InputError"],
}
__all__ = [
    "BM", "RATSPN", "RBM", "SPN", "BinarizedMNIST", "Circuit", "DeepSPN", "Independent",
    "InputError", "Leaves", "Mixture", "RATClassifier", "Sums", "TableData", "fit", "load",
    "log_partition", "results", "save",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"gencomp.{home}"), name)
    raise AttributeError(f"module 'gencomp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
