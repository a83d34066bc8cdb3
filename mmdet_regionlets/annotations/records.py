"""What every reader yields."""

import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple


@dataclass(slots=True)
class Box:
    name: str
    corners: tuple[float, float, float, float]
    """x1, y1, x2, y2. Pixel ``i`` covers ``[i, i + 1)``."""
    difficult: bool = False
    crowd: bool = False
    mask: Any = None
    """COCO's ``segmentation``, as stored."""


@dataclass(slots=True)
class Record:
    """One image. After cleaning, ``size`` and the boxes are in pixels of the image as a viewer shows it."""

    image: str
    source: str
    """The file that holds its labels."""
    boxes: list[Box] = field(default_factory=list)
    size: tuple[int, int] = (0, 0)
    """Width and height. Readers give the stored ones, or zeros."""
    fractional: bool = False
    """Whether the corners are still fractions of the image's sides."""
    voc_year: int | None = None
    """The year, for files of the PASCAL VOC challenge itself."""


class Problem(NamedTuple):
    severity: str
    """``'error'`` stops a run; ``'warning'`` does not."""
    kind: str
    file: str
    message: str


class Problems(list[Problem]):
    def error(self, kind: str, file: str, message: str) -> None:
        self.append(Problem('error', kind, file, message))

    def warn(self, kind: str, file: str, message: str) -> None:
        self.append(Problem('warning', kind, file, message))


class Part(NamedTuple):
    """Records that belong together, read on demand."""

    name: str
    """What the folder calls them (``valid``, ``train2017``), or ``''``."""
    read: Callable[[], list[Record]]


class BadFile(Exception):
    """A file cannot be used. The message says why, without the file's name."""


@lru_cache(maxsize=1 << 16)
def class_key(name: str) -> str:
    """Class names match whatever their case, outer spaces and Unicode form."""
    return unicodedata.normalize('NFC', name).strip().casefold()


def number(value: Any, what: str) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise BadFile(f'{what} is {str(value)[:40]!r}, not a number; write it like 12 or 12.5')
    return result


def flag(value: Any, what: str) -> bool:
    word = str(value).strip().lower()
    if word in ('', 'none', 'false', 'no', 'unspecified'):
        return False
    return word in ('true', 'yes') or number(value, what) != 0
