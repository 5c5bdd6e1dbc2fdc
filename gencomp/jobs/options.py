"""The commands' own keys, and a check of a whole config that need not wait for torch."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, PositiveFloat, PositiveInt

from gencomp.data.options import ImageOptions, TableOptions
from gencomp.evaluation.options import EvaluationOptions
from gencomp.models.options import BUILT_IN
from gencomp.partition.options import PartitionOptions
from gencomp.settings import Settings

Config = dict[str, Any]


class RunOptions(Settings):
    seed: int = 0
    budget: PositiveInt | None = None
    runs: Path = Path("runs")

    @classmethod
    def of(cls, config: Config) -> "RunOptions":
        return cls.parse({key: config[key] for key in cls.model_fields})


class QueryOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    run: Path
    task: Literal["score", "impute", "sample", "predict"]
    output: Path
    input: Path | None = None
    header: bool | None = None
    n: PositiveInt | None = None
    seed: int = 0
    fill: Literal["likeliest", "probability", "max_product"] = "likeliest"
    effort: PositiveFloat = 1.0
    overwrite: bool = False


def check(config: Config) -> None:
    sections: dict[str, type[Settings]] = {"ais": PartitionOptions, "evaluation": EvaluationOptions}
    if "data" in config:
        RunOptions.of(config)
        sections["data"] = TableOptions if "path" in config["data"] else ImageOptions
    for name, options in sections.items():
        options.parse(config.get(name, {}), f"{name}.")
    model = dict(config.get("model", {}))
    if family := BUILT_IN.get(model.pop("family", "")):
        family.parse(model, "model.")
