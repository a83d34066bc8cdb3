"""The report's sections of pictures: the worst images, likely labelling mistakes, and the learned regions."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from ...evaluation.mistakes import Outcome, Suspect, suspects, worst_images
from ...evaluation.voc_metric import Evaluation
from .markup import Markup, joined, name_of, tag
from .scenes import Mark, Scene, Scenes

_MOST_IMAGES, _MOST_SUSPECTS = 8, 12
_OBJECTS_ACROSS = 30  # An image that is wider than this many of its objects is shown in part.
_WIDE = 480  # Pixels of a picture that gets the page's whole width.
_CONTEXT = 2.5  # The side of a close-up, in sides of its boxes.
_KEY = {'right': 'right', 'false': 'false alarm', 'missed': 'missed', 'ignored': 'difficult or a crowd: not counted'}
_UNREADABLE = tag('p', 'The image cannot be read any more.')


def worst(evaluation: Evaluation, outcomes: Sequence[Outcome]) -> Markup:
    scenes, figures = Scenes('worst'), []
    for index in worst_images(outcomes, _MOST_IMAGES):
        outcome, path = outcomes[index], evaluation.paths[index]
        scene = scenes.cut(path, *_thick_of_errors(outcome))
        pictures = _UNREADABLE
        if scene:
            sides = _true_marks(outcome, evaluation.classes), _detected_marks(outcome, evaluation.classes)
            pictures = tag('div', *map(scene.draw, sides), class_='pair')
        missed, false_alarms, right = outcome.missed.sum(), outcome.false_alarms.sum(), outcome.right.sum()
        counts = f': missed {missed}, false alarms {false_alarms}, right {right}'
        part = '' if not scene or scene.is_whole else '. A part is shown.'
        caption = tag('figcaption', tag('b', _file(path)), counts, part)
        is_wide = scene and scene.window[2] >= max(_WIDE, scene.window[3])
        figures.append(tag('figure', pictures, caption, class_='wide' if is_wide else ''))
    if not figures:
        return tag('p', 'No image has a missed object or a false alarm.')
    faulty = sum(bool(outcome.errors) for outcome in outcomes)
    intro = f'Images with errors: {faulty:,} of {len(outcomes):,}. True boxes are on the left, detections on the right.'
    key = tag('div', *(tag('span', tag('i'), words, class_=style) for style, words in _KEY.items()), class_='key')
    return joined([tag('p', intro), key, tag('div', *figures, class_='grid', style='--least: 520px')])


def labels(evaluation: Evaluation, outcomes: Sequence[Outcome]) -> Markup:
    found = suspects(evaluation.images, outcomes, evaluation.curves, evaluation.min_score)
    if not found:
        return tag('p', 'None stands out. Only labels of classes that the detector knows well are doubted.')
    scenes = Scenes('labels')
    figures = [_suspect(each, evaluation, outcomes[each.image_index], scenes) for each in found[:_MOST_SUSPECTS]]
    intro = (
        'Here the detector is sure, and the labels say otherwise. Either may be wrong, so look before you edit. '
        f'Labels are yellow and detections red. Shown: {len(figures)} of {len(found):,}, the likeliest first.'
    )
    return joined([tag('p', intro), tag('div', *figures, class_='grid small')])


def regions(detections: Iterable[tuple[str, Mapping[str, Any]]]) -> Markup:
    """From the paths of images, each with a detection of `Predictor` that has its ``regions``."""
    scenes, figures = Scenes('regions'), []
    for path, detection in detections:
        mark = Mark(detection['box'], 'right', detection['name'], detection['score'])
        if scene := _close_up(scenes, path, [mark], 1.8):
            figures.append(tag('figure', scene.draw([mark], detection['regions']), tag('figcaption', _file(path))))
    intro = (
        'What the RoI extractor read for the best detection in an image. Each outline is a region, and each dot a '
        'sample point, from black where the gate is most closed to white where it is most open.'
    )
    return joined([tag('p', intro if figures else 'Nothing was detected.'), tag('div', *figures, class_='grid small')])


def _suspect(suspect: Suspect, evaluation: Evaluation, outcome: Outcome, scenes: Scenes) -> Markup:
    path, marks, words = evaluation.paths[suspect.image_index], [], []
    if suspect.true_object is not None:
        marks.append(_true_marks(outcome, evaluation.classes)[suspect.true_object])
        words += [' Labelled ', name_of(marks[-1].name), '.']
    if suspect.detection is not None:
        marks.append(_detected_marks(outcome, evaluation.classes)[suspect.detection])
        words += [' Detected ', name_of(marks[-1].name), '.']
    scene = _close_up(scenes, path, marks, _CONTEXT)
    place = joined([_file(path), ' at ', ', '.join(f'{value:.0f}' for value in marks[0].box)])
    caption = tag('figcaption', tag('b', suspect.kind), *words, tag('div', place))
    return tag('figure', scene.draw(marks) if scene else _UNREADABLE, caption)


def _file(path: str) -> Markup:
    return name_of('/'.join(PurePath(path).parts[-2:]))  # A report may be passed on, so it has no whole paths.


def _true_marks(outcome: Outcome, classes: Sequence[str]) -> list[Mark]:
    image = outcome.image
    styles = np.select([outcome.missed, image.ignored], ['missed', 'ignored'], 'right')
    rows = zip(image.true_boxes.tolist(), styles, image.true_labels, strict=True)
    return [Mark(box, style, classes[label]) for box, style, label in rows]


def _detected_marks(outcome: Outcome, classes: Sequence[str]) -> list[Mark]:
    image = outcome.image
    styles = np.select([outcome.right, outcome.false_alarms], ['right', 'false'], 'ignored')
    rows = zip(image.boxes.tolist(), styles, image.labels, image.scores.tolist(), strict=True)
    return [Mark(box, style, classes[label], score) for box, style, label, score in rows]


def _close_up(scenes: Scenes, path: str, marks: Sequence[Mark], context: float) -> Scene | None:
    corners = np.reshape([mark.box for mark in marks], (-1, 2))
    start, end = corners.min(0), corners.max(0)
    return scenes.cut(path, ((start + end) / 2).tolist(), max(48, context * (end - start).max()))


def _thick_of_errors(outcome: Outcome) -> tuple[list[float], float]:
    """The centre and the side of a square that holds many of the errors, and in which they can be seen."""
    boxes = np.concatenate([outcome.image.true_boxes[outcome.missed], outcome.image.boxes[outcome.false_alarms]])
    side = max(640, _OBJECTS_ACROSS * float(np.median((boxes[:, 2:] - boxes[:, :2]).max(1))))
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    tried = centres[:: -(-len(centres) // 100)]
    neighbours = (abs(tried[:, None] - centres).max(2) < side / 2).sum(1)
    return tried[neighbours.argmax()].tolist(), side
