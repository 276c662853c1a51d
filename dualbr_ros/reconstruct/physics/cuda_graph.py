"""Replaying the solver's phases as CUDA graphs, since each is hundreds of tiny kernels."""

import gc
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from dualbr_ros.reconstruct import stopwatch
from dualbr_ros.reconstruct.findings import Cause, Finding

Result = TypeVar("Result")

RECURS = 4  # calls of one kind, the last of which is captured; that costs about as much as the rest
MOST_GRAPHS = 32  # a steady rig needs a few for each phase
MOST_KINDS = 256  # that are counted; under auto-exposure every pair may be of a new one

_capturing = threading.Lock()  # torch allows a process one capture at a time


class CudaGraphs:
    """Calls pure functions of tensors, which may lie in tuples and frozen dataclasses.

    Calls are of one kind if only their tensors' values differ. On a GPU, a kind that recurs is
    captured and then replayed. A function must never read a value, which would wait for the GPU.
    """

    def __init__(self, device: torch.device) -> None:
        self.findings: tuple[Finding, ...] = ()
        self._device = device
        self._graphs: dict[Hashable, _Graph] = {}
        self._calls: Counter[Hashable] = Counter()

    @torch.inference_mode()
    def __call__(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The function's result, which later calls leave alone."""
        if self._device.type != "cuda" or self.findings or stopwatch.running():
            return function(*arguments)
        kind = function, _mapped(arguments, lambda tensor: (tensor.shape, tensor.dtype))
        with torch.cuda.device(self._device):
            if kind not in self._graphs and self._recurs(kind):
                self._capture(kind, function, arguments)
            graph = self._graphs.get(kind)
            return graph.replay(arguments) if graph else function(*arguments)

    def _recurs(self, kind: Hashable) -> bool:
        if len(self._calls) >= MOST_KINDS:
            self._calls.clear()
        self._calls[kind] += 1
        return self._calls[kind] >= RECURS

    def _capture(self, kind: Hashable, function: Callable[..., Any], arguments: Any) -> None:
        with _capturing:
            if len(self._graphs) >= MOST_GRAPHS:
                # All or none: they share cuBLAS's workspace, which torch frees with any of them.
                torch.cuda.current_stream().synchronize()
                self._graphs.clear()
                self._calls.clear()
                torch.cuda.empty_cache()
            try:
                self._graphs[kind] = _Graph(function, arguments, self._stream)
            except Exception as error:  # torch's, or those of the fused kernels' libraries
                why = f"{error.__context__ or error}".partition("\n")[0]
                text = f"the GPU is slower without CUDA graphs ({why}): see docs/gpu.md"
                self.findings = (Finding(Cause.GPU, text),)

    @cached_property
    def _stream(self) -> torch.cuda.Stream:
        """Our own, as torch's stream for captures lies on whichever GPU captured first."""
        return torch.cuda.Stream(self._device)


class _Graph:
    """One captured call. It is in no reference cycle, so it is freed when it is dropped."""

    def __init__(
        self, function: Callable[..., Any], arguments: Any, stream: torch.cuda.Stream
    ) -> None:
        arguments = _mapped(arguments, Tensor.clone)
        self._inputs, self._graph = _tensors(arguments), torch.cuda.CUDAGraph()
        # `torch.cuda.graph` would leave its stream current if the capture failed.
        with _aside(stream):
            function(*arguments)  # makes the constants and workspaces, which a capture cannot
            with _collector_paused(), _Reads() as reads:
                self._graph.capture_begin(capture_error_mode="thread_local")
                try:
                    self._result = function(*arguments)
                finally:
                    self._graph.capture_end()
        self._constants = reads.alive()  # which a cache may drop while the graph still reads them

    def replay(self, arguments: Any) -> Any:
        for slot, tensor in zip(self._inputs, _tensors(arguments), strict=True):
            slot.copy_(tensor)
        self._graph.replay()
        return _mapped(self._result, Tensor.clone)


class _Reads(TorchFunctionMode):
    """Notes each tensor that torch is given, without keeping it alive."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self._seen.update((id(each), each) for each in _tensors((args, [*kwargs.values()])))
        return func(*args, **kwargs)

    def alive(self) -> list[Tensor]:
        return list(self._seen.values())


@contextmanager
def _aside(stream: torch.cuda.Stream) -> Iterator[None]:
    """Work on another stream, in order with the current one."""
    current = torch.cuda.current_stream()
    stream.wait_stream(current)
    try:
        with torch.cuda.stream(stream):
            yield
    finally:
        current.wait_stream(stream)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Freeing any graph spoils a capture, and the garbage collector may find one at any time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _mapped(value: Any, change: Callable[[Tensor], Any]) -> Any:
    """A value with each of its tensors changed. A part that holds none is the same object."""
    if isinstance(value, Tensor):
        return change(value)
    if type(value) in (tuple, list):
        parts = [_mapped(part, change) for part in value]
        same = all(new is old for new, old in zip(parts, value, strict=True))
        return value if same else type(value)(parts)
    if is_dataclass(value) and not isinstance(value, type):
        olds = {field.name: getattr(value, field.name) for field in fields(value)}
        news = {name: new for name, old in olds.items() if (new := _mapped(old, change)) is not old}
        return replace(value, **news) if news else value
    return value


def _tensors(value: Any) -> list[Tensor]:
    found: list[Tensor] = []

    def note(tensor: Tensor) -> Tensor:
        found.append(tensor)
        return tensor

    _mapped(value, note)
    return found
