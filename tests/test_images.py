import gzip
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import gencomp
from gencomp import BinarizedMNIST, InputError
from gencomp.data.bundle import read_bundle, write_bundle
from gencomp.data.cache import split_order
from gencomp.data.idx import FILES, read_idx

GREY = np.random.default_rng(0).integers(0, 256, (50, 28, 28), np.uint8)


def idx_bytes(array):
    return bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()


@pytest.fixture
def originals(tmp_path):
    folder = tmp_path / "mnist"
    folder.mkdir()
    for key, name in FILES.items():
        content = idx_bytes(GREY if "images" in key else GREY[:, 0, 0] % 10)
        if "test" in key:
            (folder / name).write_bytes(content)
        else:
            (folder / f"{name}.gz").write_bytes(gzip.compress(content))
    return folder


@pytest.mark.parametrize(
    ("name", "score", "active"), [("fashion", -383.13, 0.315), ("mnist", -205.85, 0.132)]
)
def test_bundled_images_give_the_papers_baseline(name, score, active):
    data = BinarizedMNIST(name)
    assert [len(part) for part in data.rows[:3]] == [54_000, 6000, 10_000]
    assert float(data.rows.train.float().mean()) == pytest.approx(active, abs=0.001)
    model = gencomp.fit(gencomp.Independent(), data)
    assert model.likelihood(data.rows.test).mean == pytest.approx(score, abs=0.05)


def test_only_the_split_seed_changes_the_split():
    torch.manual_seed(1)
    fingerprint = BinarizedMNIST("mnist").fingerprint
    torch.manual_seed(2)
    assert fingerprint == BinarizedMNIST("mnist").fingerprint
    assert fingerprint != BinarizedMNIST("mnist", split_seed=1).fingerprint


def test_jobs_that_race_get_one_split(tmp_path, monkeypatch):
    monkeypatch.setenv("GENCOMP_CACHE", str(tmp_path))
    with ThreadPoolExecutor(8) as pool:
        orders = list(pool.map(lambda _: split_order(200_000, 0), range(8)))
    assert all(torch.equal(order, orders[0]) for order in orders)
    (cached,) = (tmp_path / "splits").iterdir()
    cached.write_bytes(cached.read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        split_order(200_000, 0)


def test_bundling_keeps_the_thresholded_images_and_labels(originals, tmp_path):
    write_bundle("small", originals, tmp_path)
    arrays = read_bundle("small", tmp_path)
    assert np.array_equal(arrays["train_images"], GREY > 127)
    assert np.array_equal(arrays["test_labels"], GREY[:, 0, 0] % 10)


def test_grey_levels_and_labels_share_the_split(originals):
    data = BinarizedMNIST(folder=originals)
    for rows, grey, labels in zip(data.rows[:3], data.grey_levels(), data.labels(), strict=True):
        assert torch.equal(rows.bool(), grey.flatten(1) > 127)
        assert torch.equal(labels, grey[:, 0, 0] % 10)


def test_other_binarizations(originals, monkeypatch):
    grey = torch.from_numpy(GREY).flatten(1)
    assert torch.equal(BinarizedMNIST(folder=originals).rows.test.bool(), grey > 127)
    monkeypatch.setenv("GENCOMP_DATA", str(originals.parent))
    assert torch.equal(BinarizedMNIST("mnist", threshold=0.25).rows.test.bool(), grey > 63)
    first, second = (BinarizedMNIST("mnist", stochastic=True).rows.test for _ in range(2))
    assert torch.equal(first, second)
    assert float(first[grey < 64].float().mean()) == pytest.approx(31.5 / 255, abs=0.02)


def test_nothing_is_downloaded_unasked_and_a_failure_says_what_to_do(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("no network")

    monkeypatch.setattr("torchvision.datasets.FashionMNIST", refuse)
    with pytest.raises(InputError, match=r"data\.download=true"):
        BinarizedMNIST(threshold=0.3).read()
    with pytest.raises(InputError, match=r"failed; put train-images-idx3-ubyte\.gz.* in .*raw"):
        BinarizedMNIST(threshold=0.3, download=True).read()


def test_idx_files_round_trip_and_any_cut_is_refused(tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "file"
    for _ in range(50):
        array = rng.integers(0, 256, rng.integers(1, 6, rng.integers(1, 4)), np.uint8)
        path.write_bytes(content := idx_bytes(array))
        assert np.array_equal(read_idx(path), array)
        path.write_bytes(content[: rng.integers(len(content))])
        with pytest.raises(InputError):
            read_idx(path)
