"""Pascal VOC's average precision, and a confusion matrix, on plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray


class ImageResult(NamedTuple):
    """``D`` detections and ``T`` true objects of one image."""

    boxes: ndarray
    scores: ndarray
    labels: ndarray
    true_boxes: ndarray
    true_labels: ndarray
    ignored: ndarray
    """``(T,)``: difficult objects and crowds. Missing one costs nothing, nor does finding it."""
    crowd: ndarray

    def with_detections(self, chosen: ndarray) -> 'ImageResult':
        """The image with only the detections that a mask or indices choose."""
        return self._replace(boxes=self.boxes[chosen], scores=self.scores[chosen], labels=self.labels[chosen])


class Curve(NamedTuple):
    """Recall and precision after each detection of a class, best first."""

    recall: ndarray
    precision: ndarray
    objects: int
    scores: ndarray
    hits: ndarray
    """Whether each detection is right."""

    def average(self, eleven_points: bool) -> float:
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0.0)
        if eleven_points:
            return float(envelope[np.searchsorted(self.recall, np.arange(11) / 10)].mean())
        return float(np.diff(self.recall, prepend=0.0) @ envelope[:-1])


def overlaps_of(image: ImageResult) -> ndarray:
    """``(D, T)``: IoU, but for a crowd the share of the detection that lies in it, as in COCO."""
    a, b = image.boxes.T.astype(float, order='C')[:, None], image.true_boxes.T[:, :, None]  # D innermost is faster.
    shared = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    shared *= np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    detected, true = ((box[2] - box[0]) * (box[3] - box[1]) for box in (a, b))
    return (shared / np.maximum(np.where(image.crowd[:, None], detected, detected + true - shared), 1e-12)).T


def match(image: ImageResult, overlaps: ndarray, threshold: float) -> tuple[ndarray, ndarray]:
    """For each detection, the object that it finds first or -1, and whether it counts at all."""
    found = np.full(len(image.scores), -1)
    if not overlaps.size:
        return found, np.ones(len(found), bool)
    in_crowd = (overlaps[:, image.crowd] >= threshold).any(1)
    overlaps = np.where(image.crowd, 0, overlaps)
    nearest, close = overlaps.argmax(1), overlaps.max(1) >= threshold
    order = np.argsort(-image.scores, kind='stable')
    claims = order[(close & ~image.ignored[nearest])[order]]
    objects, first = np.unique(nearest[claims], return_index=True)
    found[claims[first]] = objects
    return found, (found >= 0) | ~(in_crowd | (close & image.ignored[nearest]))


def match_by_class(image: ImageResult, threshold: float) -> tuple[ndarray, ndarray]:
    """`match`, where a detection can only find an object of its own class."""
    return match(image, overlaps_of(image) * (image.true_labels[:, None] == image.labels).T, threshold)


def object_counts(images: Sequence[ImageResult], classes: int) -> ndarray:
    return np.bincount(np.concatenate([i.true_labels[~i.ignored] for i in images]), minlength=classes)


def split_by_class(scores: ndarray, labels: ndarray, classes: int) -> list[ndarray]:
    """The indices of each class's detections, best first. Equal scores keep their order."""
    order = np.argsort(labels.astype(np.min_scalar_type(classes)), kind='stable')  # Small integers sort by radix.
    parts = np.split(order, np.searchsorted(labels[order], np.arange(1, classes)))
    return [part[np.argsort(-scores[part], kind='stable')] for part in parts]


def precision_recall(images: Sequence[ImageResult], classes: int, threshold: float) -> list[Curve]:
    matches = [match_by_class(image, threshold) for image in images]
    found, counted = (np.concatenate(arrays) for arrays in zip(*matches, strict=True))
    scores, labels = np.concatenate([i.scores for i in images]), np.concatenate([i.labels for i in images])
    curves = []
    for order, objects in zip(split_by_class(scores, labels, classes), object_counts(images, classes), strict=True):
        order = order[counted[order]]
        hits = found[order] >= 0
        recall, precision = hits.cumsum() / max(objects, 1), hits.cumsum() / np.arange(1, len(hits) + 1)
        curves.append(Curve(recall, precision, int(objects), scores[order], hits))
    return curves


def confusion_matrix(images: Sequence[ImageResult], classes: int, min_score: float, threshold: float = 0.5) -> ndarray:
    """Counts by (true class, predicted class). The last row and column are the background."""
    matrix = np.zeros((classes + 1, classes + 1), int)
    for image in images:
        image = image.with_detections(image.scores >= min_score)
        found, counted = match(image, overlaps_of(image), threshold)
        np.add.at(matrix, (np.append(image.true_labels, classes)[found[counted]], image.labels[counted]), 1)
        missed = ~image.ignored
        missed[found[found >= 0]] = False
        np.add.at(matrix, (image.true_labels[missed], classes), 1)
    return matrix
