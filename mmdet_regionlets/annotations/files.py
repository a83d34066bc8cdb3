"""One walk over a folder, and the reading of its text files."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from .records import BadFile

IMAGE_SUFFIXES = frozenset(
    ('.jpg', '.jpeg', '.jpe', '.jfif', '.png', '.webp', '.bmp', '.tif', '.tiff', '.gif', '.ppm', '.pgm', '.avif')
)
UNSUPPORTED_SUFFIXES = frozenset(('.heic', '.heif'))
MAX_TEXT_BYTES = 64 << 20
MAX_JSON_BYTES = 2 << 30

DRAWN_ENDING = '.det.jpg'
"""The end of the name of a picture that ``predict`` drew."""
_RUN_OF_ULTRALYTICS = re.compile(r'/runs/(detect|segment|pose|obb|(train|val)(?=/exp\d*/))/')


def fold(text: str) -> str:
    """Names match whatever their letter case and Unicode form."""
    if text.isascii():
        return text.lower()
    with suppress(UnicodeEncodeError):  # Under an ASCII locale, a file's name comes with its bytes escaped.
        text = text.encode('utf-8', 'surrogateescape').decode('utf-8', 'surrogateescape')
    return unicodedata.normalize('NFC', text).casefold()


# These three run several times for each file, and take a third of the time of their twins in os.path.
def parent(path: str) -> str:
    return path.rpartition(os.sep)[0] or os.sep


def suffix(path: str) -> str:
    name, dot, ending = path.rpartition(os.sep)[2].rpartition('.')
    return dot + ending.lower() if name else ''


def stem(path: str) -> str:
    name = path.rpartition(os.sep)[2]
    return name.rpartition('.')[0] or name


def is_image(path: str) -> bool:
    return (ending := suffix(path)) in IMAGE_SUFFIXES or ending in UNSUPPORTED_SUFFIXES


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def ancestors(folder: str) -> Iterator[str]:
    """``folder`` and each folder above it."""
    yield folder
    while folder != (folder := parent(folder)):
        yield folder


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
    with open(path, 'rb', buffering=0) as file:
        return file.read()


def read_text(path: str, limit: int = MAX_TEXT_BYTES) -> str:
    return read_bytes(path, limit).decode('utf-8-sig')


def read_names(path: str) -> dict[int, str]:
    """A list of class names. As in LabelImg and Darknet, a blank line between two names takes up a number."""
    text = read_text(path).strip()
    return dict(enumerate(map(str.strip, re.split(r'\r*\n|\r', text)))) if text else {}


def as_on_disk(path: str) -> str:
    """An absolute path that was written on Windows or macOS, with the letter case that its files have."""
    found = next(filter(os.path.lexists, ancestors(path)))
    for name in filter(None, path[len(found) :].split(os.sep)):
        try:
            (match,) = [other for other in os.listdir(found) if fold(other) == fold(name)]
        except (OSError, ValueError):
            return path
        found = os.path.join(found, match)
    return found


def read_lines(path: str) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line for line in map(str.strip, read_text(path).splitlines()) if line]


class Files:
    """The files of a data set.

    Attributes:
        images: All images but the pictures that ``predict`` drew, which are in ``drawn``.
        results: What Ultralytics wrote into ``runs/``. Its predictions look just like labelled images.
        by_suffix: All other files.
    """

    def __init__(self, root: str) -> None:
        self.root = root
        self.images: list[str] = []
        self.drawn: list[str] = []
        self.results: list[str] = []
        self.by_suffix: dict[str, list[str]] = defaultdict(list)
        self._known: set[str] = set()
        self._walked = {root}
        for path in walk(root):
            if _RUN_OF_ULTRALYTICS.search(path, len(root)):
                self.results.append(path)
            else:
                self.add(path)

    def add(self, path: str) -> None:
        if path not in self._known:
            self._known.add(path)
            if not is_image(path):
                self.by_suffix[suffix(path)].append(path)
            else:
                (self.drawn if path.endswith(DRAWN_ENDING) else self.images).append(path)

    def include(self, folder: str) -> None:
        """Add the images and YOLO labels of a folder that a governing file points to, wherever it lies."""
        if folder not in self._walked and os.path.isdir(folder):
            self._walked.add(folder)
            if not is_inside(folder, self.root) or folder not in self._folders:
                for path in walk(folder):
                    if is_image(path) or suffix(path) == '.txt':
                        self.add(path)

    @cached_property
    def _folders(self) -> set[str]:
        return {above for folder in set(map(parent, self._known)) for above in ancestors(folder)}

    def relative(self, path: str) -> str:
        """``path`` from the root on, or whole where it lies outside."""
        return path[len(self.root) :].lstrip(os.sep) if is_inside(path, self.root) else path
