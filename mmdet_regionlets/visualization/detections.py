"""Draws detections, and what the extractor read for each."""

import colorsys
import sys
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageDraw

from .lettering import lettering, runs_of

_LEGIBLE_SIDE = 768  # Smaller images are enlarged when regions are drawn.
_LONGEST_CAPTION = 80


@lru_cache(maxsize=4096)
def _colour(index: int) -> tuple[int, ...]:
    """BGR."""
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb((0.33 + index * 0.618034) % 1, 0.8, 1))[::-1]


def zoom_for_regions(size: Sequence[int]) -> int:
    return -(-_LEGIBLE_SIDE // max(size))


@lru_cache(maxsize=4096)
def _caption(name: str, label: int) -> str:
    """The class's name, or its number where no font has the letters."""
    text = unicodedata.normalize('NFC', ' '.join(name.split()))
    text = text if len(text) <= _LONGEST_CAPTION else text[: _LONGEST_CAPTION - 3] + '...'
    if runs_of(text):
        return text
    print(
        f'warning: no font here can draw the class name {name[:80]!r}, so pictures show #{label}; '
        'install one (on Debian: fonts-noto-core, fonts-noto-cjk and libfribidi0)',
        file=sys.stderr,
    )
    return f'#{label}'


def draw_detections(pixels: np.ndarray, detections: Sequence[dict[str, Any]]) -> np.ndarray:
    """A copy of BGR ``pixels`` with boxes and labels. Where a detection has ``regions``: their outlines, and a dot for
    each sample point, from black (the detection's most closed gate) to white (its most open)."""
    regions = [detection['regions'] for detection in detections if 'regions' in detection]
    zoom = zoom_for_regions(pixels.shape[1::-1]) if regions else 1
    line = max(1, round(zoom * max(pixels.shape[:2]) / 400))
    picture = _with_regions(pixels, regions, zoom, max(1, line // 2)) if regions else pixels.copy()
    for detection in reversed(detections):  # The best on top.
        x1, y1, x2, y2 = (round(value * zoom) for value in detection['box'])
        colour = _colour(detection['label'])
        for inset in range(line):  # A thick line of OpenCV's has round corners, and lies half outside the box.
            cv2.rectangle(picture, (x1 + inset, y1 + inset), (x2 - 1 - inset, y2 - 1 - inset), colour)
        texts = _caption(detection['name'], detection['label']), f' {detection["score"]:.2f}'
        _draw_tag(picture, x1, y1, texts, 9 + 3 * line, colour)
    return picture


@lru_cache(maxsize=1024)
def _text_on(colour: tuple[int, ...], text: str, size: int) -> tuple[np.ndarray, int]:
    """The pixels of a text, and the row of its baseline. Rendering it for each box would slow a video down."""
    mask, baseline = lettering(text, size)
    share = np.asarray(mask)[..., None] / 255
    return ((1 - share) * colour + share * _ink_for(colour)).round().astype(np.uint8), baseline


def _ink_for(colour: tuple[int, ...]) -> int:
    """Black or white, whichever has more contrast with a BGR colour."""
    luminance = (np.array(colour) / 255) ** 2.2 @ (0.0722, 0.7152, 0.2126)
    return 0 if luminance > 0.18 else 255


def _draw_tag(picture: np.ndarray, x: int, y: int, texts: Sequence[str], size: int, colour: tuple[int, ...]) -> None:
    """The texts side by side above a box's corner, and as far as possible within the picture."""
    parts = [_text_on(colour, text, size) for text in texts]
    above, below = max(baseline for _, baseline in parts), max(len(part) - baseline for part, baseline in parts)
    width, height = sum(part.shape[1] for part, _ in parts) + 2, above + below + 4
    left, top = max(0, min(x, picture.shape[1] - width)), max(0, y - height)
    cv2.rectangle(picture, (left, top), (left + width - 1, top + height - 1), colour, cv2.FILLED)
    for part, baseline in parts:
        place = picture[top + 2 + above - baseline :, left + 1 :][: part.shape[0], : part.shape[1]]
        place[:] = part[: place.shape[0], : place.shape[1]]
        left += part.shape[1]


def _with_regions(pixels: np.ndarray, regions: list[dict[str, list]], zoom: int, line: int) -> np.ndarray:
    """Pillow draws these, as it can blend. It has no need to know that the channels are BGR."""
    image = Image.fromarray(pixels).resize((pixels.shape[1] * zoom, pixels.shape[0] * zoom), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image, 'RGBA')
    for each in regions:
        _draw_regions(draw, each, zoom, line)
    return np.array(image)


def _draw_regions(draw: ImageDraw.ImageDraw, regions: dict[str, list], zoom: int, line: int) -> None:
    outlines, points, weights = (np.array(regions[key]) for key in ('outlines', 'points', 'weights'))
    for index, outline in enumerate(outlines * zoom):
        draw.line([*map(tuple, outline), tuple(outline[0])], fill=(*_colour(index), 230), width=line)
    points, weights = points.reshape(-1, 2) * zoom, weights.ravel()
    spread = np.ptp(weights)
    shades = (weights - weights.min()) / spread if spread > 0 else np.ones_like(weights)
    radius = np.clip(np.ptp(points, axis=0).min() / np.sqrt(len(points)) / 7, 0.5, 2 * line)
    for (x, y), shade in zip(points, shades, strict=True):
        draw.ellipse((x - radius, y - radius, x + radius, y + radius), fill=(round(255 * shade),) * 3)
