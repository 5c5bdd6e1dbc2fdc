"""Forked workers and Python threads. Numba chooses its threading layer once in a process."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import numba, torch
from gencomp.simd.softmax import normalise

def work(_=None):
    scores = torch.linspace(0, 9, 400_000).view(2000, 200).sin()  # large enough for torch's threads
    found = normalise(scores.clone(), torch.zeros(200))[1]
    return torch.allclose(found, scores.double().logsumexp(dim=1))

assert work() and torch.get_num_threads() == numba.get_num_threads() == 2
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work).get(30)
assert all(torch.utils.data.DataLoader(range(2), collate_fn=work, num_workers=1, timeout=30))
with ThreadPoolExecutor(2) as threads:
    assert all(threads.map(work, range(100)))
assert torch.get_num_threads() == 2
"""


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_kernels_run_in_forked_workers_and_in_two_threads(layer):
    threads = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "2"}
    program = f"import torch; torch.set_num_threads(2){PROGRAM}"
    subprocess.run([sys.executable, "-c", program], env=os.environ | threads, check=True)
