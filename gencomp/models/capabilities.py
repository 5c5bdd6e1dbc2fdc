"""What a distribution must do, and what more it may. Callers ask for these, never for a class.

Rows come a bounded number at a time, on the distribution's device. A capability's docstring
completes the sentence "This model cannot ...".
"""

from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from gencomp.models.likelihood import Likelihood, Standing
from gencomp.partition.options import PartitionOptions
from gencomp.partition.result import LogPartition
from gencomp.rows.batch import Batch


@runtime_checkable
class Distribution(Protocol):
    """score rows"""

    def log_prob(self, rows: Batch) -> Tensor:
        """(rows,), in float64. The rows are complete."""


@runtime_checkable
class Gaps(Protocol):
    """score rows with gaps"""

    def marginal_log_prob(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class Differentiable(Protocol):
    """give a differentiable log-probability"""

    def differentiable_log_prob(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class Marginals(Protocol):
    """give marginals"""

    def marginals(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class Sampling(Protocol):
    """draw samples"""

    def sample(self, n: int, generator: torch.Generator) -> Tensor: ...


@runtime_checkable
class Completing(Protocol):
    """draw completions"""

    def draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        """Values for the gaps; the others are ignored."""


@runtime_checkable
class MaxProduct(Protocol):
    """complete rows by max-product"""

    def max_product(self, rows: Batch) -> Tensor:
        """Values for the gaps; the others are ignored."""


@runtime_checkable
class Reconstruction(Protocol):
    """reconstruct rows"""

    def reconstruct(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class Memberships(Protocol):
    """give memberships of latent classes"""

    def memberships(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class Profiles(Memberships, Protocol):
    """be read as latent classes"""

    def count_free_parameters(self) -> int: ...

    def class_shares(self) -> Tensor: ...

    def profiles(self) -> Tensor:
        """What `marginals` would give for a row of each class."""


@runtime_checkable
class Classes(Protocol):
    """predict classes"""

    def class_posterior(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class HiddenUnits(Protocol):
    """give hidden features or Gibbs sweeps"""

    def hidden_means(self, rows: Batch) -> Tensor: ...

    def sweep(self, rows: Batch, sweeps: int, generator: torch.Generator) -> Tensor: ...


@runtime_checkable
class Normaliser(Protocol):
    """estimate log Z"""

    effort: float

    def estimate_log_z(
        self, options: PartitionOptions, rows: Batch | None = None, folder: Path | None = None
    ) -> LogPartition: ...

    def has_log_z(self, options: PartitionOptions) -> bool: ...


@runtime_checkable
class LowerBound(Protocol):
    """bound its likelihood"""

    def lower_bound(self, rows: Batch) -> Tensor: ...


@runtime_checkable
class Qualified(Protocol):
    """qualify its figures, which are exact"""

    def standing(self, rows: Batch) -> Standing: ...


@runtime_checkable
class Checking(Protocol):
    """check its figures while it estimates them"""

    def checked_likelihood(self, rows: Batch) -> Likelihood:
        """Of all the rows at once, wherever they are."""


@runtime_checkable
class Filters(Protocol):
    """show filters"""

    def filters(self) -> Tensor:
        """(filters, variables) from 0 to 1, the strongest first."""


@runtime_checkable
class LeafRegions(Protocol):
    """show leaf regions"""

    def leaf_regions(self) -> list[Any]: ...


@runtime_checkable
class Remembering(Protocol):
    """keep more than tensors"""

    def memory(self) -> dict[str, Any]:
        """Plain values for a checkpoint."""

    def recall(self, memory: dict[str, Any]) -> None: ...


@runtime_checkable
class Detailed(Protocol):
    """add to a result"""

    def details(self) -> dict[str, Any]: ...


EVALUATED = (Gaps, Marginals, Reconstruction, Sampling)  # a result names those that it lacks
