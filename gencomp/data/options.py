"""The `data.*` keys. They are apart from torch, so that a command checks them at once."""

from typing import Literal

from pydantic import ConfigDict, Field

from gencomp.settings import AbsolutePath, Settings

Space = Literal["binary", "real", "categorical", "mixed"]


class ImageOptions(Settings):
    name: Literal["fashion", "mnist"] = "fashion"
    space: Literal["binary", "grey"] = "binary"  # grey: real values from 0 to 255
    threshold: float = Field(0.5, ge=0, lt=1)  # a pixel is 1 where grey / 255 exceeds it
    stochastic: bool = False  # instead draw each pixel once, with probability grey / 255
    folder: AbsolutePath | None = None  # of the four idx files
    download: bool = False
    split_seed: int = Field(0, ge=0, lt=2**32)


class TableOptions(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: AbsolutePath
    valid_path: AbsolutePath | None = None
    test_path: AbsolutePath | None = None
    header: bool | None = None
    image_shape: tuple[int, ...] | None = None
    label: str | None = None  # the classes, which density models leave out
    ignore: list[str] | str = Field(default_factory=list)
    one_hot: list[str] | str = Field(default_factory=list)
    categorical: list[str] | str = Field(default_factory=list)
    space: Space = "binary"
    thresholds: dict[str, float] = Field(default_factory=dict)
    held_out: float = Field(0.15, gt=0, lt=0.5)  # the share of each split that has no file
    split_seed: int = Field(0, ge=0, lt=2**32)
