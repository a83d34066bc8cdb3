"""A part of an image with boxes on it. The pixels are a small JPEG, the boxes SVG, and the labels HTML."""

import base64
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...annotations.images import read_pixels
from ...annotations.records import BadFile
from .charts import COLOURS
from .markup import Markup, joined, name_of, tag

_MOST_BOXES = 150
_MOST_LABELS = 8  # More would hide the image. The other boxes show theirs under the pointer.
_MOST_POINTS = 400
_LONGEST_SHAPE = 2  # The largest ratio of a picture's sides. A thinner part of an image is padded to it.
_SIDE = 640


class Mark(NamedTuple):
    box: Sequence[float]
    style: str
    """A class of the page's style: ``right``, ``false``, ``missed`` or ``ignored``."""
    name: str
    score: float | None = None

    @property
    def is_error(self) -> bool:
        return self.style in ('false', 'missed')


class Scenes:
    """Cuts the scenes of one section, and gives them ids within the page. The latest image is kept decoded."""

    def __init__(self, section: str) -> None:
        self.section, self.count = section, 0
        self._pixels = functools.lru_cache(1)(_pixels_if_readable)

    def cut(self, path: str, centre: Sequence[float] = (0, 0), side: float = np.inf) -> 'Scene | None':
        """A square around ``centre``, moved and cut to lie in the image. Nothing, if the file cannot be read."""
        if (pixels := self._pixels(path)) is None:
            return None
        whole = np.array(pixels.shape[1::-1])
        size = np.minimum(whole, max(side, 1)).astype(int)
        left, top = np.clip(np.subtract(centre, size / 2), 0, whole - size).astype(int)
        part = pixels[top : top + size[1], left : left + size[0]]
        if size.max() > _SIDE:
            part = cv2.resize(part, np.maximum(size * _SIDE // size.max(), 1).tolist(), interpolation=cv2.INTER_AREA)
        jpeg = cv2.imencode('.jpg', part, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()
        self.count += 1
        window = int(left), int(top), int(size[0]), int(size[1])
        return Scene(f'{self.section}-{self.count}', jpeg, window, bool((size == whole).all()))


def _pixels_if_readable(path: str) -> np.ndarray | None:
    try:
        return read_pixels(path)
    except (BadFile, OSError):  # The figures stand without the picture.
        return None


class Scene:
    """``window`` is the part's left, top, width and height in the image's pixels, which all coordinates are in."""

    def __init__(self, name: str, jpeg: bytes, window: tuple[int, int, int, int], is_whole: bool) -> None:
        self.name, self.jpeg, self.window, self.is_whole = name, jpeg, window, is_whole
        self._is_embedded = False
        left, top, width, height = window
        wide, high = max(width, height / _LONGEST_SHAPE), max(height, width / _LONGEST_SHAPE)
        self.view = left - (wide - width) / 2, top - (high - height) / 2, wide, high

    def draw(self, marks: Sequence[Mark], regions: Mapping[str, Any] | None = None) -> Markup:
        """Errors lie on top. Among many marks, only they are labelled."""
        marks = sorted((m for m in marks if self._shows(m.box)), key=lambda mark: not mark.is_error)[:_MOST_BOXES]
        shapes = [self._picture(), _regions(regions, self.view[2]) if regions else '', *map(_rectangle, marks[::-1])]
        drawing = tag('svg', *shapes, viewBox=' '.join(f'{value:g}' for value in self.view), role='img')
        labelled = [mark for mark in marks if mark.is_error or len(marks) <= _MOST_LABELS][:_MOST_LABELS]
        return tag('div', drawing, *map(self._label, labelled[::-1]), class_='scene')

    def _picture(self) -> Markup:
        """The pixels are in the page once, however often the scene is drawn."""
        if self._is_embedded:
            return tag('use', href=f'#{self.name}')
        self._is_embedded = True
        place = dict(zip(('x', 'y', 'width', 'height'), self.window, strict=True))
        source = f'data:image/jpeg;base64,{base64.b64encode(self.jpeg).decode()}'
        return tag('image', id=self.name, preserveAspectRatio='none', href=source, **place)

    def _shows(self, box: Sequence[float]) -> bool:
        left, top, width, height = self.window
        return box[2] >= left and box[3] >= top and box[0] <= left + width and box[1] <= top + height

    def _label(self, mark: Mark) -> Markup:
        """Above a detection and below a true box, so that the two do not cover each other."""
        left, top, width, height = self.view
        start, end = (np.clip(100 * (x - left) / width, 0, 100) for x in (mark.box[0], mark.box[2]))
        edge, shift = (mark.box[3], 0) if mark.score is None else (mark.box[1], 15)
        across = f'left: {start:.1f}%; max-width: {100 - start:.1f}%'
        if start > 60:
            across = f'right: {100 - end:.1f}%; max-width: {end:.1f}%'
        down = f'top: clamp(0px, {100 * (edge - top) / height:.1f}% - {shift}px, 100% - 15px)'
        return tag('span', _words(mark), class_=mark.style, style=f'{across}; {down}')


def _words(mark: Mark) -> Markup:
    return joined([name_of(mark.name), '' if mark.score is None else f' {mark.score:.2f}'])


def _rectangle(mark: Mark) -> Markup:
    x1, y1, x2, y2 = mark.box
    place = dict(x=x1, y=y1, width=max(x2 - x1, 0), height=max(y2 - y1, 0))
    tip = tag('title', mark.name[:80], '' if mark.score is None else f' {mark.score:.2f}')
    return tag('rect', tip, class_=mark.style, **{key: f'{value:.1f}' for key, value in place.items()})


def _regions(regions: Mapping[str, Any], width: float) -> Markup:
    """The outlines, and a dot for each sample point: from black for the most closed gate to white for the most open."""
    shapes = []
    for index, outline in enumerate(regions['outlines']):
        corners = ' '.join(f'{x:.1f},{y:.1f}' for x, y in outline)
        shapes.append(tag('polygon', points=corners, style=f'--hue: {COLOURS[index % len(COLOURS)]}'))
    points, weights = np.reshape(regions['points'], (-1, 2)), np.ravel(regions['weights'])
    shades = (weights - weights.min()) / np.ptp(weights) if np.ptp(weights) else np.ones_like(weights)
    step = -(-len(points) // _MOST_POINTS)
    for (x, y), shade in zip(points[::step], shades[::step], strict=True):
        grey = '#' + 3 * f'{round(255 * shade):02x}'
        shapes.append(tag('circle', cx=f'{x:.1f}', cy=f'{y:.1f}', r=f'{width / 170:.2f}', fill=grey))
    return joined(shapes)
