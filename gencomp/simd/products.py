"""Matrix products with one side binary or sparse, which beat BLAS on the CPU."""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor
from torch.nn.functional import pad

from gencomp.simd.jit import aligned, helper, kernel, part, serial, use_torch_threads
from gencomp.simd.lanes import bits_below, full, load, store

BLOCK = 64  # columns summed in registers
GROUP = 4  # rows of the matrix whose sums are tabulated
SUMS = 2**GROUP
GROUPS_AT_ONCE = 50  # their table stays in L2
FEWEST_ROWS = 256  # that repay the tables


def binary_product(bits: Tensor, matrix: Tensor) -> Tensor:
    """bits @ matrix in float32, where `bits` is boolean."""
    if matrix.is_cuda or len(bits) < FEWEST_ROWS or min(matrix.shape) < BLOCK:
        return bits.view(torch.uint8).to(matrix) @ matrix
    product = torch.empty(len(bits), matrix.shape[1])
    threads = use_torch_threads()
    padded = pad(bits, (0, spare)) if (spare := -bits.shape[1] % GROUP) else bits
    words = padded.contiguous().numpy().view(np.uint32)  # a group of bytes each
    _product(words, matrix.contiguous().numpy(), product.numpy(), threads)
    return product


@serial
def _list_entries(words: Any) -> Any:
    """Where in its table each sum is that a row needs, and where each row's list begins."""
    entries, starts = np.empty(words.size + 1, np.uint16), [np.uint64(0)]
    count = np.uint64(0)
    for first_group in range(0, words.shape[1], GROUPS_AT_ONCE):
        for row in range(len(words)):
            own = words[row, first_group : first_group + GROUPS_AT_ONCE]
            for group in range(len(own)):
                # The multiplication gathers the low bits of four bytes.
                pattern = (np.int64(own[group]) * 0x01020408 >> 24) & SUMS - 1
                entries[count] = (group * SUMS + pattern) * BLOCK
                count += np.uint64(pattern > 0)
            starts.append(count)
    return entries, np.array(starts)


@helper
def tabulate(matrix: Any, at: int, stride: int, n_rows: int, table: Any) -> None:
    """Every sum of each four rows of a block of columns. The empty sums must be zero already."""
    for row in range(n_rows):
        lanes, bit = load(matrix, at + row * stride, BLOCK), 1 << row % GROUP
        first = row // GROUP * SUMS * BLOCK
        for lower in range(first, first + bit * BLOCK, BLOCK):
            store(table, lower + bit * BLOCK, lanes + load(table, lower, BLOCK))


@serial
def _product_of_rows(words: Any, matrix: Any, product: Any) -> None:
    (n, width), step = product.shape, GROUPS_AT_ONCE * GROUP
    table = aligned(np.zeros((SUMS * GROUPS_AT_ONCE + 1) * BLOCK, np.float32))
    partial_sums = aligned(np.empty((n + 1) * BLOCK, np.float32))
    entries, starts = _list_entries(words)
    for block in range(0, width, BLOCK):
        column = min(block, width - BLOCK)  # the last block may overlap the one before
        for first in range(0, len(matrix), step):
            tabulate(matrix, first * width + column, width, min(step, len(matrix) - first), table)
            own_starts = starts[first // step * n :]
            for row in range(n):
                total = load(partial_sums, row * BLOCK, BLOCK) if first else full(0, BLOCK)
                for entry in range(own_starts[row], own_starts[row + 1]):
                    total += load(table, entries[entry], BLOCK)
                if first + step < len(matrix):
                    store(partial_sums, row * BLOCK, total)
                else:
                    store(product, row * width + column, total)


@kernel
def _product(words: Any, matrix: Any, product: Any, threads: int) -> None:
    for thread in prange(threads):
        first, last = part(thread, threads, len(words))
        _product_of_rows(words[first:last], matrix, product[first:last])


@serial
def _add_to_sums(first: int, last: int, shares: Any, least: float, rows: Any, sums: Any) -> None:
    for row in range(len(rows)):
        for block in range(first, last, 32):
            at = row * len(sums) + block
            if block + 32 <= last and bits_below(load(shares, at, 32), least) == 2**32 - 1:
                continue
            for index in range(block, min(last, block + 32)):
                if shares[row, index] >= least:
                    share, source, target = shares[row, index], rows[row], sums[index]
                    for column in range(len(source)):
                        target[column] += share * np.float32(source[column])


@kernel
def _add_weighted_rows(shares: Any, least: float, rows: Any, sums: Any, threads: int) -> None:
    for thread in prange(threads):
        first, last = part(thread, threads, len(sums))
        _add_to_sums(first, last, shares, least, rows, sums)


def add_sparse_product(sums: Tensor, shares: Tensor, least: float, bits: Tensor) -> None:
    """sums += shares.T @ bits, leaving out the shares under `least`."""
    rows = bits.contiguous().view(torch.uint8).numpy()
    _add_weighted_rows(shares.numpy(), least, rows, sums.numpy(), use_torch_threads())
