"""Grids of completions, reconstructions and samples."""

from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor

from gencomp.codes import MISSING, Codes, to_floats
from gencomp.models.base import Model

COLUMNS = 12
SAMPLE_ROWS = 4
HIDDEN_COLOUR = (0.55, 0.70, 0.86)


def save_pictures(model: Model[Any], rows: Tensor, masks: dict[str, Tensor], folder: Path) -> None:
    shape = model.image_shape
    assert shape is not None
    folder.mkdir(exist_ok=True)
    originals = rows[:COLUMNS]

    def save(name: str, title: str, lines: list[tuple[str, Tensor]]) -> None:
        _grid(f"{model.family}: {title}", lines, shape).savefig(folder / f"{name}.png", dpi=150)

    first = ("original", to_floats(originals))
    for name, mask in masks.items():
        shown = originals.masked_fill(mask.expand_as(rows)[:COLUMNS], MISSING)
        marginals = model.marginals(Codes(shown))
        lines = [
            ("observed", to_floats(shown)),
            ("marginals", marginals),
            ("thresholded", marginals.round()),
        ]
        save(f"completion-{name}", f"completion under the {name} mask", [first, *lines])
    means = model.reconstruct(Codes(originals))
    save(
        "reconstruction",
        "reconstruction",
        [first, ("means", means), ("thresholded", means.round())],
    )
    samples = model.sample(COLUMNS * SAMPLE_ROWS, seed=model.seed)
    save("samples", "samples", [("", line) for line in samples.split(COLUMNS)])


def _grid(title: str, lines: list[tuple[str, Tensor]], shape: tuple[int, ...]) -> Figure:
    figure = Figure(figsize=(9, 0.45 + 0.7 * len(lines)), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (label, images) in zip(figure.subplots(len(lines), 1), lines, strict=True):
        pixels = images.view(len(images), shape[0], shape[1], -1)
        if pixels.shape[3] != 3:
            pixels = pixels.mean(dim=3, keepdim=True).expand(-1, -1, -1, 3)
        pixels = torch.where(pixels.isnan(), torch.tensor(HIDDEN_COLOUR), pixels)
        gapped = torch.nn.functional.pad(pixels, (0, 0, 0, 1 + shape[1] // 16), value=1.0)
        axes.imshow(torch.cat(list(gapped), dim=1).numpy(), interpolation="nearest")
        axes.set_ylabel(label, rotation=0, ha="right", va="center")
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure
