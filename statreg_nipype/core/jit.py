"""How kernels are compiled and cached."""

import logging
import os
import tempfile
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event

log = logging.getLogger(__name__)

# Reordering sums lets loops vectorise; NaN and infinity keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"contract", "reassoc", "arcp", "nsz"}, "error_model": "numpy"}


@cache
def _cache_folder() -> str | None:
    """A writable folder for compiled kernels, or None where there is none.

    numba misses a change to a helper in another file. Shared helpers therefore all live in voxel.py, and the folder is
    named after that file's content.
    """
    here = Path(__file__)
    stamp = zlib.crc32(here.read_bytes() + here.with_name("voxel.py").read_bytes())
    try:
        root = numba.config.CACHE_DIR or os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(root, "statreg_nipype", f"{stamp:08x}")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return str(folder)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use, without the GIL, and keep the result on disk."""
    folder, users_folder = _cache_folder(), numba.config.CACHE_DIR
    numba.config.CACHE_DIR = folder or users_folder
    try:
        return numba.njit(function, cache=folder is not None, **_OPTIONS)
    finally:
        numba.config.CACHE_DIR = users_folder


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
