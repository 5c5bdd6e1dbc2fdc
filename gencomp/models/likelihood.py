"""A mean log-likelihood, with how it was obtained."""

import math
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from gencomp.partition.result import LogPartition


@dataclass(frozen=True)
class Likelihood:
    rows: Tensor = field(repr=False)  # each row's log-probability
    kind: str = "exact"
    log_z: LogPartition | None = None

    @property
    def mean(self) -> float:
        return float(self.rows.mean())

    @property
    def standard_error(self) -> float:
        """Over rows alone; `log_z_error` is apart because it does not average out."""
        return (
            float(self.rows.std()) / math.sqrt(len(self.rows)) if len(self.rows) > 1 else math.nan
        )

    @property
    def log_z_error(self) -> float:
        return self.log_z.standard_error if self.log_z else 0.0

    @property
    def trusted(self) -> bool:
        return self.log_z is None or self.log_z.trusted

    def record(self) -> dict[str, Any]:
        error = self.standard_error if len(self.rows) > 1 else None
        return {"log_likelihood": self.mean, "standard_error": error, "kind": self.kind}

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        label = self.kind if self.kind == "exact" else f"{self.kind}; {self.log_z}"
        return f"{self.mean:.2f} ± {self.standard_error:.2f} nats ({label})"
