"""What `gencomp.fit` is given, as splits."""

from typing import Any, get_args

import numpy as np
import torch
from lightning.pytorch import LightningDataModule
from torch import Tensor

from gencomp.codes import as_tensor, sizes_in, to_codes
from gencomp.data.coding import Coding, Rules, is_frame
from gencomp.data.options import Space
from gencomp.data.splits import Labels, Rows, Splits
from gencomp.settings import InputError


def as_splits(
    x: Any, y: Any, validation: Any, image_shape: tuple[int, ...] | None, space: Space
) -> Splits:
    if space not in get_args(Space):
        raise InputError(f"space={space}: choose from {', '.join(get_args(Space))}")
    if isinstance(x, Splits):
        if validation is not None or image_shape is not None:
            raise InputError("This DataModule brings its own validation rows and image shape.")
        return x
    if isinstance(x, LightningDataModule):
        x.prepare_data()
        x.setup("fit")
        batches = [b if isinstance(b, list | tuple) else [b] for b in x.train_dataloader()]
        x, *labelled = map(torch.cat, zip(*batches, strict=True))
        y = labelled[0] if labelled and labelled[0].ndim == 1 else y
    held_out_y = None
    if isinstance(validation, tuple) and len(validation) == 2 and np.ndim(validation[0]) > 1:
        validation, held_out_y = validation
    given = [x] if validation is None else [x, validation]
    if is_frame(x):
        coding = Coding.learn(list(filter(is_frame, given)), Rules(space=space))
        sizes = coding.sizes
    else:
        coding, sizes = None, sizes_in(space, *given)
        if image_shape is None and (x := as_tensor(x)).ndim > 2:
            image_shape = tuple(size for size in x.shape[1:] if size > 1 or x.ndim == 3)
        if image_shape and sizes and space == "mixed":
            sizes = (0,) * len(sizes)  # a blank margin is as grey as the rest

    def encode(rows: Any) -> Tensor:
        return coding.encode(rows) if coding and is_frame(rows) else to_codes(rows, sizes)

    rows = encode(x)
    held_out = rows[:0] if validation is None else encode(validation)
    labels = None if y is None else _labels(y, held_out_y, len(rows), len(held_out))
    shape = image_shape and tuple(image_shape)
    return Splits(Rows(rows, held_out, rows[:0], shape, coding, sizes, labels))


def _labels(y: Any, held_out_y: Any, n_train: int, n_held_out: int) -> Labels:
    first = np.asarray(y)
    second = first[:0] if held_out_y is None else np.asarray(held_out_y)
    if (first.shape, second.shape) != ((n_train,), (n_held_out,)):
        raise InputError("Give one label for each row, and validation rows as a pair (x, y).")
    given = np.concatenate([first, second])
    known = np.array([label is not None and label == label for label in given.tolist()], bool)
    classes, places = np.unique(given[known], return_inverse=True)
    labels = torch.full((len(given),), -1)
    labels[known] = torch.from_numpy(places)
    return Labels(labels[:n_train], labels[n_train:], labels[:0], classes.tolist())
