"""MNIST and Fashion-MNIST as bits or as grey levels."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import by_chunks
from gencomp.common.seeds import stream
from gencomp.data.bundle import read_bundle
from gencomp.data.cache import split_order
from gencomp.data.idx import read_originals
from gencomp.data.options import ImageOptions
from gencomp.data.splits import Parts, Splits
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema


class BinarizedMNIST(Splits):
    """54,000 training, 6,000 validation and the official 10,000 test images.

    The default threshold ships with the package; all else is made from the grey levels.
    """

    def __init__(self, name: str = "fashion", **options: Any) -> None:
        self.options = ImageOptions.parse({"name": name, **options}, "data.")
        super().__init__(name=name)
        self.presets = ("images", name, *[f"grey_{name}"] * (self.options.space == "grey"))

    def read(self) -> Parts:
        options = self.options
        grey = options.space == "grey"
        if options.threshold == 0.5 and not (grey or options.stochastic or options.folder):
            arrays = read_bundle(self.name)
        else:
            arrays = self._originals()
            for part in () if grey else ("train", "test"):
                arrays[f"{part}_images"] = self._binarize(arrays[f"{part}_images"], part).numpy()
        pairs = zip(self._split(arrays, "images"), self._split(arrays, "labels"), strict=True)
        train, validation, test = (
            Batch(images.flatten(1).float() if grey else images.flatten(1), labels=labels.long())
            for images, labels in pairs
        )
        schema = replace(
            Schema.of_sizes([0 if grey else 2] * train.shape[1]),
            image_shape=arrays["test_images"].shape[1:],
            classes=tuple(range(int(arrays["train_labels"].max()) + 1)),
        )
        return Parts(train, validation, test, schema)

    def labels(self) -> tuple[Any, ...]:
        """The classes of the training, validation and test rows."""
        return tuple(part.labels for part in self.parts[:3])

    def grey_levels(self) -> tuple[Tensor, Tensor, Tensor]:
        """The same three splits as images of 0 to 255."""
        return self._split(self._originals(), "images")

    def _originals(self) -> dict[str, np.ndarray]:
        return read_originals(self.name, self.options.folder, self.options.download)

    def _split(self, arrays: dict[str, np.ndarray], kind: str) -> tuple[Tensor, Tensor, Tensor]:
        train, test = (torch.tensor(arrays[f"{part}_{kind}"]) for part in ("train", "test"))
        order = split_order(len(train), self.options.split_seed)
        kept, held_out = order.tensor_split([len(order) - len(order) // 10])
        return train[kept], train[held_out], test

    def _binarize(self, images: np.ndarray, part: str) -> Tensor:
        generator = stream(self.options.split_seed, "binarize", part)

        def binarize(grey: Tensor) -> Tensor:
            stochastic = self.options.stochastic
            level = (
                torch.rand(grey.shape, generator=generator)
                if stochastic
                else self.options.threshold
            )
            return (grey / 255 > level).to(torch.uint8)

        return by_chunks(binarize, torch.tensor(images).flatten(1)).view(images.shape)
