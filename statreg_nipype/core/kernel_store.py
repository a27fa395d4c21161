"""Where compiled kernels are kept, in place of numba's own files.

numba keeps a function's versions in numbered files under one index. Processes that compile at once can make that index
point at another version's code, and a damaged file fails every later run. Here each version is one file, named after
what it was compiled from and holding its own checksum, and anything amiss only means compiling again.
"""

import hashlib
import pickle
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core.serialize import dumps

_DIGEST_BYTES = 32


class KernelStore:
    def __init__(self, folder: Path, name: str, stamp: str) -> None:
        self._folder, self._name, self._stamp = folder, name, stamp

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}-{hashlib.sha256(f'{self._stamp}{key}'.encode()).hexdigest()[:24]}"

    def load(self, key: Any) -> Any:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                return pickle.loads(content[_DIGEST_BYTES:])
        return None

    def save(self, key: Any, compiled: Any) -> None:
        content, scratch = dumps(compiled), self._folder / f".{uuid.uuid4().hex}"
        with suppress(OSError):  # a full disk costs the next run some seconds, and this one nothing
            try:
                scratch.write_bytes(hashlib.sha256(content).digest() + content)
                scratch.replace(self._path(key))
            finally:
                scratch.unlink(missing_ok=True)

    def flush(self) -> None:
        for path in self._folder.glob(f"{self._name}-*"):
            path.unlink(missing_ok=True)
