"""COCO's average precision over the IoUs 0.50 to 0.95, equal to that of pycocotools for boxes of all sizes."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from .average_precision import ImageResult, object_counts, overlaps_of, split_by_class

_IOUS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_ALL_IOUS = (1 << len(_IOUS)) - 1  # A set of IoU thresholds is a number with one bit for each.
_COCO_LIMIT = 100
_DETECTIONS_FOR_EACH_OBJECT = 3


def detection_limit(images: Sequence[ImageResult]) -> int:
    """How many detections of one class count in one image: COCO's 100, or more where an image is dense."""
    most = max((np.bincount(image.true_labels).max(initial=0) for image in images), default=0)
    return max(_COCO_LIMIT, _DETECTIONS_FOR_EACH_OBJECT * int(most))


def coco_average_precision(images: Sequence[ImageResult], classes: int) -> ndarray:
    """``(classes, 10)``: the AP of each class at each IoU. A class without objects has NaN."""
    limit = detection_limit(images)
    images = [_best_first(image, limit) for image in images]
    hits, ignored = (np.concatenate(sets) for sets in zip(*map(_match, images), strict=True))
    scores, labels = np.concatenate([i.scores for i in images]), np.concatenate([i.labels for i in images])
    precisions, objects = np.full((classes, len(_IOUS)), np.nan), object_counts(images, classes)
    for label, order in enumerate(split_by_class(scores, labels, classes)):
        if objects[label]:
            class_hits, class_ignored = hits[order], ignored[order]
            for index in range(len(_IOUS)):
                counted = class_hits[class_ignored & (1 << index) == 0]
                precisions[label, index] = _average(np.flatnonzero(counted & (1 << index)), objects[label])
    return precisions


def _best_first(image: ImageResult, limit: int) -> ImageResult:
    """The image with its detections by falling score, and at most ``limit`` of each class."""
    order = np.argsort(-image.scores, kind='stable')
    for label in np.flatnonzero(np.bincount(image.labels) > limit):
        order = np.delete(order, np.flatnonzero(image.labels[order] == label)[limit:])
    return image.with_detections(order)


def _match(image: ImageResult) -> tuple[ndarray, ndarray]:
    """For each detection, the IoU thresholds at which it finds an object, and those at which it is ignored.

    The detections choose in turn. Each takes the free object that it overlaps most, and an ignored one only if no
    other is left. One pass over the close pairs settles all ten thresholds.
    """
    overlaps = overlaps_of(image)
    detections, objects = np.nonzero((overlaps >= _IOUS[0]) & (image.labels[:, None] == image.true_labels))
    ious = overlaps[detections, objects]
    order = np.lexsort((-objects, -ious, image.ignored[objects], detections))  # Of equals, pycocotools takes the last.
    reached = (1 << np.searchsorted(_IOUS, ious, 'right')) - 1
    hits, ignored = np.zeros((2, len(image.scores)), np.int16)
    unsettled, free = [_ALL_IOUS] * len(image.scores), [_ALL_IOUS] * len(image.true_labels)
    for detection, target, close in np.stack([detections, objects, reached], 1)[order].tolist():
        if matched := close & unsettled[detection] & free[target]:
            unsettled[detection] ^= matched
            if not image.crowd[target]:  # Any number of detections may lie in a crowd.
                free[target] ^= matched
            (ignored if image.ignored[target] else hits)[detection] |= matched
    return hits, ignored


def _average(ranks: ndarray, objects: int) -> float:
    """The mean precision at 101 levels of recall, from the ranks of the right detections among all."""
    found = np.arange(1, len(ranks) + 1)
    envelope = np.append(np.maximum.accumulate((found / (ranks + 1))[::-1])[::-1], 0.0)
    return float(envelope[np.searchsorted(found / objects, _RECALLS)].mean())
