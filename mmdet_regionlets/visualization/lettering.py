"""Text in any script as an image, with the system's fonts for the letters that the bundled one lacks."""

import itertools
import math
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font
from PIL import Image, ImageDraw, ImageFont, features

_BUNDLED = str(Path(matplotlib.get_data_path(), 'fonts', 'ttf', 'DejaVuSans.ttf'))
_STYLES = ('bold', 'italic', 'oblique', 'thin', 'light', 'black', 'serif', 'mono')

Runs = tuple[tuple[str, str], ...]
"""Pieces of a text, each with the file of its font."""


def _font_files() -> Iterator[str]:
    """The bundled font, and then the system's, the plain styles first. LastResort has only placeholders."""
    yield _BUNDLED
    from matplotlib.font_manager import findSystemFonts  # Slow to import, and Latin names do without it.

    names = {path: Path(path).name.lower() for path in findSystemFonts() if 'lastresort' not in path.lower()}
    yield from sorted(names, key=lambda path: (sum(style in names[path] for style in _STYLES), path))


def _letters_in(path: str, letters: set[str]) -> set[str]:
    """Those of ``letters`` that a font has. A damaged font has none, and nor has one of fixed-size pictures."""
    with suppress(OSError, RuntimeError, ValueError):
        if (font := FT2Font(path)).scalable:
            return {letter for letter in letters if font.get_char_index(ord(letter))}
    return set()


@lru_cache(maxsize=4096)
def runs_of(text: str) -> Runs | None:
    """One font for the whole text if there is one, or else the first for each letter. None if it cannot be drawn."""
    if not features.check('raqm') and any(unicodedata.bidirectional(letter) in ('R', 'AL') for letter in text):
        return None  # Without FriBiDi, Pillow would write Arabic and Hebrew backwards.
    letters = {letter for letter in text if unicodedata.category(letter) != 'Cf'}  # Joiners need no glyph.
    fonts: dict[str, str] = {}
    for path in _font_files():
        if (present := _letters_in(path, letters)) == letters:
            return ((text, path),)
        fonts = dict.fromkeys(present, path) | fonts
    if fonts.keys() != letters:
        return None
    pieces = itertools.groupby(filter(letters.__contains__, text), fonts.__getitem__)
    return tuple((''.join(piece), path) for path, piece in pieces)


@lru_cache(maxsize=64)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def lettering(text: str, size: int) -> tuple[Image.Image, int]:
    """A mask of a text that has `runs_of`, and the row of its baseline."""
    runs = [(piece, _font(path, size)) for piece, path in runs_of(text) or ()]
    boxes = [font.getbbox(piece, anchor='ls') for piece, font in runs]
    above, below = math.ceil(max(0, *(-box[1] for box in boxes))), math.ceil(max(0, *(box[3] for box in boxes)))
    starts = [0, *itertools.accumulate(math.ceil(box[2]) for box in boxes)]
    mask = Image.new('L', (starts[-1], above + below))
    for (piece, font), start in zip(runs, starts, strict=False):
        ImageDraw.Draw(mask).text((start, above), piece, fill=255, font=font, anchor='ls')
    return mask, above
