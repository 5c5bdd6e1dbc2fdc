"""The user's own table."""

from pathlib import Path
from typing import Any

import torch
from pydantic import ConfigDict, Field

from gencomp.data.cache import split_order
from gencomp.data.coding import Coding, Rules
from gencomp.data.splits import Rows, Splits
from gencomp.settings import AbsolutePath, InputError, Settings


class TableOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: AbsolutePath
    valid_path: AbsolutePath | None = None
    test_path: AbsolutePath | None = None
    header: bool | None = None
    image_shape: tuple[int, ...] | None = None
    label: str | None = None  # a column that density models leave out
    ignore: list[str] | str = Field(default_factory=list)
    one_hot: list[str] | str = Field(default_factory=list)
    thresholds: dict[str, float] = Field(default_factory=dict)
    held_out: float = Field(0.15, gt=0, lt=0.5)  # the share of each split that has no file
    split_seed: int = Field(0, ge=0, lt=2**32)


class TableData(Splits):
    """Rows from a file. Validation and test rows come from their own files, or are held out."""

    def __init__(self, path: str | Path | None = None, **options: Any) -> None:
        self.options = TableOptions.parse({"path": path, **options}, "data.")
        super().__init__(name=self.options.path.name.split(".")[0] or "file")

    def read(self) -> Rows:
        from gencomp.data.reading import read_table  # image runs need not wait for pandas

        options = self.options
        paths = {"train": options.path, "valid": options.valid_path, "test": options.test_path}
        frames = {part: read_table(path, options.header) for part, path in paths.items() if path}
        ignore, one_hot = (
            [n] if isinstance(n, str) else n for n in (options.ignore, options.one_hot)
        )
        rules = Rules([*ignore, *filter(None, [options.label])], one_hot, options.thresholds)
        coding = Coding.learn(list(frames.values()), rules)
        parts = {part: coding.encode(frame) for part, frame in frames.items()}
        if lacking := [part for part in ("valid", "test") if part not in parts]:
            rows = parts["train"]
            each = max(1, round(options.held_out * len(rows)))
            sizes = [len(rows) - each * len(lacking), *[each] * len(lacking)]
            if sizes[0] < 1:
                raise InputError(f"{options.path} has {len(rows)} row(s), too few to hold any out.")
            pieces = torch.split(rows[split_order(len(rows), options.split_seed)], sizes)
            parts |= dict(zip(["train", *lacking], pieces, strict=True))
        return Rows(parts["train"], parts["valid"], parts["test"], options.image_shape, coding)
