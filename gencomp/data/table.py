"""The user's own table."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gencomp.data.cache import split_order
from gencomp.data.coding import Coding, Rules, column_names, read_labels
from gencomp.data.options import TableOptions
from gencomp.data.splits import Labels, Rows, Splits
from gencomp.settings import InputError


class TableData(Splits):
    """Rows from a file. Validation and test rows come from their own files, or are held out."""

    def __init__(self, path: str | Path | None = None, **options: Any) -> None:
        self.options = TableOptions.parse({"path": path, **options}, "data.")
        super().__init__(name=self.options.path.name.split(".")[0] or "file")

    def read(self) -> Rows:
        from gencomp.data.reading import read_table  # image runs need not wait for pandas

        options = self.options
        frames = {part: read_table(path, options.header) for part, path in self._paths().items()}
        ignore, one_hot, categorical = (
            [names] if isinstance(names, str) else names
            for names in (options.ignore, options.one_hot, options.categorical)
        )
        ignore = [*ignore, *filter(None, [options.label])]
        rules = Rules(ignore, one_hot, options.thresholds, categorical, options.space)
        coding = Coding.learn(list(frames.values()), rules)
        parts = self._split({part: coding.encode(frame) for part, frame in frames.items()})
        labels = None
        if options.label and all(options.label in column_names(f) for f in frames.values()):
            columns = [f.iloc[:, column_names(f).index(options.label)] for f in frames.values()]
            places, classes = read_labels(columns)
            labels = Labels(*self._split(dict(zip(frames, places, strict=True))), classes)
        return Rows(*parts, options.image_shape, coding, coding.sizes, labels)

    def _paths(self) -> dict[str, Path]:
        """A folder stands for the benchmark triple in it: NAME.train.*, .valid.* and .test.*."""
        options = self.options
        paths = {"train": options.path, "valid": options.valid_path, "test": options.test_path}
        if options.path.is_dir():
            for part, given in paths.items():
                found = list(options.path.glob(f"*.{part}.*"))
                if given in (None, options.path) and len(found) != 1:
                    raise InputError(f"{options.path} needs one file named NAME.{part}.SUFFIX.")
                paths[part] = found[0] if given in (None, options.path) else given
        return {part: path for part, path in paths.items() if path}

    def _split(self, parts: dict[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        options = self.options
        if lacking := [part for part in ("valid", "test") if part not in parts]:
            rows = parts["train"]
            each = max(1, round(options.held_out * len(rows)))
            sizes = [len(rows) - each * len(lacking), *[each] * len(lacking)]
            if sizes[0] < 1:
                raise InputError(f"{options.path} has {len(rows)} row(s), too few to hold any out.")
            pieces = torch.split(rows[split_order(len(rows), options.split_seed)], sizes)
            parts |= dict(zip(["train", *lacking], pieces, strict=True))
        return parts["train"], parts["valid"], parts["test"]
