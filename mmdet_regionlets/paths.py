"""Where the package's own files and its caches are, and how files are written and hashed."""

import atexit
import functools
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

_PACKAGE = Path(__file__).resolve().parent
ROOT = _PACKAGE / '.mim' if (_PACKAGE / '.mim').is_dir() else _PACKAGE.parent
"""The folder with ``configs/``, ``tools/`` and ``model-index.yml``: installed, or in a checkout."""


def can_write(folder: StrPath) -> bool:
    """Whether files can be made in ``folder``, once it has been made if it is missing. This writes nothing."""
    path = Path(os.path.abspath(folder))
    nearest = next((each for each in (path, *path.parents) if os.path.lexists(each)), path)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def cache_folder(name: str) -> Path:
    """A folder that exists and can be written, for files that can be made again.

    It is ``mmdet-regionlets/NAME`` in the user's cache. Where that is read-only, it lies in the temporary folder.
    """
    user_cache = os.path.expanduser(os.environ.get('XDG_CACHE_HOME') or '~/.cache')
    folder = Path(user_cache, 'mmdet-regionlets', name)
    if user_cache.startswith('~') or not can_write(folder):  # The tilde stays where the user has no home.
        folder = _private_folder(tempfile.gettempdir()) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _private_folder(shared: str) -> Path:
    """A folder in ``shared`` that no other user can have filled or can enter. Caches hold code that gets run."""
    if hasattr(os, 'geteuid'):
        folder = Path(shared, f'mmdet-regionlets-{os.geteuid()}')
        with suppress(FileExistsError):
            folder.mkdir(0o700)
        found = folder.lstat()
        if stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid() and not found.st_mode & 0o077:
            return folder
    return _folder_of_this_process(shared)


@functools.cache
def _folder_of_this_process(shared: str) -> Path:
    folder = tempfile.mkdtemp(prefix='mmdet-regionlets-', dir=shared)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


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
