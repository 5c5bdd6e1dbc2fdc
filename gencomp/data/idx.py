"""The original grey-level MNIST and Fashion-MNIST, from a folder or torchvision's download."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np
from filelock import FileLock

from gencomp.common.settings import InputError, user_path
from gencomp.data.cache import cache_folder

FILES = {
    "train_images": "train-images-idx3-ubyte",
    "train_labels": "train-labels-idx1-ubyte",
    "test_images": "t10k-images-idx3-ubyte",
    "test_labels": "t10k-labels-idx1-ubyte",
}


def read_idx(path: Path) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged: {error}") from None
    start = 4 + 4 * int.from_bytes(content[3:4])
    if content[:3] != b"\0\0\x08" or not 4 < start <= len(content):
        raise InputError(f"{path} is not an idx file of bytes.")
    shape = np.frombuffer(content[4:start], ">u4").tolist()
    if len(content) - start != math.prod(shape):
        raise InputError(f"{path} is cut short or too long for its shape {shape}.")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_folder(folder: Path) -> dict[str, np.ndarray]:
    arrays = {}
    for key, name in FILES.items():
        found = [path for path in (folder / f"{name}.gz", folder / name) if path.is_file()]
        if not found:
            raise InputError(f"{folder} holds neither {name}.gz nor {name}.")
        arrays[key] = read_idx(found[0])
    return arrays


def read_originals(name: str, folder: str | Path | None, download: bool) -> dict[str, np.ndarray]:
    """Look in `folder`, else in GENCOMP_DATA/`name`, else in the download cache."""
    if folder is None and (root := os.environ.get("GENCOMP_DATA")) and Path(root, name).is_dir():
        folder = Path(root, name)
    if folder is not None:
        return read_folder(user_path(folder))
    class_name = {"mnist": "MNIST", "fashion": "FashionMNIST"}[name]
    raw = cache_folder() / class_name / "raw"
    remedy = (
        f"put {', '.join(f'{file}.gz' for file in FILES.values())} in {raw}, or set data.folder"
    )
    if download:
        import torchvision  # slow to import, and needed for nothing else

        raw.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(raw / ".lock"):
                getattr(torchvision.datasets, class_name)(cache_folder(), download=True)
        except (RuntimeError, OSError) as error:
            raise InputError(f"The download of {class_name} failed; {remedy}.") from error
    elif not any(raw.glob("*-ubyte*")):
        raise InputError(f"This needs the grey-level images: set data.download=true, or {remedy}.")
    return read_folder(raw)
