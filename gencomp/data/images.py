"""MNIST and Fashion-MNIST as binary data."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from gencomp.codes import by_chunks
from gencomp.data.bundle import read_bundle
from gencomp.data.cache import split_order
from gencomp.data.idx import read_originals
from gencomp.data.splits import Rows, Splits
from gencomp.seeds import stream
from gencomp.settings import Settings


class ImageOptions(Settings):
    name: Literal["fashion", "mnist"] = "fashion"
    threshold: float = Field(0.5, ge=0, lt=1)  # a pixel is 1 where grey / 255 exceeds it
    stochastic: bool = False  # instead draw each pixel once, with probability grey / 255
    folder: Path | None = None  # of the four idx files
    download: bool = False
    split_seed: int = Field(0, ge=0, lt=2**32)


class BinarizedMNIST(Splits):
    """54,000 training, 6,000 validation and the official 10,000 test images.

    The default threshold ships with the package; all else is made from the grey levels.
    """

    def __init__(self, name: str = "fashion", **options: Any) -> None:
        self.options = ImageOptions.parse({"name": name, **options}, "data.")
        super().__init__(name=name)

    def read(self) -> Rows:
        options = self.options
        if options.threshold == 0.5 and not options.stochastic and options.folder is None:
            arrays = read_bundle(self.name)
            train, test = (
                torch.from_numpy(arrays[f"{p}_images"]).flatten(1) for p in ("train", "test")
            )
        else:
            arrays = read_originals(self.name, options.folder, options.download)
            train, test = (self._binarize(arrays[f"{p}_images"], p) for p in ("train", "test"))
        order = split_order(len(train), options.split_seed)
        kept, held_out = order.tensor_split([len(order) - len(order) // 10])
        return Rows(train[kept], train[held_out], test, arrays["test_images"].shape[1:])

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

        return by_chunks(binarize, torch.tensor(images).flatten(1))
