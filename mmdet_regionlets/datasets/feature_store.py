"""A folder of feature maps, bounded in size, that several processes read and fill at once.

Each view has one safetensors file, named by a hash of all that its maps depend on. Any file may be deleted at any time.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from ..errors import UserError
from ..paths import replacing

_GROUP = '[0-9a-f]' * 2
_NAME = '[0-9a-f]' * 64 + '.maps'
_SHARE_OF_FREE_SPACE = 0.8  # Checkpoints need room too.
_ABANDONED_AFTER_SECONDS = 3600


class Features(NamedTuple):
    maps: tuple[Tensor, ...]
    """Each ``(H, W, C)``, in half precision."""
    input_shape: tuple[int, ...]
    """The height and width of the padded image that gave them."""

    @property
    def size(self) -> int:
        """Bytes in a file, with an allowance for its header."""
        return sum(each.nbytes + 128 for each in self.maps) + 128


def claim(locks: Mapping[Any, Path], is_done: Callable[[Any], bool]) -> Iterator[Any]:
    """Each job that is not done, under its lock. Those that another process holds are waited for last."""
    held_elsewhere: list[Any] = []
    for jobs, timeout in ((list(locks), 0), (held_elsewhere, -1)):
        for job in jobs:
            try:
                (lock := FileLock(locks[job])).acquire(timeout)
            except Timeout:
                held_elsewhere.append(job)
                continue
            try:
                if not is_done(job):
                    yield job
            finally:
                lock.release()


class FeatureStore:
    """The maps under ``folder``, which together take at most ``max_bytes``."""

    def __init__(self, folder: Path, max_bytes: float) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f'cannot make {folder} ({error.strerror}); set feature_cache.folder') from error
        self.folder, self._room = folder, 0.0
        held = sum(status.st_size for status in self._listing().values())
        self.max_bytes = min(max_bytes, held + _SHARE_OF_FREE_SPACE * shutil.disk_usage(folder).free)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / f'{key}.maps'

    def _listing(self, pattern: str = _NAME) -> dict[Path, os.stat_result]:
        found = {}
        for path in self.folder.glob(f'{_GROUP}/{pattern}'):
            with suppress(FileNotFoundError):
                found[path] = path.stat()
        return found

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def read(self, key: str) -> Features | None:
        """None if the file is missing or damaged."""
        try:
            tensors = load_file(self._path(key))
        except (OSError, SafetensorError):
            return None
        shape = tuple(tensors.pop('input_shape').tolist())
        return Features(tuple(tensors[str(level)] for level in range(len(tensors))), shape)

    def write(self, key: str, features: Features) -> None:
        """Keep ``features``, if `make_room` left room for them."""
        if features.size > self._room:
            return
        self._room -= features.size
        tensors = {str(level): each for level, each in enumerate(features.maps)}
        (path := self._path(key)).parent.mkdir(exist_ok=True)
        with replacing(path) as partial:
            partial.write_bytes(save(tensors | dict(input_shape=torch.tensor(features.input_shape))))

    def make_room(self, sizes: Mapping[str, float]) -> None:
        """Make room for these keys, of about these sizes, by deleting the others that were used longest ago."""
        for path, status in self._listing(f'.{_NAME}.*.partial').items():
            if time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink(missing_ok=True)
        files, wanted = self._listing(), {self._path(key): size for key, size in sizes.items()}
        for path in files.keys() & wanted.keys():
            with suppress(OSError):
                os.utime(path)
        needed = sum(size for path, size in wanted.items() if path not in files)
        self._room = self.max_bytes - sum(status.st_size for status in files.values())
        for path in sorted(files.keys() - wanted.keys(), key=lambda path: files[path].st_mtime):
            if self._room >= needed:
                break
            path.unlink(missing_ok=True)
            self._room += files[path].st_size

    def share_out(self, keys: list[str], leaders: Mapping[str, str] | None = None) -> Iterator[str]:
        """Each key, at a time when no other process is given it. Some may have been written meanwhile.

        Keys that have the same key as their leader go to one process, in their order.
        """
        groups: dict[str, list[str]] = {}
        for key in keys:
            groups.setdefault((leaders or {}).get(key, key)[:2], []).append(key)
        for group in claim({group: self.folder / 'locks' / group for group in groups}, lambda group: False):
            yield from groups[group]
