"""The `data.*` keys. They are apart from torch, so that a command checks them at once."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from gencomp.common.settings import AbsolutePath, Settings

Space = Literal["auto", "binary", "real", "categorical", "mixed"]
EVERY_COLUMN = "*"


class ImageOptions(Settings):
    name: Literal["fashion", "mnist"] = "fashion"
    space: Literal["binary", "grey"] = "binary"  # grey: real values from 0 to 255
    threshold: float = Field(0.5, ge=0, lt=1)  # a pixel is 1 where grey / 255 exceeds it
    stochastic: bool = False  # instead draw each pixel once, with probability grey / 255
    folder: AbsolutePath | None = None  # of the four idx files
    download: bool = False
    split_seed: int = Field(0, ge=0, lt=2**32)


def _as_texts(given: Any) -> Any:
    return tuple(map(str, given if isinstance(given, list | tuple | set | range) else [given]))


def _by_column(given: Any) -> Any:
    """Anything but a mapping is meant for every column."""
    items = given.items() if isinstance(given, dict) else [(EVERY_COLUMN, given)]
    return {str(column): value for column, value in items}


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_texts)]


class FileOptions(Settings):
    """Where the table is in a file. What is left out is found from the file."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    header: bool | None = None
    separator: Literal[",", ";", "|", "tab", "blank", "none"] | None = None
    quotes: bool | None = None  # false makes " an ordinary character
    sheet: str | None = None
    skip_lines: tuple[int, ...] = ()  # from 1, or from -1 at the end
    keep_lines: tuple[int, ...] = ()  # rows, however unlike the others
    decimal: Literal[".", ","] | None = None
    alphabet: Literal["protein", "dna", "rna"] | None = None


class ColumnOptions(Settings):
    """Which variables a table's columns stand for."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    space: Space = "auto"  # of the columns that no other key names
    image_shape: tuple[int, ...] | None = None
    label: str | None = None  # the classes, which density models leave out
    ignore: Texts = ()
    binary: Texts = ()
    categorical: Texts = ()
    real: Texts = ()
    one_hot: Texts = ()
    thresholds: Annotated[dict[str, float], BeforeValidator(_by_column)] = Field(
        default_factory=dict
    )
    values: Annotated[dict[str, Texts], BeforeValidator(_by_column)] = Field(default_factory=dict)
    missing: Annotated[dict[str, Texts], BeforeValidator(_by_column)] = Field(default_factory=dict)
    weights: str | None = None  # the column of row weights
    counts: bool | None = None  # whether they count repeats; by default, if all are whole
    reweight: bool | None = None  # by 80% identity; by default, for an alignment
    merge_spellings: bool | None = None  # whether Male and male are one value


class InputOptions(FileOptions):
    """Of a table that a trained model is asked about."""

    missing: Annotated[dict[str, Texts], BeforeValidator(_by_column)] = Field(default_factory=dict)


class SplitOptions(Settings):
    held_out: float = Field(0.15, ge=0, lt=0.5)  # the share of each split that is not given
    split_seed: int = Field(0, ge=0, lt=2**32)


class TableOptions(FileOptions, ColumnOptions, SplitOptions):
    path: AbsolutePath
    valid_path: AbsolutePath | None = None
    test_path: AbsolutePath | None = None
