"""The bit-packed images that ship with the package, and the command that makes them:

python -m gencomp.data.bundle fashion FOLDER_OF_IDX_FILES
"""

import sys
from pathlib import Path

import numpy as np

from gencomp.data.idx import read_folder

FOLDER = Path(__file__).parent / "bundled"


def write_bundle(name: str, originals: Path, folder: Path = FOLDER) -> None:
    arrays = read_folder(originals)
    for key in ("train_images", "test_images"):
        arrays[key] = np.packbits(arrays[key].reshape(len(arrays[key]), -1) > 127, axis=1)
    np.savez_compressed(folder / f"{name}.npz", allow_pickle=False, **arrays)


def read_bundle(name: str, folder: Path = FOLDER) -> dict[str, np.ndarray]:
    with np.load(folder / f"{name}.npz") as stored:
        arrays = dict(stored)
    for key in ("train_images", "test_images"):
        arrays[key] = np.unpackbits(arrays[key], axis=1).reshape(-1, 28, 28)
    return arrays


if __name__ == "__main__":
    write_bundle(sys.argv[1], Path(sys.argv[2]))
