"""Where the package's own files are, and how files are written and hashed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]

_PACKAGE = Path(__file__).resolve().parent
ROOT = _PACKAGE / '.mim' if (_PACKAGE / '.mim').is_dir() else _PACKAGE.parent
"""The folder with ``configs/``, ``tools/`` and ``model-index.yml``: installed, or in a checkout."""


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A temporary file that becomes ``path`` once it is whole and on disk."""
    path = Path(path)
    partial = path.with_name(f'.{path.name}.{os.getpid()}.partial')
    try:
        yield partial
        with partial.open('rb+') as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(path: StrPath, algorithm: str = 'sha256') -> str:
    state = hashlib.new(algorithm)
    with open(path, 'rb') as file:
        while block := file.read(1 << 20):
            state.update(block)
    return state.hexdigest()
