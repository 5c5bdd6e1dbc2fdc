"""CUDA graphs. At our sizes a GPU spends longer waiting for launches than working."""

import gc
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

GRAPHS_KEPT = 16


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor | None]
    outputs: Any


class Replay:
    """Calls a function of tensors; on a GPU, it replays a recording for shapes that recur.

    The function may not wait for the GPU, and may draw from `generator` alone. Its results last
    until the next call. An argument that it returns can be passed back in with no copy.
    """

    def __init__(
        self, function: Callable[..., Any], generator: torch.Generator | None = None
    ) -> None:
        self.function, self.generator = function, generator
        self.recordings: dict[Any, _Recording | None] = {}

    def __call__(self, first: Tensor, *more: Tensor | None) -> Any:
        tensors = (first, *more)
        if not first.is_cuda or torch.cuda.is_current_stream_capturing():
            return self.function(*tensors)
        shapes = [tensor is not None and (tensor.shape, tensor.dtype) for tensor in tensors]
        key = (first.device, *shapes)
        if key not in self.recordings:  # a first call compiles kernels and makes lasting state
            self.recordings = dict([*self.recordings.items(), (key, None)][-GRAPHS_KEPT:])
            return self.function(*tensors)
        recording = self.recordings[key] = self.recordings[key] or self._record(tensors)
        for own, given in zip(recording.inputs, tensors, strict=True):
            if own is not None and given is not None and given is not own:
                own.copy_(given)
        recording.graph.replay()
        return recording.outputs

    @torch.inference_mode(False)  # its tensors outlive a validation
    def _record(self, tensors: tuple[Tensor | None, ...]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        inputs = [None if tensor is None else torch.empty_like(tensor) for tensor in tensors]
        if self.generator is not None:
            graph.register_generator_state(self.generator)
        collecting = gc.isenabled()
        gc.disable()  # freeing an old graph would spoil the recording
        try:
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                outputs = self.function(*inputs)
        finally:
            if collecting:
                gc.enable()
        return _Recording(graph, inputs, outputs)
