"""The commands' own keys, and a check of a whole config that need not wait for torch."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, PositiveInt, field_validator

from gencomp.common.limits import Effort
from gencomp.common.settings import Settings, UserPath
from gencomp.data.options import ImageOptions, InputOptions, TableOptions
from gencomp.evaluation.options import EvaluationOptions
from gencomp.families import options_of
from gencomp.partition.options import PartitionOptions

Config = dict[str, Any]
TARGET = "_target_"  # the class of `model=module`


class RunOptions(Settings):
    seed: int = 0
    budget: PositiveInt | None = None
    runs: UserPath = Path("runs")

    @classmethod
    def of(cls, config: Config) -> "RunOptions":
        return cls.parse({key: config[key] for key in cls.model_fields})


class CompareOptions(Settings):
    budgets: tuple[PositiveInt, ...] = ()
    seeds: tuple[int, ...] = ()
    folds: PositiveInt | None = None
    workers: PositiveInt | None = None
    cluster: dict[str, Any] | None = None  # the keys of a submitit launcher

    @field_validator("budgets", "seeds", mode="before")
    @classmethod
    def _may_be_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, int | float) else given

    @field_validator("seeds")
    @classmethod
    def _are_different(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("expected a list of different seeds, as [0,1,2]")
        return seeds

    @classmethod
    def taken_from(cls, config: Config) -> "CompareOptions":
        """The config keeps only the keys of a run."""
        return cls.parse({key: config.pop(key, None) for key in cls.model_fields})


class QueryOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    run: UserPath
    module: str | None = None
    task: Literal["score", "impute", "sample", "predict", "memberships"]
    output: UserPath
    input: UserPath | None = None
    data: InputOptions = InputOptions()
    n: PositiveInt | None = None
    seed: int = 0
    fill: Literal["likeliest", "probability", "max_product"] = "likeliest"
    absent: Literal["refuse", "unknown"] = "refuse"
    cells: PositiveInt | None = None
    effort: Effort = 1.0
    overwrite: bool = False

    @classmethod
    def of(cls, config: Config) -> "QueryOptions":
        """`header` is short for `data.header`."""
        own = {key: value for key, value in config.items() if key != "header"}
        data = config["data"] | ({} if config["header"] is None else {"header": config["header"]})
        return cls.parse(own | {"data": InputOptions.parse(data, "data.")})


def check(config: Config) -> None:
    sections: dict[str, type[Settings]] = {"ais": PartitionOptions, "evaluation": EvaluationOptions}
    if "recipe" in config:
        RunOptions.of(config)
        sections["data"] = TableOptions if "path" in config["data"] else ImageOptions
    if "models" in config:
        CompareOptions.taken_from(dict(config))
    for name, options in sections.items():
        options.parse(config.get(name, {}), f"{name}.")
    model = dict(config.get("model", {}))
    if isinstance(family := model.pop("family", None), str):
        options_of(family).given(model)
