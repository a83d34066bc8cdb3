"""Generated images with 20-pixel objects on a cluttered ground, for the tests and the benchmark of tiles."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mmdet_regionlets.detection.tiles import Tiling

CLASSES = ('ring', 'cross', 'triangle')
SIDE = 20
Size = tuple[int, int]


def scatter(rng: np.random.Generator, size: Size, count: int, first: Sequence[np.ndarray] = ()) -> np.ndarray:
    """The centres of ``count`` objects that do not touch. They begin with ``first``."""
    points = list(first)
    while len(points) < count:
        _add_if_free(points, rng.integers(SIDE, np.subtract(size, SIDE)))
    return np.array(points)


def seam_points(tiling: Tiling, size: Size, count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Centres of objects that an edge of a tile, or of its core, runs through. A quarter are on a corner."""
    tiles = list(tiling.tiles_of(tiling.levels_of(size)[0]))
    points: list[np.ndarray] = []
    while len(points) < count:
        tile = tiles[rng.integers(len(tiles))]
        corner = (tile.window, tile.core)[rng.integers(2)].reshape(2, 2)[rng.integers(2)] / tile.level.scale
        point = corner + rng.integers(-6, 7, 2)
        if len(points) % 4:
            axis = rng.integers(2)
            point[axis] = rng.integers(size[axis])
        if (point >= SIDE).all() and (point <= np.subtract(size, SIDE)).all():
            _add_if_free(points, point.astype(int))
    return points


def _add_if_free(points: list[np.ndarray], point: np.ndarray) -> None:
    if all(abs(point - other).max() > 1.5 * SIDE for other in points):
        points.append(point)


def _ground(size: Size, rng: np.random.Generator) -> np.ndarray:
    """Patches of colour and grain, with dots and strokes that are as bright as the objects."""
    patches = rng.integers(20, 120, (size[1] // 150 + 2, size[0] // 150 + 2, 3), np.uint8)
    image = cv2.resize(patches, size, interpolation=cv2.INTER_CUBIC)
    image += rng.integers(0, 24, (*size[::-1], 1), np.uint8)
    for start in rng.integers(0, size, (size[0] * size[1] // 30_000, 2)):
        colour = rng.integers(140, 256, 3).tolist()
        if rng.random() < 0.5:
            cv2.circle(image, start.tolist(), int(rng.integers(2, 7)), colour, -1)
        else:
            cv2.line(image, start.tolist(), (start + rng.integers(-25, 26, 2)).tolist(), colour, 3)
    return image


def _stamp(name: str) -> np.ndarray:
    x, y = np.meshgrid(*[np.linspace(-1, 1, SIDE)] * 2)
    if name == 'ring':
        return abs(np.hypot(x, y) - 0.8) < 0.25
    return np.minimum(abs(x), abs(y)) < 0.25 if name == 'cross' else abs(x) <= (y + 1) / 2 + 0.06


def write_split(folder: Path, size: Size, places: Sequence[np.ndarray], rng: np.random.Generator) -> dict[Path, Any]:
    """A COCO folder with an image for each array of centres. Returns each image's boxes."""
    folder.mkdir(parents=True)
    images, annotations, written = [], list[dict](), {}
    for number, points in enumerate(places):
        image, corners = _ground(size, rng), points - SIDE // 2
        for (x, y), label in zip(corners.tolist(), rng.integers(len(CLASSES), size=len(points)).tolist(), strict=True):
            image[y : y + SIDE, x : x + SIDE][_stamp(CLASSES[label])] = rng.integers(140, 256, 3)
            bbox = [x, y, SIDE, SIDE]
            annotations.append(dict(id=len(annotations) + 1, image_id=number, category_id=label + 1, bbox=bbox))
        path = folder / f'{folder.name}{number}.jpg'
        cv2.imwrite(str(path), image)
        images.append(dict(id=number, file_name=path.name, width=size[0], height=size[1]))
        written[path] = np.hstack([corners, corners + SIDE])
    categories = [dict(id=label + 1, name=name) for label, name in enumerate(CLASSES)]
    (folder / 'annotations.json').write_text(
        json.dumps(dict(images=images, annotations=annotations, categories=categories))
    )
    return written


def times_found(boxes: np.ndarray, detections: list[dict[str, Any]]) -> np.ndarray:
    """For each true box, how many detections of any class have their centre in it. So a fragment counts too."""
    middles = np.array([each['box'] for each in detections]).reshape(-1, 2, 2).mean(1)
    return ((middles >= boxes[:, None, :2]) & (middles <= boxes[:, None, 2:])).all(2).sum(1)
