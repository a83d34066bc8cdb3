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


class Curve(NamedTuple):
    """Recall and precision after each detection of a class, best first."""

    recall: ndarray
    precision: ndarray
    objects: int

    def average(self, eleven_points: bool) -> float:
        envelope = np.append(np.maximum.accumulate(self.precision[::-1])[::-1], 0.0)
        if eleven_points:
            return float(envelope[np.searchsorted(self.recall, np.arange(11) / 10)].mean())
        return float(np.diff(self.recall, prepend=0.0) @ envelope[:-1])


def _overlaps(image: ImageResult) -> ndarray:
    """``(D, T)``: IoU, but for a crowd the share of the detection that lies in it, as in COCO."""
    a, b = image.boxes[:, None].astype(float), image.true_boxes[None]
    shared = (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    own, true = ((box[..., 2:] - box[..., :2]).prod(-1) for box in (a, b))
    return shared / np.where(image.crowd, own, own + true - shared).clip(1e-12)


def _match(image: ImageResult, overlaps: ndarray, threshold: float) -> tuple[ndarray, ndarray]:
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


def precision_recall(images: Sequence[ImageResult], classes: int, threshold: float) -> list[Curve]:
    matches = [_match(i, _overlaps(i) * (i.labels[:, None] == i.true_labels), threshold) for i in images]
    found, counted = (np.concatenate(arrays) for arrays in zip(*matches, strict=True))
    scores, labels = np.concatenate([i.scores for i in images]), np.concatenate([i.labels for i in images])
    objects = np.bincount(np.concatenate([i.true_labels[~i.ignored] for i in images]), minlength=classes)
    order = np.flatnonzero(counted)
    order = order[np.lexsort((-scores[order], labels[order]))]
    by_class = np.split(found[order] >= 0, np.searchsorted(labels[order], np.arange(1, classes)))
    return [
        Curve(hits.cumsum() / max(count, 1), hits.cumsum() / np.arange(1, len(hits) + 1), int(count))
        for hits, count in zip(by_class, objects, strict=True)
    ]


def confusion_matrix(images: Sequence[ImageResult], classes: int, min_score: float, threshold: float = 0.5) -> ndarray:
    """Counts by (true class, predicted class). The last row and column are the background."""
    matrix = np.zeros((classes + 1, classes + 1), int)
    for image in images:
        sure = image.scores >= min_score
        image = image._replace(boxes=image.boxes[sure], scores=image.scores[sure], labels=image.labels[sure])
        found, counted = _match(image, _overlaps(image), threshold)
        np.add.at(matrix, (np.append(image.true_labels, classes)[found[counted]], image.labels[counted]), 1)
        missed = ~image.ignored
        missed[found[found >= 0]] = False
        np.add.at(matrix, (image.true_labels[missed], classes), 1)
    return matrix
