"""One walk over a folder, and the search for the image that an annotation means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from urllib.parse import unquote

from .records import BadFile, Problems

IMAGE_SUFFIXES = frozenset(
    ('.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.webp', '.bmp', '.tif', '.tiff', '.gif', '.ppm', '.pgm', '.avif')
)
UNSUPPORTED_SUFFIXES = frozenset(('.heic', '.heif'))
MAX_TEXT_BYTES = 64 << 20
MAX_JSON_BYTES = 2 << 30

# Folders that say what a file is, not which: labels/train/a.txt belongs to images/train/a.jpg.
_ROLES = frozenset(
    (
        'annotations',
        'annotation',
        'anns',
        'xml',
        'xmls',
        'labels',
        'label',
        'jpegimages',
        'images',
        'image',
        'imgs',
        'img',
    )
)


def fold(text: str) -> str:
    return unicodedata.normalize('NFC', text).casefold()


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def walk(root: str) -> Iterator[str]:
    """The files under ``root``, in order, through links, without hidden ones and without run folders."""

    def visit(folder: str, above: frozenset[str]) -> Iterator[str]:
        if (real := os.path.realpath(folder)) in above:
            return
        for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
            if entry.name.startswith('.') or entry.name in ('__MACOSX', 'work_dirs'):
                continue
            if entry.is_dir():
                yield from visit(entry.path, above | {real})
            else:
                yield entry.path

    return visit(root, frozenset())


def read_bytes(path: str, limit: int = MAX_TEXT_BYTES) -> bytes:
    if (size := os.path.getsize(path)) > limit:
        raise BadFile(f'it has {size >> 20} MiB, and the limit is {limit >> 20} MiB; split it')
    with open(path, 'rb') as file:
        return file.read()


def read_lines(path: str) -> list[str]:
    """All lines, stripped."""
    return [line.strip() for line in read_bytes(path).decode('utf-8-sig').splitlines()]


@contextmanager
def reporting(problems: Problems, path: str) -> Iterator[None]:
    """Turn a failure to read ``path`` into a problem, and go on."""
    try:
        yield
    except BadFile as error:
        problems.error('bad-file', path, str(error))
    except UnicodeDecodeError:
        problems.error('bad-file', path, 'its encoding is not UTF-8; save it as UTF-8')
    except OSError as error:
        problems.error('bad-file', path, f'cannot read it ({error.strerror})')


@lru_cache(maxsize=4096)
def _words(folder: str) -> tuple[str, ...]:
    return tuple(word for word in re.split(r'[\\/]', fold(folder)) if word not in _ROLES and word not in ('', '.'))


class Files:
    """The files of a data set. Names match whatever their letter case and Unicode form."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.by_suffix: dict[str, list[str]] = defaultdict(list)
        self.images: list[str] = []
        self._by_place: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        self._by_parent: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for path in walk(root):
            self.by_suffix[ending := suffix(path)].append(path)
            if ending in IMAGE_SUFFIXES or ending in UNSUPPORTED_SUFFIXES:
                self.images.append(path)
                words, name = _words(self.folder_of(path)), fold(stem(path))
                self._by_place[words, name].append(path)
                self._by_parent[words[-1:], name].append(path)
                self._by_stem[name].append(path)

    def folder_of(self, path: str) -> str:
        """The folder of ``path``, relative to the root."""
        return os.path.dirname(path)[len(self.root) + 1 :]

    def named(self, *names: str) -> list[str]:
        endings = dict.fromkeys(map(suffix, names))
        return [path for ending in endings for path in self.by_suffix[ending] if fold(os.path.basename(path)) in names]

    def image_beside(self, annotation: str, written: str = '') -> str | None:
        """The image with the annotation file's own stem. ``written`` settles ties of extension."""
        return self._find(self.folder_of(annotation), '', fold(stem(annotation)), suffix(written), ())

    def image_named(self, written: str, annotation: str, hints: Iterable[str] = ()) -> str | None:
        """The image that ``annotation`` calls ``written``: a stem, or a path from any machine."""
        for text in dict.fromkeys((written.strip(), unquote(written.strip()))):
            folder, _, name = text.replace('\\', '/').rpartition('/')
            ending = suffix(name) if suffix(name) in IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES else ''
            name = fold(name[: len(name) - len(ending)])
            if found := self._find(self.folder_of(annotation), folder, name, ending, hints):
                return found
        return None

    def _find(self, near: str, folder: str, name: str, ending: str, hints: Iterable[str]) -> str | None:
        near_words, words, hint_words = _words(near), _words(folder), tuple(map(fold, hints))
        candidates = (
            self._by_place.get((near_words + hint_words + words, name))
            or self._by_place.get((near_words + words, name))
            or (self._by_parent.get((words[-1:], name)) if words else None)
            or self._by_stem.get(name, [])
        )
        if len(candidates) < 2:
            return candidates[0] if candidates else None
        clues = {*near_words, *words, *hint_words}

        def likeness(path: str) -> tuple[int, bool, bool, bool]:
            own = self.folder_of(path)
            shared = len(clues.intersection(_words(own)))
            return (
                shared,
                suffix(path) == ending,
                own == os.path.join(near, folder).rstrip('/'),
                'jpegimages' in fold(own),
            )

        best, second = sorted(candidates, key=likeness, reverse=True)[:2]
        if likeness(best) == likeness(second):
            raise BadFile(f'its image could be {best} or {second}; rename or remove one')
        return best
