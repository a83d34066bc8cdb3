"""Finding the classes that a horizontal flip turns into each other, from the objects' pixels and places.

Two classes mirror each other if their objects resemble their own class more than the other as they are, and the other
more than their own once flipped. For ordinary classes a flip may weaken the resemblance, but does not reverse it.

Shapes: N objects, C classes, D values of a description.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import stats

from ..annotations import Box, Record, class_key
from ..annotations.images import read_pixels
from ..annotations.records import BadFile
from ..errors import UserError

_SIDE = 32  # Each object is squeezed to a square of this side.
_OBJECTS, _LEAST_OF_A_CLASS, _MOST_OF_A_CLASS = 3000, 8, 100  # How many objects are looked at.
_NEIGHBOURS = 2
_CHANCE = 0.002  # About the share of ordinary data sets that each comparison wrongly takes for mirrored.
_ROUNDING = 1e-4
_FEW_IMAGES, _MANY_IMAGES = 4, 8
_MOST, _NEARLY_ALL = 0.7, 0.9  # Shares of two classes' objects.


class _Objects(NamedTuple):
    crops: np.ndarray
    """``(N, _SIDE, _SIDE, 3)``"""
    places: np.ndarray
    """``(N, 1)``: the centres, from -1 at the image's left edge to 1 at its right."""
    images: np.ndarray
    """``(N,)``: a number for each object's image."""
    classes: list[slice]
    """Where each class's objects lie in those arrays."""


def mirror_classes(records: Sequence[Record]) -> list[tuple[str, str]]:
    """The pairs of classes that flipping would confuse."""
    samples = _sample(records)
    if len(samples) < 2:
        return []
    objects = _cut_out(records, list(samples.values()))
    mirrored = np.zeros((len(samples), len(samples)), bool)
    recognised = np.zeros(mirrored.shape)  # The share of flipped objects that the best comparison still gets right.
    for describe in (_edges, _shading, _colours):
        plain, flipped = describe(objects.crops), describe(objects.crops[:, :, ::-1])
        for pool in (_nearest, _average):
            before, after = (_leads(each, plain, objects, pool) for each in (plain, flipped))
            mirrored |= _reversed(before, after, objects)
            recognised = np.maximum(recognised, _share(after > 0, objects))
    mirrored &= recognised < _NEARLY_ALL  # A black and a white king may lean opposite ways, and a flip does no harm.
    # A left and a right eye may look alike. Then their places are all that tells them apart.
    before = _leads(objects.places, objects.places, objects, _average)
    common = np.array([len(set(objects.images[rows])) >= _MANY_IMAGES for rows in objects.classes])
    placed = _reversed(before, -before, objects) & (_share(before > 0, objects) >= _NEARLY_ALL)
    mirrored |= placed & (recognised < _MOST) & np.outer(common, common)
    names = list(samples)
    return [(names[first], names[second]) for first, second in np.argwhere(np.triu(mirrored, 1))]


