import errno
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from oracles import SIGNIFICANCE
from scipy import stats

import gencomp
from gencomp.simd.functions import exp2, stream_key, uniforms
from gencomp.simd.jit import serial
from gencomp.simd.lanes import eight_dots, load, store
from gencomp.simd.products import add_sparse_product, binary_product
from gencomp.simd.softmax import normalise


@numba.njit
def powers_of_two(x):
    out = np.empty_like(x)
    for at in range(0, len(x), 32):
        store(out, at, exp2(load(x, at, 32)))
    return out


@numba.njit
def draws(seed, n_streams, length):
    out = np.empty((n_streams, length), np.float32)
    for stream in range(n_streams):
        for at in range(0, length, 32):
            store(out, stream * length + at, uniforms(stream_key(seed, stream), at))
    return out


@numba.njit
def dots(matrix, vector):
    out = np.empty(8, np.float32)
    store(out, 0, eight_dots(matrix, 0, load(vector, 0, 32)))
    return out


def test_exp2_is_accurate_and_saturates():
    x = np.linspace(-200, 200, 32 * 4096, dtype=np.float32)
    np.testing.assert_allclose(powers_of_two(x), 2 ** x.clip(-125, 125).astype(float), rtol=3e-7)


def test_eight_dots():
    matrix = np.random.default_rng(0).normal(size=(9, 32)).astype(np.float32)
    np.testing.assert_allclose(dots(matrix, matrix[8]), matrix[:8] @ matrix[8], atol=1e-5)


def test_uniforms_are_uniform_into_the_tails():
    u = draws(1, 4096, 1024).ravel()
    assert u.min() > 0 and u.max() < 1
    edges = np.concatenate([[0, 1e-5, 1e-4, 1e-3], np.linspace(0.01, 0.99, 99), [1 - 1e-4, 1]])
    counts = np.histogram(u.astype(float), edges)[0]
    assert stats.chisquare(counts, np.diff(edges) * len(u)).pvalue > SIGNIFICANCE


def test_uniforms_are_independent_within_and_across_streams():
    cells = (draws(2, 2048, 1024) * 16).astype(int)
    pairs = [(cells[::2], cells[1::2])]
    pairs += [(cells[:, :lag], cells[:, lag : 2 * lag]) for lag in (1, 32, 256, 512)]
    pairs += [(cells[:, ::2], cells[:, 1::2])]
    for first, second in pairs:
        counts = np.bincount((16 * first + second).ravel(), minlength=256)
        assert stats.chisquare(counts).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("shape", [(256, 64, 64), (301, 65, 130), (300, 1100, 200), (5, 9, 3)])
def test_binary_and_sparse_products_equal_dense_ones(shape, generator):
    n_rows, inner, width = shape
    bits = torch.rand(n_rows, inner, generator=generator) < 0.4
    bits[0], bits[1] = False, True
    matrix = torch.randn(inner, width, generator=generator)
    expected = bits.double() @ matrix.double()
    torch.testing.assert_close(binary_product(bits, matrix).double(), expected, atol=1e-4, rtol=0)
    shares, sums = torch.rand(n_rows, width, generator=generator), torch.ones(width, inner).double()
    add_sparse_product(sums, shares, 0.98, bits)
    torch.testing.assert_close(sums, 1 + (shares * (shares >= 0.98)).T.double() @ bits.double())


@pytest.mark.parametrize("width", [1, 31, 32, 800])
def test_softmax_and_log_sums_equal_float64(width, generator):
    scores = 30 * torch.randn(9, width, generator=generator) - 500
    bias = torch.randn(width, generator=generator)
    exact = (scores + bias).double()
    shares, log_sums = normalise(scores, bias)
    torch.testing.assert_close(shares.double(), exact.softmax(dim=1), atol=1e-6, rtol=0)
    torch.testing.assert_close(log_sums, exact.logsumexp(dim=1), atol=1e-6, rtol=0)


def test_a_changed_helper_is_not_hidden_by_the_cache(tmp_path):
    package = tmp_path / "gencomp"
    shutil.copytree(Path(gencomp.__file__).parent, package, ignore=shutil.ignore_patterns("*.nb?"))
    (package / "toy").mkdir()
    head = "from gencomp.simd.jit import helper, serial\n"
    (package / "toy" / "kernel.py").write_text(
        f"{head}from gencomp.toy.parts import part\n@serial\ndef whole(): return part()"
    )
    for value in (1, 22):
        (package / "toy" / "parts.py").write_text(f"{head}@helper\ndef part(): return {value}")
        line = f"from gencomp.toy.kernel import whole; assert whole() == {value}"
        subprocess.run([sys.executable, "-c", line], cwd=tmp_path, check=True)


@pytest.mark.parametrize("when", ["at import", "at compilation"])
def test_a_kernel_runs_where_its_cache_cannot_be_written(when, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EROFS, "Read-only file system")

    def double(x):
        return 2 * x

    double.__module__ = "gencomp.simd.double"
    compiled = serial(double) if when == "at compilation" else None
    monkeypatch.setattr("numba.core.caching._CacheLocator.ensure_cache_path", refuse)
    assert (compiled or serial(double))(21) == 42
