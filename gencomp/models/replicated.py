"""Circuits that repeat a shallow tree of full layers, and how they fill a budget."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from gencomp.circuits.regions import Region, count_parameters
from gencomp.circuits.splitting import Split, random_splits
from gencomp.models.circuit import Circuit, Options
from gencomp.rows.batch import Batch

WIDEST, MOST_REPLICAS = 64, 200


class Replicated(Circuit[Options]):
    widths: ClassVar[tuple[str, ...]] = ("n_inputs", "n_sums")  # the options that set them

    @abstractmethod
    def network(self, splits: Iterable[Split], options: Options) -> Region: ...

    def splits(self, rows: Batch, n_replicas: int) -> Iterable[Split]:
        return random_splits(n_replicas, self.seed)

    def structure(self, rows: Batch) -> Region:
        n_replicas = self.options.n_replicas  # type: ignore[attr-defined]
        self._require_room(n_replicas * self._replica_size({}))
        return self.network(self.splits(rows, n_replicas), self.options)

    def _replica_size(self, changes: dict[str, Any]) -> int:
        one = self.network(random_splits(1, self.seed), self.options.model_copy(update=changes))
        return count_parameters(one, self.leaf_costs)

    def sizes_within(self, budget: int) -> dict[str, int]:
        """Replicas and widths, where not given, that fill it in the paper's ratio of 20 to 12."""

        def widths(width: int) -> dict[str, int]:
            return {name: self.given.get(name, width) for name in self.widths}

        def fits(width: int) -> bool:
            n_replicas = self.given.get("n_replicas", math.ceil(width * 20 / 12))
            return bool(n_replicas * self._replica_size(widths(width)) <= budget)

        width = next((width for width in range(1, WIDEST) if not fits(width + 1)), WIDEST)
        n_replicas = max(1, min(budget // self._replica_size(widths(width)), MOST_REPLICAS))
        return widths(width) | {"n_replicas": n_replicas}
