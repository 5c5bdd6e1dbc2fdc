"""Grids of completions, reconstructions, samples and filters."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from gencomp.evaluation.stored import COLUMNS, HIDDEN, WHITE
from gencomp.rows.schema import Schema

HIDDEN_COLOUR = (0.55, 0.70, 0.86)

Examples = Mapping[str, np.ndarray]  # see `gencomp.evaluation.examples`
Lines = list[tuple[str, np.ndarray]]


def save_pictures(examples: Examples, family: str, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for name, (title, lines) in picture_lines(examples).items():
        grid(lines, f"{family}: {title}").savefig(folder / f"{name}.png", dpi=150)


def picture_lines(examples: Examples) -> dict[str, tuple[str, Lines]]:
    """Each picture's title and lines, by name."""

    def predicted(label: str, means: np.ndarray) -> Lines:
        return [(label, means), ("thresholded", (means > WHITE / 2) * WHITE)]

    first, found = [("original", examples["originals"])], {}
    for mask in (
        name.removeprefix("observed-") for name in examples if name.startswith("observed-")
    ):
        lines = [*first, ("observed", examples[f"observed-{mask}"])]
        lines += predicted("marginals", examples[f"marginals-{mask}"])
        found[f"completion-{mask}"] = (f"completion under the {mask} mask", lines)
    if "reconstruction" in examples:
        lines = first + predicted("means", examples["reconstruction"])
        found["reconstruction"] = ("reconstruction", lines)
    for name in ("samples", "filters"):
        if name in examples:
            cuts = range(COLUMNS, len(examples[name]), COLUMNS)
            found[name] = (name, [("", line) for line in np.split(examples[name], cuts)])
    return found


def as_images(values: Any, schema: Schema) -> np.ndarray:
    """Rows or their means (rows, variables) as levels for `grid`, with NaN hidden."""
    assert schema.image_shape is not None
    values = np.asarray(values, float)
    brightest = max(schema.sizes) - 1 if schema.is_discrete else np.nanmax(values, initial=1e-9)
    levels = np.nan_to_num((values / brightest).clip(0, 1) * WHITE, nan=HIDDEN)
    return levels.round().astype(np.uint8).reshape(-1, *schema.image_shape)


def grid(
    lines: Lines,
    title: str = "",
    palette: str | None = None,
    side: float = 0.55,
    hidden_colour: tuple[float, ...] = HIDDEN_COLOUR,
) -> Figure:
    """With a palette, values are categories rather than grey levels. `side` is in inches."""
    columns = max(len(images) for _, images in lines)
    side, margin = max(side, 3.3 / columns), 0.3 + 0.08 * max(len(label) for label, _ in lines)
    above = 0.05 + 0.3 * bool(title)
    width, height = margin + side * columns, above + 0.05 + 1.02 * side * len(lines)
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(margin / width, 0.05 / height, 1, 1 - above / height, hspace=0.08)
    if title:
        figure.suptitle(title, y=1 - 0.08 / height, fontsize=10, parse_math=False)
    for (axes,), (label, images) in zip(
        figure.subplots(len(lines), squeeze=False), lines, strict=True
    ):
        levels = images.reshape(*images.shape[:3], -1)
        pixels = levels if levels.shape[3] == 3 else levels.mean(axis=3, keepdims=True)
        pixels = np.where(pixels == HIDDEN, hidden_colour, pixels / WHITE)
        if palette:
            pixels = colormaps[palette](levels[..., 0] % colormaps[palette].N)[..., :3]
        margins = ((0, columns - len(images)), (0, 0), (0, 1 + images.shape[2] // 16), (0, 0))
        axes.imshow(
            np.hstack(list(np.pad(pixels, margins, constant_values=1))), interpolation="nearest"
        )
        axes.set_ylabel(label, rotation=0, ha="right", va="center", fontsize=9, parse_math=False)
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure
