"""Numba's compiler, with a cache that is found again wherever the same source is installed.

Numba's own cache goes by the source's path, so `colcon build` loses it, and it does not notice a
change to an imported constant. Ours goes by content, and lives in the user's cache folder.
"""

import hashlib
import os
import re
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import cache, wraps
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import UserWideCacheLocator

from dualbr_ros.errors import warn

_config: Any = numba.config

# Share torch's OpenMP threads: a second pool would compete with them while they spin.
_config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]
_WORKQUEUE = threading.Lock()


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator like `numba.njit` with these options, which caches and releases the GIL.

    Any thread may call the result. With `parallel=True` it is for Python alone to call.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        usual = _config.CACHE_LOCATOR_CLASSES
        _config.CACHE_LOCATOR_CLASSES = f"{__name__}.{ContentLocator.__name__}"
        try:
            kernel = numba.njit(cache=cache_folder() is not None, nogil=True, **options)(function)
        finally:
            _config.CACHE_LOCATOR_CLASSES = usual
        if not options.get("parallel"):
            return kernel

        @wraps(kernel, updated=())
        def in_turn(*arguments: Any, **named: Any) -> Any:
            with _turn():
                return kernel(*arguments, **named)

        return in_turn

    return decorate


@cache
def _turn() -> AbstractContextManager[Any]:
    """Without OpenMP and TBB, Numba has a pool that aborts if two threads use it at once."""
    numba.get_num_threads()  # chooses the layer
    return _WORKQUEUE if numba.threading_layer() == "workqueue" else nullcontext()


@cache
def cache_folder() -> Path | None:
    """Where compiled kernels are kept, or None if that place cannot be written."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(_config.CACHE_DIR or user_cache, "dualbr_ros")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        warn(
            f"kernels are compiled at every start, as {folder} cannot be written "
            f"({error.strerror}): set NUMBA_CACHE_DIR to a folder that can"
        )
        return None
    return folder


class ContentLocator(UserWideCacheLocator):
    """Where Numba keeps one function's compiled code."""

    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)
        self._module, self._stamp = function.__module__, _digest(file)

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_cache_path(self) -> str:
        return f"{cache_folder()}/{self._module}-{self._stamp}"

    def ensure_cache_path(self) -> None:
        os.makedirs(self.get_cache_path(), exist_ok=True)  # Numba's refuses one that root filled


@cache
def _digest(file: str) -> str:
    """Hash a source file and all those of ours that it takes names from, however indirectly."""
    files = [file]
    for each in files:
        source = Path(each).read_text("utf-8")
        names = re.findall(rf"^from ({__package__}[\w.]*) import", source, re.MULTILINE)
        found = (str(sys.modules[name].__file__) for name in names if name in sys.modules)
        files += [name for name in found if name not in files]
    return hashlib.sha256(b"".join(Path(each).read_bytes() for each in files)).hexdigest()[:16]
