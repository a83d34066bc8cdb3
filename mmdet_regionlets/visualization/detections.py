"""Draws detections, and what the extractor read for each."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

_LEGIBLE_SIDE = 768  # Smaller images are enlarged when regions are drawn.


def _colour(index: int) -> tuple[int, ...]:
    return tuple(round(255 * value) for value in colorsys.hsv_to_rgb((0.33 + index * 0.618034) % 1, 0.8, 1))


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path(), 'fonts', 'ttf', 'DejaVuSans.ttf'), size)


def draw_detections(image: Image.Image, detections: Sequence[dict[str, Any]]) -> Image.Image:
    """Boxes and labels. Where a detection has ``regions``: their outlines, and a dot for each sample
    point, from black (the detection's most closed gate) to white (its most open)."""
    with_regions = any('regions' in detection for detection in detections)
    zoom = -(-_LEGIBLE_SIDE // max(image.size)) if with_regions else 1
    picture = image.resize((image.width * zoom, image.height * zoom), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(picture, 'RGBA')
    line = max(1, round(max(picture.size) / 400))
    for detection in detections:
        if 'regions' in detection:
            _draw_regions(draw, detection['regions'], zoom, max(1, line // 2))
    for detection in reversed(detections):  # The best on top.
        x1, y1, x2, y2 = (value * zoom for value in detection['box'])
        colour, font = _colour(detection['label']), _font(8 + 3 * line)
        draw.rectangle((x1, y1, max(x1, x2), max(y1, y2)), outline=colour, width=line)
        text = f'{" ".join(detection["name"].split())} {detection["score"]:.2f}'
        width, height = font.getbbox(text)[2:]
        left, top = max(0, min(x1, picture.width - width - 2)), max(0, y1 - height - 1)
        draw.rectangle((left, top, left + width + 2, top + height + 1), fill=(*colour, 220))
        draw.text((left + 1, top), text, fill='black', font=font)
    return picture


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
