"""Draws detections, and what the extractor read for each."""

import colorsys
import sys
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from .lettering import lettering, runs_of

_LEGIBLE_SIDE = 768  # Smaller images are enlarged when regions are drawn.
_LONGEST_CAPTION = 80


def _colour(index: int) -> tuple[int, ...]:
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb((0.33 + index * 0.618034) % 1, 0.8, 1))


def zoom_for_regions(size: tuple[int, int]) -> int:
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


def draw_detections(image: Image.Image, detections: Sequence[dict[str, Any]]) -> Image.Image:
    """Boxes and labels. Where a detection has ``regions``: their outlines, and a dot for each sample
    point, from black (the detection's most closed gate) to white (its most open)."""
    with_regions = any('regions' in detection for detection in detections)
    zoom = zoom_for_regions(image.size) if with_regions else 1
    picture = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture, 'RGBA')
    line = max(1, round(max(picture.size) / 400))
    for detection in detections:
        if 'regions' in detection:
            _draw_regions(draw, detection['regions'], zoom, max(1, line // 2))
    for detection in reversed(detections):  # The best on top.
        x1, y1, x2, y2 = (value * zoom for value in detection['box'])
        colour = _colour(detection['label'])
        draw.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=line)
        texts = _caption(detection['name'], detection['label']), f' {detection["score"]:.2f}'
        _draw_tag(draw, picture.width, (round(x1), round(y1)), texts, 9 + 3 * line, colour)
    return picture


def _draw_tag(
    draw: ImageDraw.ImageDraw,
    picture_width: int,
    corner: tuple[int, int],
    texts: Sequence[str],
    size: int,
    colour: tuple[int, ...],
) -> None:
    """The texts side by side above a box's corner, and within the picture. Each is rendered once, and then reused."""
    parts = [lettering(text, size) for text in texts]
    above, below = max(base for _, base in parts), max(mask.height - base for mask, base in parts)
    width, height = sum(mask.width for mask, _ in parts) + 2, above + below + 4
    left, top = max(0, min(corner[0], picture_width - width)), max(0, corner[1] - height)
    draw.rectangle((left, top, left + width, top + height), fill=(*colour, 220))
    for mask, base in parts:
        draw.bitmap((left + 1, top + 2 + above - base), mask, fill=(0, 0, 0, 255))
        left += mask.width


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
