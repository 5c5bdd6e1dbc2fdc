"""A mean log-likelihood, with how it was obtained."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from gencomp.common.means import mean_and_error
from gencomp.partition.result import LogPartition


@dataclass(frozen=True)
class Standing:
    """What kind of figure a likelihood is, and what speaks against it."""

    kind: str = "exact"
    log_z: LogPartition | None = None
    failure: str | None = None  # a check that it failed, other than those of log Z
    caveat: str | None = None  # a check that could not be made
    error: float = 0.0  # the standard error of the mean figure that comes from sampling
    reason: str | None = None  # why it is an estimate

    @property
    def trusted(self) -> bool:
        return not self.failure and (self.log_z is None or self.log_z.trusted)

    def __str__(self) -> str:
        log_z = self.log_z if self.kind != "exact" else None
        error = self.error and f"sampling error {self.error:.2g}"
        remarks = (log_z, error, self.failure and f"UNTRUSTED: {self.failure}", self.caveat)
        kind = f"{self.kind}, as {self.reason}" if self.reason else self.kind
        return "; ".join(str(part) for part in (kind, *remarks) if part)


@dataclass(frozen=True, repr=False)
class Likelihood:
    rows: Tensor  # each row's log-probability
    standing: Standing = field(default_factory=Standing)
    weights: Tensor | None = None

    @property
    def mean(self) -> float:
        return mean_and_error(self.rows.numpy(), self._weights)[0]

    @property
    def standard_error(self) -> float:
        """Over rows alone; `log_z_error` is apart because it does not average out."""
        return mean_and_error(self.rows.numpy(), self._weights)[1]

    @property
    def _weights(self) -> np.ndarray | None:
        return None if self.weights is None else self.weights.cpu().numpy()

    @property
    def kind(self) -> str:
        return self.standing.kind

    @property
    def log_z(self) -> LogPartition | None:
        return self.standing.log_z

    @property
    def log_z_error(self) -> float:
        return self.log_z.standard_error if self.log_z else 0.0

    @property
    def trusted(self) -> bool:
        return self.standing.trusted

    def record(self) -> dict[str, Any]:
        error = self.standard_error if len(self.rows) > 1 else None
        remarks: dict[str, Any] = {"failure": self.standing.failure, "caveat": self.standing.caveat}
        remarks |= {"sampling_error": self.standing.error, "reason": self.standing.reason}
        record = {"log_likelihood": self.mean, "standard_error": error, "kind": self.kind}
        return record | {key: text for key, text in remarks.items() if text}

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        error = f" ± {self.standard_error:.2f}" * (len(self.rows) > 1)
        return f"{self.mean:.2f}{error} nats ({self.standing})"
