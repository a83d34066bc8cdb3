"""Where the tiles of a large image lie, and how their detections become the image's. docs/tiles.md has the rules.

Sizes are (width, height). A box's *extent* is its longer side. A *level* is the image at one scale.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

_MARGIN = 4  # Pixels of a tile. A box that comes this near to a cut may be a part of something larger.
_SHARED_EXTENTS = 0.75  # Objects from this share of a level's reach are looked for in the next level too.
_SAME_OBJECT = 0.5  # The IoU above which two tiles have found one object.
_MULTIPLE = 32  # Of a tile's sides, so that the network pads nothing.


class Level(NamedTuple):
    size: tuple[int, int]
    scale: np.ndarray
    """The factors in x and y from the image's pixels to the level's."""
    least: float
    """The least extent, in its own pixels, of the objects that it looks for. Finer levels find the others."""


class Tile(NamedTuple):
    level: Level
    window: np.ndarray
    """Its corners, in the level's pixels."""
    core: np.ndarray
    """The part that is nearer to its middle than to a neighbour's. The cores of a level cover it once."""

    def to_image(self, points: np.ndarray) -> np.ndarray:
        """From ``(..., 2)`` points in the tile's pixels."""
        return (points + self.window[:2]) / self.level.scale


class Found(NamedTuple):
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray


def extents(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).max(1)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


class Tiling(NamedTuple):
    """A config's ``model.tiles``."""

    side: int
    """The most that a tile measures each way."""
    zoom: float
    """The scale of the finest level."""
    overlap: int
    """The least that neighbours share."""
    levels: int
    """The most levels. Each has half the scale of the one before."""

    @property
    def reach(self) -> int:
        """The extent up to which an object lies well within some tile, wherever it is."""
        return self.overlap - 4 * _MARGIN

    def levels_of(self, size: Sequence[int]) -> list[Level]:
        """They end where the image fits into one tile. No image is shrunk further than that."""
        fitting, levels, least = self.side / max(size), [], 0.0
        for number in range(self.levels):
            scale = max(self.zoom / 2**number, min(fitting, max(self.zoom, 1)))
            width, height = (max(1, round(length * scale)) for length in size)
            levels.append(Level((width, height), np.divide((width, height), size), least * scale))
            if max(width, height) <= self.side:
                break
            least = _SHARED_EXTENTS * self.reach / scale
        return levels

    def tiles_of(self, level: Level) -> Iterator[Tile]:
        columns, rows = map(self._spans, level.size)
        for row, column in itertools.product(rows, columns):
            window, core = np.stack([column, row], 1).reshape(2, 4)
            yield Tile(level, window.astype(int), core)

    def _spans(self, length: int) -> np.ndarray:
        """Along one axis, the start and end of each tile and of its core. Tiles are as few and small as may be."""
        count = max(1, math.ceil((length - self.overlap) / (self.side - self.overlap)))
        needed = (length + (count - 1) * self.overlap) / count
        side = min(_MULTIPLE * math.ceil(needed / _MULTIPLE), self.side, length)
        starts = np.linspace(0, length - side, count).round()
        seams = (starts[1:] + starts[:-1] + side) / 2
        return np.stack([starts, starts + side, [-np.inf, *seams], [*seams, np.inf]], 1)

    def answers_for(self, tile: Tile, boxes: np.ndarray) -> np.ndarray:
        """Which of a tile's boxes count: those that are whole, and that no other tile sees better."""
        boxes, extent = boxes + np.tile(tile.window[:2], 2), extents(boxes)
        is_cut = np.isfinite(tile.core)
        clearance = (boxes - tile.window) * [1, 1, -1, -1]
        is_whole = ((clearance >= _MARGIN) | ~is_cut).all(1)
        middle = centres(boxes)
        in_core = ((middle >= tile.core[:2] - _MARGIN) & (middle <= tile.core[2:] + _MARGIN)).all(1)
        return is_whole & (in_core | (extent > self.reach)) & (extent >= tile.level.least)

    def merge(self, tiles: Sequence[Tile], found: Sequence[Found]) -> tuple[Found, np.ndarray]:
        """The image's detections, best first, and the number of each one's tile. ``found`` is in the tiles' pixels."""
        parts = []
        for number, (tile, (boxes, scores, labels)) in enumerate(zip(tiles, found, strict=True)):
            kept = self.answers_for(tile, boxes)
            moved = tile.to_image(boxes[kept].reshape(-1, 2, 2)).reshape(-1, 4)
            parts.append((moved, scores[kept], labels[kept], np.full(len(moved), number)))
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(-columns[1], kind='stable')
        boxes, scores, labels, sources = (column[order] for column in columns)
        first = ~_repeats(boxes, labels, sources)
        return Found(boxes[first], scores[first], labels[first]), sources[first]


def _repeats(boxes: np.ndarray, labels: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Which boxes repeat an earlier one of another tile. Within a tile, the detector's own NMS has decided."""
    repeats = np.zeros(len(boxes), bool)
    if not len(boxes):
        return repeats
    # Two boxes with an IoU above a half hold each other's centres.
    near = KDTree(centres(boxes)).query_ball_point(centres(boxes), extents(boxes) / 2, p=np.inf)
    first, second = np.repeat(np.arange(len(boxes)), [*map(len, near)]), np.concatenate(near).astype(int)
    rivals = (first < second) & (labels[first] == labels[second]) & (sources[first] != sources[second])
    first, second = first[rivals], second[rivals]
    sides = np.minimum(boxes[first, 2:], boxes[second, 2:]) - np.maximum(boxes[first, :2], boxes[second, :2])
    shared, areas = sides.clip(0).prod(1), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    same = shared > _SAME_OBJECT * (areas[first] + areas[second] - shared)
    for better, worse in zip(first[same], second[same], strict=True):
        repeats[worse] |= not repeats[better]
    return repeats
