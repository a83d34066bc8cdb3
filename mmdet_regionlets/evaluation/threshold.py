"""Precision, recall and F1 at a score threshold, and the threshold with the best F1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .average_precision import Curve


class Counts(NamedTuple):
    """Of the detections that reach a threshold, and of the true objects."""

    right: int
    detections: int
    objects: int

    def figures(self) -> dict[str, float]:
        return {
            'precision': self.right / max(self.detections, 1),
            'recall': self.right / max(self.objects, 1),
            'F1': 2 * self.right / max(self.detections + self.objects, 1),
        }


def counts_at(curves: Sequence[Curve], min_score: float) -> Counts:
    """The sums over the classes of ``curves``."""
    kept = [curve.hits[curve.scores >= min_score] for curve in curves]
    return Counts(sum(int(hits.sum()) for hits in kept), sum(map(len, kept)), sum(curve.objects for curve in curves))


def best_threshold(curves: Sequence[Curve]) -> float | None:
    """The threshold with the best F1 over all objects, or nothing if no detection is right.

    It lies midway between the last score that is kept and the next, which leaves new images the widest margin.
    """
    scores = np.sort(np.concatenate([curve.scores for curve in curves]))
    right = np.sort(np.concatenate([curve.scores[curve.hits] for curve in curves]))
    if not len(right):
        return None
    # The best cut lies just below a right detection, so only those are tried.
    dropped, missed = np.searchsorted(scores, right), np.searchsorted(right, right)
    f1 = 2 * (len(right) - missed) / (len(scores) - dropped + sum(curve.objects for curve in curves))
    best = np.flatnonzero(f1 == f1.max())[-1]
    above, below = right[best], scores[dropped[best] - 1] if dropped[best] else 0
    middles = (round((float(above) + float(below)) / 2, digits) for digits in range(2, 8))
    return next((middle for middle in middles if below < scores.dtype.type(middle) < above), float(above))