def _sample(records: Sequence[Record]) -> dict[str, list[tuple[int, Box]]]:
    """Some objects of each class, with their records' indices. The boxes decide which, and the paths do not."""
    by_class = defaultdict(list)
    for index, record in enumerate(records):
        for box in record.boxes:
            if not box.crowd:
                by_class[class_key(box.name)].append((index, box))
    count = int(np.clip(_OBJECTS // max(len(by_class), 1), _LEAST_OF_A_CLASS, _MOST_OF_A_CLASS))
    return {
        name: sorted(found, key=lambda each: zlib.crc32(np.array(each[1].corners, '<f4').tobytes()))[:count]
        for name, found in sorted(by_class.items())
        if len(found) > _NEIGHBOURS
    }


def _cut_out(records: Sequence[Record], samples: list[list[tuple[int, Box]]]) -> _Objects:
    chosen = [each for sample in samples for each in sample]
    by_image = defaultdict(list)
    for row, (index, box) in enumerate(chosen):
        by_image[index].append((row, box))
    crops, places = np.empty((len(chosen), _SIDE, _SIDE, 3), np.uint8), np.empty((len(chosen), 1), np.float32)
    for index, boxes in by_image.items():
        try:
            pixels = read_pixels(records[index].image)
        except BadFile as error:
            raise UserError(f'{records[index].image}: {error}') from error
        for row, box in boxes:
            x1, y1, x2, y2 = box.corners
            crop = pixels[int(y1) : int(np.ceil(y2)), int(x1) : int(np.ceil(x2))]
            crops[row] = cv2.resize(crop, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
            places[row] = (x1 + x2) / pixels.shape[1] - 1
    ends = np.cumsum([0, *map(len, samples)])
    return _Objects(crops, places, np.array([index for index, _ in chosen]), [*map(slice, ends, ends[1:])])


def _unit(values: np.ndarray) -> np.ndarray:
    values = values.reshape(len(values), -1)
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-6)


def _cells(values: np.ndarray) -> np.ndarray:
    """Means over an 8 x 8 grid."""
    return values.reshape(len(values), 8, _SIDE // 8, 8, _SIDE // 8, -1).mean(axis=(2, 4), dtype=np.float32)


def _colours(crops: np.ndarray) -> np.ndarray:
    """``(N, D)``: how each part of each object differs from middle grey."""
    return _unit(_cells(crops) - 127.5)


def _shading(crops: np.ndarray) -> np.ndarray:
    """``(N, D)``: where each object is lighter or darker than its mean, in each channel."""
    cells = _cells(crops)
    return _unit(cells - cells.mean(axis=(1, 2), keepdims=True))


def _edges(crops: np.ndarray) -> np.ndarray:
    """``(N, D)``: where each object has edges in each of four directions, whatever its colours."""
    down, across = np.gradient(crops.astype(np.float32), axis=(1, 2))
    strengths = []
    for slope in (across, down, (across + down) / 2**0.5, (across - down) / 2**0.5):
        strengths.append(_cells(np.einsum('nyxc,nyxc->nyx', slope, slope)))
    edges = np.sqrt(np.concatenate(strengths, axis=-1))
    return _unit(edges - edges.mean(axis=(1, 2, 3), keepdims=True))


def _nearest(likeness: np.ndarray) -> np.ndarray:
    """For classes that come in many poses."""
    return np.sort(np.nan_to_num(likeness, nan=-1), axis=1)[:, -_NEIGHBOURS:].mean(axis=1)


def _average(likeness: np.ndarray) -> np.ndarray:
    """For classes whose difference is small beside their variety."""
    return np.nanmean(likeness, axis=1)


def _leads(
    descriptions: np.ndarray, references: np.ndarray, objects: _Objects, pool: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """``(N, C)``: by how much each object resembles its own class more than each class."""
    likeness = np.empty((len(descriptions), len(objects.classes)), np.float32)
    everyone = np.arange(len(descriptions))
    for column, rows in enumerate(objects.classes):
        # Objects of one image share its light and its ground, so they are compared only where there are few others.
        skipped = objects.images[:, None] == objects.images[rows]
        alone = (~skipped).sum(axis=1) < _NEIGHBOURS
        skipped[alone] = everyone[alone, None] == everyone[rows]
        likeness[:, column] = pool(np.where(skipped, np.nan, descriptions @ references[rows].T))
    return np.concatenate([likeness[rows, own, None] - likeness[rows] for own, rows in enumerate(objects.classes)])


def _share(flags: np.ndarray, objects: _Objects) -> np.ndarray:
    """``(C, C)``: the share of true ``(N, C)`` flags among each pair's objects, with both classes counting alike."""
    shares = np.stack([flags[rows].mean(axis=0) for rows in objects.classes])
    return (shares + shares.T) / 2


def _trials(leads: np.ndarray, objects: _Objects) -> list[np.ndarray]:
    """Each class's leads as independent trials: a mean for each image, unless there are only a few images."""
    if len(set(objects.images)) < _FEW_IMAGES:
        return [leads[rows] for rows in objects.classes]
    return [
        np.stack([leads[rows][objects.images[rows] == image].mean(axis=0) for image in np.unique(objects.images[rows])])
        for rows in objects.classes
    ]


def _reversed(before: np.ndarray, after: np.ndarray, objects: _Objects) -> np.ndarray:
    """``(C, C)``: whether two classes' mean leads over each other add up to more than 0 before, and to less after.

    The latter is a t-test, corrected for the number of pairs.
    """
    trials = _trials(after, objects)
    lead_before = np.stack([before[rows].mean(axis=0) for rows in objects.classes])
    lead = np.stack([each.mean(axis=0) for each in trials])
    freedom = np.array([len(each) - 1 for each in trials])
    variance = np.stack([each.var(axis=0) for each in trials]) / np.maximum(freedom, 1)[:, None]
    pairs = len(trials) * (len(trials) - 1) / 2
    needed = stats.t.isf(_CHANCE / pairs, 2 * freedom)  # NaN for a class with one trial, which is then never reversed.
    margin = np.maximum(needed, needed[:, None]) * np.sqrt(variance + variance.T) + _ROUNDING
    return (lead_before + lead_before.T > 0) & (lead + lead.T < -margin)
