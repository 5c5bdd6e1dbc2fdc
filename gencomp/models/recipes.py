"""A recipe's fixed values, from `conf/`, and what a family must know to choose the rest."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from gencomp.common.conf import CONF, read_conf
from gencomp.common.settings import InputError
from gencomp.data.folds import is_small
from gencomp.data.splits import Splits
from gencomp.models.options import ModelOptions
from gencomp.rows.schema import Schema

LENGTH_KEYS = ("updates", "largest_batch", "work")  # in a preset, beside a family's options
# Defaults move smoothly from those tuned on tables to those tuned on the images.
FEW_ROWS, MANY_ROWS = 10_000, 50_000


@dataclass(frozen=True)
class Recipe:
    name: str
    presets: dict[str, dict[str, dict[str, Any]]]  # by data set, then by family
    search: bool  # whether `compare` tries every size and smoothing

    @classmethod
    def named(cls, name: str) -> Self:
        return cls.of(recipe_config(name))

    @classmethod
    def of(cls, config: dict[str, Any]) -> Self:
        return cls(config["recipe"], config.get("presets") or {}, config.get("search", True))


def recipe_config(name: str) -> dict[str, Any]:
    names = sorted(path.stem for path in (CONF / "recipe").glob("*.yaml"))
    if name not in names:
        raise InputError(f"recipe={name}: choose from {', '.join(names)}")
    return read_conf(f"recipe/{name}")


def ramp(at: float, ends: tuple[float, float], first: float, last: float) -> float:
    """From `first` to `last` as `at` goes between the two ends, on a logarithmic axis."""
    share = min(1.0, max(0.0, math.log(at / ends[0]) / math.log(ends[1] / ends[0])))
    return round((1 - share) * first + share * last, 4)


@dataclass(frozen=True)
class Problem:
    schema: Schema
    n_rows: int  # by weight: near copies of a sequence count as one
    n_stored: int  # the rows that an epoch goes through
    budget: int | None
    has_preset_sizes: bool  # as the bundled images have, without a budget
    preset: dict[str, Any] = field(default_factory=dict)  # the recipe's options for the family
    lengths: dict[str, float] = field(default_factory=dict)  # and its `LENGTH_KEYS`

    @classmethod
    def of(
        cls,
        data: Splits,
        recipe: Recipe,
        budget: int | None,
        family: str,
        given: ModelOptions,
    ) -> Self:
        preset: dict[str, Any] = {}
        for presets in (read_conf("sizes")["presets"], recipe.presets):
            for name in ("any", *data.presets):
                values = dict(presets.get(name, {}).get(family, {}))
                if all(getattr(given, key) == v for key, v in values.pop("when", {}).items()):
                    preset |= {k: v for k, v in values.items() if not (budget and k in given.sizes)}
        lengths = {key: float(preset.pop(key)) for key in LENGTH_KEYS if key in preset}
        has_preset_sizes = bool(data.presets) and budget is None
        sizes = max(1, round(data.train.total_weight)), len(data.train)
        return cls(data.schema, *sizes, budget, has_preset_sizes, preset, lengths)

    @property
    def n_variables(self) -> int:
        return len(self.schema)

    @property
    def width(self) -> int:
        return self.schema.width

    @property
    def ceiling(self) -> int:
        """The budget; without one, about a parameter for every sixteen values of data."""
        least, most = 8 * (self.width + 1), int(read_conf("sizes")["largest_budget"])
        suited = most if self.has_preset_sizes else min(most, self.n_rows * self.width // 16)
        return self.budget or max(least, suited)

    @property
    def is_tiny(self) -> bool:
        """Whether an update can take all rows at little more cost than a few."""
        return is_small(self.n_stored, self.width)

    def by_rows(self, few: float, many: float) -> float:
        return ramp(self.n_rows, (FEW_ROWS, MANY_ROWS), few, many)

    def batching(self, updates: float, largest_batch: float) -> dict[str, Any]:
        """Options for about that many updates in equal batches, unless the recipe differs."""
        updates = self.lengths.get("updates", updates)
        largest_batch = self.lengths.get("largest_batch", largest_batch)
        batches = math.ceil(self.n_stored / min(largest_batch, max(32, self.n_stored // 8)))
        return {
            "batch_size": math.ceil(self.n_stored / batches),
            "epochs": math.ceil(updates / batches),
        }
