"""Replaying the solver as one CUDA graph, since its thousands of kernels are each tiny."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")


class CudaGraph(Generic[Result]):
    """A function of tensors whose shapes never change. Each call overwrites the last result.

    On other devices, and where the driver cannot capture it, the function runs as it is.
    """

    def __init__(self, function: Callable[..., Result], *examples: Tensor) -> None:
        self._function = function
        self._graph: torch.cuda.CUDAGraph | None = None
        if examples[0].is_cuda:
            try:
                with torch.cuda.device(examples[0].device):
                    self._capture(examples)
            except RuntimeError as error:
                logging.getLogger(__name__).warning("running without a CUDA graph: %s", error)

    def __call__(self, *inputs: Tensor) -> Result:
        if self._graph is None:
            return self._function(*inputs)
        for slot, tensor in zip(self._slots, inputs, strict=True):
            slot.copy_(tensor)
        self._graph.replay()
        return self._result

    def _capture(self, examples: tuple[Tensor, ...]) -> None:
        self._slots = [example.clone() for example in examples]
        # A first run fills the caches of constants, which a capture could not upload.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self._function(*self._slots)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            self._result = self._function(*self._slots)
        self._graph = graph
