"""What every reader yields."""

import math
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

Corners = tuple[float, float, float, float]

LARGEST_FRACTION = 1.5
"""A coordinate beyond this is no fraction of the image's side, even of a box that overhangs: it is in pixels."""

_NARROW = {code + 0xFEE0: code for code in range(ord('!'), ord('~') + 1)}  # From the full-width forms of ASCII.


@dataclass(slots=True)
class Box:
    name: str
    corners: Corners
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
    format: str = ''
    """The format of ``source``, or ``''`` for an image without a label file."""
    split: str = ''
    """The split that ``source`` puts the image in, by the folder's own name for it."""
    upright: bool = False
    """Whether the tool that wrote ``source`` is known to show images as EXIF turns them."""
    size_tells_frame: bool = True
    """False where the tool stores the raw size, whichever way it showed the image."""
    numbered: bool = False
    """Whether the boxes' names are mere numbers, as no file names the classes."""
    thumbnail: bytes | None = field(default=None, repr=False)
    """Of the image, where cleaning decoded all of it. The automatic split then need not."""


class Problem(NamedTuple):
    severity: str
    """``'error'`` stops a run; ``'warning'`` does not."""
    kind: str
    file: str
    message: str


class Part(NamedTuple):
    """Images that a file or a folder puts into one split."""

    name: str
    """What the folder calls them (``valid``, ``train2017``), or ``''``."""
    source: str
    images: list[str]
    by_series: bool = False
    """Whether only the folders beside it make ``name`` a split, as for ``pets_val``. To format 1 it was none."""


class BadFile(Exception):
    """A file cannot be used. The message says why, without the file's name."""


@lru_cache(maxsize=1 << 16)
def class_key(name: str) -> str:
    """Class names match whatever their case, their spaces' kind and number, and their letters' form and width."""
    return ' '.join(unicodedata.normalize('NFC', name).translate(_NARROW).casefold().split())


def number(value: Any, what: str) -> float:
    try:
        result = float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if not math.isfinite(result):
        raise BadFile(f'{what} is {str(value)[:40]!r}, not a number; write it like 12 or 12.5')
    return result


def flag(value: Any, what: str) -> bool:
    if not value:
        return False
    word = str(value).strip().lower()
    if word in ('', 'none', 'false', 'no', 'unspecified'):
        return False
    return word in ('true', 'yes') or number(value, what) != 0
