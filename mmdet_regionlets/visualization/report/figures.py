"""The report's sections of numbers: the summary, the curves, and the table of classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...evaluation.average_precision import Curve, confusion_matrix
from ...evaluation.summary import AT_THRESHOLD, headline, history_lines, means
from ...evaluation.threshold import Counts, counts_at
from ...evaluation.voc_metric import Evaluation
from .charts import COLOURS, line_chart
from .markup import Markup, joined, name_of, table, tag

_MOST_CLASSES, _MOST_CONFUSIONS = 200, 10


def summary(metrics: Mapping[str, Any], evaluation: Evaluation | None, remarks: Sequence[str]) -> Markup:
    """``remarks`` say what was measured, and how far to trust it."""
    figures = means(metrics) | {key: metrics[key] for key in AT_THRESHOLD if key in metrics}
    tiles = [tag('div', tag('b', f'{100 * value:.1f}'), key) for key, value in figures.items()]
    notes = [headline(metrics)] if metrics and not figures else []
    if evaluation:
        tiles.append(tag('div', tag('b', f'{evaluation.min_score:g}'), 'threshold'))
        right, detections, objects = counts_at(evaluation.curves, evaluation.min_score)
        origin = ', which gives the best F1 on these images,' if evaluation.is_chosen else ''
        points = " They use VOC2007's 11 points." if metrics.get('AP_method') == '11 points' else ''
        notes = [
            f'At a threshold of {evaluation.min_score:g}{origin} the detector finds {right:,} of {objects:,} objects, '
            f'with {_counted(detections - right, "false alarm")}. A box counts from an IoU of 0.5.',
            "mAP is COCO's mean over the IoUs 0.50 to 0.95, which rewards tight boxes. "
            f"The other kinds are Pascal VOC's, each at one IoU.{points}",
        ]
    above, below = (joined(tag('p', line) for line in lines) for lines in (remarks, notes))
    return joined([above, tag('div', *tiles, class_='tiles'), below])


def _counted(number: int, noun: str) -> str:
    return f'{number:,} {noun}{"" if number == 1 else "s"}'


def history(rows: Sequence[Mapping[str, Any]], best_step: int | None) -> Markup:
    losses, scores = history_lines(rows)
    charts = [line_chart('Training loss', list(losses.items()), 'step')] if losses else []
    if scores:
        percent = [(key, np.multiply(points, (1, 100))) for key, points in scores.items()]
        title = 'Validation' if best_step is None else 'Validation (dashed: the best weights)'
        charts.append(line_chart(title, percent, 'step', 100, marked_x=best_step))
    return tag('div', *charts, class_='grid')


def curves(evaluation: Evaluation) -> Markup:
    present = [label for label, curve in enumerate(evaluation.curves) if curve.objects]
    shown = sorted(present, key=lambda label: -evaluation.curves[label].objects)[: len(COLOURS)]
    lines = [(evaluation.classes[label], _envelope(evaluation.curves[label])) for label in shown]
    which = 'by class' if len(shown) == len(present) else f'of the {len(shown)} most frequent classes'
    thresholds = np.linspace(0, 1, 101)
    scores = np.sort(np.concatenate([curve.scores for curve in evaluation.curves]))
    right = np.sort(np.concatenate([curve.scores[curve.hits] for curve in evaluation.curves]))
    objects = sum(curve.objects for curve in evaluation.curves)
    kept = [len(each) - np.searchsorted(each, thresholds) for each in (right, scores)]
    counted = zip(thresholds, *kept, strict=True)
    rates = {x: Counts(hits, detections, objects).figures() for x, hits, detections in counted if detections}
    by_threshold = [(key, [(x, 100 * each[key]) for x, each in rates.items()]) for key in AT_THRESHOLD]
    return tag(
        'div',
        line_chart(f'Precision {which}', lines, 'recall', 100, 100),
        line_chart(
            'All classes (dashed: the threshold in use)', by_threshold, 'score threshold', 100, 1, evaluation.min_score
        ),
        class_='grid',
    )


def _envelope(curve: Curve) -> np.ndarray:
    """The best precision at each recall or beyond, in percent."""
    recall, precision = curve.recall[curve.hits], np.maximum.accumulate(curve.precision[curve.hits][::-1])[::-1]
    return 100 * np.stack([np.append(0, recall), np.append(precision.max(initial=0), precision)], 1)


def classes(metrics: Mapping[str, Any], evaluation: Evaluation) -> Markup:
    counts = [counts_at([curve], evaluation.min_score) for curve in evaluation.curves]
    rows = [(name, each) for name, each in zip(evaluation.classes, counts, strict=True) if any(each)]
    rows.sort(key=lambda row: metrics.get(f'AP/{row[0]}', np.inf))
    columns = 'AP', 'AP50', *AT_THRESHOLD

    def cell(column: str, name: str) -> str:
        if (value := metrics.get(f'{column}/{name}')) is None:
            return '–'
        figure = f'{100 * value:.1f}'
        return tag('span', figure, class_='bar', style=f'--share: {figure}%') if column == 'AP' else figure

    body = [
        [name_of(name), objects, *(cell(column, name) for column in columns), objects - right, detections - right]
        for name, (right, detections, objects) in rows[:_MOST_CLASSES]
    ]
    cut = f' These are {len(body)} of {len(rows):,}; the log has the figures of all.' if len(body) < len(rows) else ''
    header = 'class', 'objects', *columns, 'missed', 'false alarms'
    return joined([tag('p', f'The weakest class comes first.{cut}'), table(header, body), _confusions(evaluation)])


def _confusions(evaluation: Evaluation) -> Markup:
    names = evaluation.classes
    matrix = confusion_matrix(evaluation.images, len(names), evaluation.min_score)[:-1, :-1]
    pairs = [(true, taken) for true, taken in zip(*matrix.nonzero(), strict=True) if true != taken]
    pairs = sorted(pairs, key=lambda pair: -matrix[pair])[:_MOST_CONFUSIONS]
    rows = [[name_of(names[true]), name_of(names[taken]), matrix[true, taken]] for true, taken in pairs]
    if not rows:
        return Markup()
    return joined([tag('h3', 'Most often confused'), table(('labelled', 'detected as', 'times'), rows, 'words')])
