"""How kernels are compiled and cached."""

import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from .kernel_store import KernelStore

log = logging.getLogger(__name__)

# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}


@cache
def _cache_folder() -> Path | None:
    """A writable folder for compiled kernels, or None where there is none."""
    try:
        root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root, "statreg_nipype", "kernels").absolute()
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


@cache
def _stamp(source: str) -> str:
    """All that a file's kernels are compiled from. Helpers that several files share therefore all live in voxel.py."""
    files = Path(source), Path(__file__), Path(__file__).with_name("voxel.py")
    content = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return f"{content} {numba.__version__} {np.__version__} {sys.version}"


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, without the GIL, and keep the result on disk."""
    if not (folder := _cache_folder()) or numba.config.DISABLE_JIT:
        return numba.njit(function, **_OPTIONS)
    users_folder, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder)
    try:
        compiled = numba.njit(function, cache=True, **_OPTIONS)
    finally:
        numba.config.CACHE_DIR = users_folder
    compiled._cache._cache_file = KernelStore(folder, function.__name__, _stamp(function.__code__.co_filename))
    return compiled


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A piece of a kernel, compiled into its callers."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


class _CompilationNotice(event.Listener):
    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith("statreg_nipype."):
            self.given = True
            kept = (
                "Later runs reuse them."
                if _cache_folder()
                else "Set NUMBA_CACHE_DIR to a writable folder to keep them."
            )
            log.info("Compiling kernels, which takes a few seconds. %s", kept)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
