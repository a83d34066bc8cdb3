"""Where detections and labels disagree: the worst images, and the disagreements in which the label is likely wrong."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from .average_precision import Curve, ImageResult, match_by_class, overlaps_of
from .threshold import counts_at

_SAME_PLACE, _TOUCHING = 0.5, 0.1  # IoUs.
_LEAST_RIGHT, _LEAST_PRECISION, _LEAST_RECALL = 3, 0.6, 0.85  # What a class needs for its labels to be doubted.

MISSING_LABEL = 'Label missing?'
OTHER_CLASS = 'Wrong class?'
MISPLACED = 'Box misplaced?'
NOTHING_THERE = 'Nothing there?'


class Outcome(NamedTuple):
    """One image, with the ``D`` detections that reach the threshold, against its ``T`` true objects."""

    image: ImageResult
    right: ndarray
    """``(D,)``"""
    false_alarms: ndarray
    """``(D,)``. A detection on a difficult object or in a crowd is neither this nor right."""
    missed: ndarray
    """``(T,)``"""

    @property
    def errors(self) -> int:
        return int(self.false_alarms.sum() + self.missed.sum())


class Suspect(NamedTuple):
    """A likely labelling mistake. The indices are into the outcomes, and into that outcome's image."""

    kind: str
    confidence: float
    image_index: int
    detection: int | None
    true_object: int | None


def outcome_of(image: ImageResult, min_score: float) -> Outcome:
    image = image.with_detections(image.scores >= min_score)
    found, counted = match_by_class(image, _SAME_PLACE)
    missed = ~image.ignored
    missed[found[found >= 0]] = False
    return Outcome(image, found >= 0, counted & (found < 0), missed)


def worst_images(outcomes: Sequence[Outcome], most: int) -> list[int]:
    """Those with the most errors and, of equals, the fewest right detections. An image without errors is not one."""
    faulty = [index for index, outcome in enumerate(outcomes) if outcome.errors]
    return sorted(faulty, key=lambda index: (-outcomes[index].errors, outcomes[index].right.sum()))[:most]


def suspects(
    images: Sequence[ImageResult], outcomes: Sequence[Outcome], curves: Sequence[Curve], min_score: float
) -> list[Suspect]:
    """Likely labelling mistakes, the likeliest first. Only classes that the detector knows well are doubted."""
    sure, recall = np.full(len(curves), np.inf), np.zeros(len(curves))
    for label, curve in enumerate(curves):
        counts = counts_at([curve], min_score)
        if counts.right >= _LEAST_RIGHT and counts.figures()['precision'] >= _LEAST_PRECISION:
            usual = np.quantile(curve.scores[curve.hits][: counts.right], 0.25)
            sure[label], recall[label] = min(usual, (1 + min_score) / 2), counts.figures()['recall']
    found: list[Suspect] = []
    for index, (image, outcome) in enumerate(zip(images, outcomes, strict=True)):
        if outcome.errors:
            found += [*_sure_false_alarms(index, outcome, sure), *_unseen_objects(index, image, outcome, recall)]
    return sorted(found, key=lambda suspect: -suspect.confidence)


def _sure_false_alarms(index: int, outcome: Outcome, sure: ndarray) -> Iterator[Suspect]:
    """``sure`` is, by class, a score that most right detections reach."""
    image = outcome.image
    detections = np.flatnonzero(outcome.false_alarms & (image.scores >= sure[image.labels]))
    for detection, overlaps in zip(detections, overlaps_of(image.with_detections(detections)), strict=True):
        score = float(image.scores[detection])
        if overlaps.max(initial=0) < _TOUCHING:
            if not _lies_in_a_true_box(image, int(detection)):
                yield Suspect(MISSING_LABEL, score, index, int(detection), None)
        elif outcome.missed[nearest := int(overlaps.argmax())]:
            same_class = image.true_labels[nearest] == image.labels[detection]
            if same_class or overlaps[nearest] >= _SAME_PLACE:
                yield Suspect(MISPLACED if same_class else OTHER_CLASS, score, index, int(detection), nearest)


def _lies_in_a_true_box(image: ImageResult, detection: int) -> bool:
    """Of its own class. The detector has then found a part of a labelled object."""
    as_crowds = image.with_detections(np.array([detection]))._replace(crowd=np.ones_like(image.crowd))
    return bool((overlaps_of(as_crowds)[0, image.true_labels == image.labels[detection]] > 0.9).any())


def _unseen_objects(index: int, image: ImageResult, outcome: Outcome, recall: ndarray) -> Iterator[Suspect]:
    """Objects of a class that is seldom missed, which not even a detection below the threshold touches."""
    doubted = np.flatnonzero(outcome.missed & (recall[image.true_labels] >= _LEAST_RECALL))
    if len(doubted):
        for each in doubted[overlaps_of(image)[:, doubted].max(0, initial=0) < _TOUCHING]:
            # Halved, since a hard object explains this more often than it explains a sure detection.
            yield Suspect(NOTHING_THERE, float(recall[image.true_labels[each]]) / 2, index, None, int(each))
