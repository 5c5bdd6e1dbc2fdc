"""Between arrays and batches."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gencomp.common.chunks import CELLS_AT_ONCE
from gencomp.common.memory import require_memory
from gencomp.common.settings import InputError
from gencomp.rows.batch import Batch
from gencomp.rows.schema import MOST_CATEGORIES, Schema

_KEEPING = {
    "clone", "contiguous", "cpu", "cuda", "detach", "double", "float", "long", "to", "masked_fill",
    "where", "split", "chunk", "cat", "__getitem__",
}  # fmt: skip


class Coded(Tensor):
    """A table's rows as a tensor of codes, which remembers the schema that gives them meaning.

    A bare 1 could be the code of the value 2, or the value 1. So the rows of a DataModule, and a
    model's samples, stay `Coded` for as long as they are only selected, cast or hidden.
    """

    schema: Schema

    @staticmethod
    def of(codes: Tensor, schema: Schema) -> Tensor:
        if schema.is_plain:
            return codes
        coded = codes.as_subclass(Coded)
        coded.schema = schema
        return coded

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        with torch._C.DisableTorchFunctionSubclass():
            result = function(*args, **kwargs or {})
        name, source = getattr(function, "__name__", ""), args[0] if args else None
        source = source[0] if name == "cat" else source  # type: ignore[index]
        if name not in _KEEPING or not isinstance(source, Coded):
            return result
        if name == "__getitem__" and isinstance(args[1], tuple) and not _all_columns(args[1]):
            return result

        def kept(part: Tensor) -> Tensor:
            is_rows = part.ndim == 2 and part.shape[1] == len(source.schema)
            return Coded.of(part, source.schema) if is_rows else part

        return tuple(map(kept, result)) if isinstance(result, tuple) else kept(result)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Saved, it is a plain tensor, which `torch.load` opens with no class of ours."""
        return self.as_subclass(Tensor).__reduce_ex__(protocol)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.clone()

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(self.as_subclass(Tensor))


def _all_columns(index: tuple[Any, ...]) -> bool:
    return all(isinstance(part, slice) and part == slice(None) for part in index[1:])


def as_array(values: Any) -> np.ndarray:
    """Dense, with NaN under any mask. It holds numbers unless some entry is text."""
    if isinstance(values, torch.masked.MaskedTensor):
        values = values.get_data().double().masked_fill(~values.get_mask(), torch.nan)
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        if values.layout != torch.strided:
            require_memory(values.numel() * values.element_size(), "These sparse rows")
            values = values.to_dense()
        return np.asarray(values.float() if values.dtype == torch.bfloat16 else values)
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(values):
        values = values.tocsr()
        values = values.astype(np.uint8) if np.isin(values.data, (0, 1)).all() else values
        require_memory(np.prod(values.shape) * values.dtype.itemsize, "These sparse rows")
        return np.asarray(values.toarray())
    try:
        array = np.ma.asarray(values) if not isinstance(values, np.ndarray) else values
        if np.ma.is_masked(array):
            array = np.ma.filled(array.astype(_holding_nan(array.dtype)), np.nan)
        array = np.asarray(array)
        if array.dtype == object and not any(isinstance(cell, str) for cell in array.flat):
            import pandas as pd  # for all that stands for a gap

            array = np.where(pd.isna(array), np.nan, array).astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Expected an array of numbers: {error}") from None
    if array.dtype.kind not in "biufOU":
        raise InputError(f"Expected an array of numbers, not of {array.dtype}.")
    return array


def _holding_nan(dtype: np.dtype) -> Any:
    return np.promote_types(dtype, np.float32) if dtype.kind in "biuf" else object


def as_tensor(values: Any) -> Tensor:
    """Weights or biases, in float32."""
    try:
        return torch.from_numpy(np.array(as_array(values), np.float32))
    except ValueError as error:
        raise InputError(f"Expected an array of numbers: {error}") from None


def as_rows(array: np.ndarray) -> np.ndarray:
    if array.ndim < 2:
        raise InputError(f"Expected (rows, variables), got shape {array.shape}; try x[None].")
    return array.reshape(len(array), int(np.prod(array.shape[1:])))


def sizes_in(space: str, *arrays: np.ndarray) -> list[int]:
    """Of arrays' variables. In a mixed space, all but those of 0 and 1 are real."""
    width = arrays[0].shape[1]
    if space in ("binary", "real"):
        return [2 * (space == "binary")] * width
    if any(array.shape[1] != width for array in arrays):
        raise InputError(f"The validation rows have {arrays[1].shape[1]} variables, not {width}.")
    if space == "categorical":
        largest = np.fmax.reduce([np.fmax.reduce(rows, initial=1) for rows in arrays])
        return list((largest.clip(1, MOST_CATEGORIES - 1).astype(int) + 1).tolist())
    others = [((rows != 0) & (rows != 1) & (rows == rows)).any(axis=0) for rows in arrays]
    return list((2 * ~np.any(others, axis=0)).tolist())


def read_codes(rows: np.ndarray, schema: Schema) -> Batch:
    """Rows whose discrete values are codes already, and whose gaps are NaN."""
    if rows.shape[1] != len(schema):
        raise InputError(f"The rows have {rows.shape[1]} variables; the model has {len(schema)}.")
    if schema.is_binary and rows.dtype in (bool, np.uint8) and rows.max(initial=0) <= 1:
        return Batch(torch.from_numpy(np.require(rows, np.uint8, ["C", "W"])))
    dtype = schema.dtype if schema.is_discrete else _holding_nan(rows.dtype)
    values, observed, sizes = np.empty(rows.shape, dtype), None, np.array(schema.sizes)
    step = max(1, CELLS_AT_ONCE // max(1, len(schema)))
    for first in range(0, len(rows), step):
        chunk, codes = rows[first : first + step], values[first : first + step]
        if schema.is_binary:
            codes[:] = ones = chunk == 1
            valid = ones | (chunk == 0)
        else:
            is_code = (chunk >= 0) & (chunk < sizes) & (chunk == np.floor(chunk))
            valid = is_code | ((sizes == 0) & np.isfinite(chunk))
            codes[:] = np.where(valid, chunk, 0)
        if valid.all():
            continue
        if (wrong := ~valid & (chunk == chunk)).any():
            row, place = np.argwhere(wrong)[0]
            allowed = {0: "finite", 2: "0, 1"}.get(sizes[place], f"0 to {sizes[place] - 1}")
            hint = ' Threshold the data first, or fit with space="auto".' * schema.is_binary
            raise InputError(
                f"Variable {place} holds {chunk[row, place]:.10g}; values must be {allowed} or "
                f"NaN.{hint}"
            )
        observed = np.ones(rows.shape, bool) if observed is None else observed
        observed[first : first + step] = valid
    return Batch(torch.from_numpy(values), None if observed is None else torch.from_numpy(observed))
