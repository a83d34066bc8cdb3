"""The demo's data: generated images of bent and rotated shapes, as a COCO folder."""

import json
import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ('arrow', 'cross', 'ring', 'star')
SIZE = 128
_OVERSAMPLE = 3


def _outlines(name: str) -> list[np.ndarray]:
    """Polygons within the unit circle: the shape, then its holes."""
    if name == 'ring':
        circle = np.exp(1j * np.linspace(0, 2 * math.pi, 24, endpoint=False))
        return [circle * 0.9, circle * 0.5]
    if name == 'star':
        return [np.exp(1j * np.linspace(0, 2 * math.pi, 10, endpoint=False)) * np.tile([1, 0.42], 5)]
    if name == 'cross':
        return [np.concatenate([np.array([0.95 - 0.25j, 0.95 + 0.25j, 0.25 + 0.25j]) * 1j**k for k in range(4)])]
    half = np.array([0.15 + 0.7j, 0.15 + 0.24j, -0.95 + 0.24j])
    return [np.concatenate([[1], half, half.conj()[::-1]])]


def _pose(name: str, rng: np.random.Generator) -> list[np.ndarray]:
    """The outlines turned, bent, stretched, turned again and placed, as complex pixel coordinates."""
    before, after = np.exp(2j * math.pi * rng.random(2))
    bend, stretch, radius = rng.uniform(-0.45, 0.45), rng.uniform(0.7, 1), rng.uniform(17, 32)
    centre = complex(*rng.uniform(radius, SIZE - radius, 2))
    posed = []
    for outline in _outlines(name):
        points = np.linspace(outline, np.roll(outline, -1), 6, endpoint=False).T.ravel() * before
        posed.append(centre + radius * after * (points.real + 1j * stretch * (points.imag + bend * points.real**2)))
    return posed


def _draw(rng: np.random.Generator) -> tuple[Image.Image, list[tuple[int, tuple[int, int, int, int]]]]:
    large = (SIZE * _OVERSAMPLE,) * 2
    image = Image.fromarray(rng.integers(0, 110, (5, 5, 3), np.uint8)).resize((SIZE, SIZE), Image.Resampling.BICUBIC)
    taken, objects = np.zeros((SIZE, SIZE), bool), []
    for label in rng.integers(len(CLASSES), size=5):
        mask = Image.new('L', large)
        for index, outline in enumerate(_pose(CLASSES[label], rng)):
            points = [(point.real, point.imag) for point in outline * _OVERSAMPLE]
            ImageDraw.Draw(mask).polygon(points, fill=0 if index else 255)
        mask = mask.reduce(_OVERSAMPLE)
        x1, y1, x2, y2 = box = mask.getbbox() or (0, 0, 0, 0)
        if taken[y1:y2, x1:x2].mean() < 0.1:
            taken[y1:y2, x1:x2] = True
            image.paste(tuple(rng.integers(120, 256, 3).tolist()), mask=mask)
            objects.append((int(label), box))
    return image, objects


def write_shapes(root: Path, train: int = 1000, val: int = 100, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    categories = [dict(id=label + 1, name=name) for label, name in enumerate(CLASSES)]
    for split, count in (('train', train), ('val', val)):
        (root / split).mkdir(parents=True, exist_ok=True)
        images, annotations = [], list[dict]()
        for index in range(count):
            image, objects = _draw(rng)
            image.save(root / split / f'{index:04}.png', compress_level=1)
            images.append(dict(id=index, file_name=f'{index:04}.png', width=SIZE, height=SIZE))
            for label, (x1, y1, x2, y2) in objects:
                bbox = [x1, y1, x2 - x1, y2 - y1]
                annotations.append(dict(id=len(annotations) + 1, image_id=index, category_id=label + 1, bbox=bbox))
        content = dict(images=images, annotations=annotations, categories=categories)
        (root / split / 'annotations.json').write_text(json.dumps(content))
