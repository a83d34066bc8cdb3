"""The plots of a run folder."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from ..evaluation.average_precision import Curve
from ..evaluation.summary import history_lines

_MOST_CLASSES = 80  # More rows than this cannot be read; the most frequent classes are shown.
_MOST_LINES = 20


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    # Class names are text, not formulas; and a glyph that the font lacks is no reason for a warning.
    with matplotlib.rc_context({'text.parse_math': False}), warnings.catch_warnings():
        warnings.filterwarnings('ignore', 'Glyph')
        figure = Figure((width, height), dpi=110, layout='constrained')
        yield figure
        figure.savefig(path)


def _frequent(counts: Sequence[int] | np.ndarray, most: int) -> list[int]:
    return sorted(int(index) for index in np.argsort(counts)[::-1][:most] if counts[index])


def _short(name: str) -> str:
    return name if len(name) <= 24 else f'{name[:23]}…'


def plot_history(path: Path, history: Sequence[dict[str, Any]]) -> None:
    with _figure(path, 10, 4) as figure:
        panels = ('Training loss', '-', None), ('Validation', 'o-', 1)
        for axes, lines, (title, style, top) in zip(figure.subplots(1, 2), history_lines(history), panels, strict=True):
            for key, points in lines.items():
                axes.plot(*zip(*points, strict=True), style, label=key)
            axes.set(title=title, xlabel='step', ylim=(0, top))
            axes.grid(alpha=0.3)
            if axes.lines:
                axes.legend()


def plot_precision_recall(path: Path, classes: Sequence[str], curves: Sequence[Curve]) -> None:
    with _figure(path, 7.5, 5) as figure:
        axes, shown = figure.subplots(), _frequent([curve.objects for curve in curves], _MOST_LINES)
        for order, index in enumerate(shown):
            recall, precision = curves[index][:2]
            axes.plot(
                np.append(0, recall),
                np.append(precision[:1] if len(precision) else 0, precision),
                '-' if order < 10 else '--',
            )
        axes.set(title='Precision and recall at IoU 0.5', xlabel='recall', ylabel='precision')
        axes.set(xlim=(0, 1.01), ylim=(0, 1.02))
        axes.grid(alpha=0.3)
        figure.legend(axes.lines, [_short(classes[index]) for index in shown], loc='outside right upper')


def plot_ap_by_class(path: Path, classes: Sequence[str], curves: Sequence[Curve], eleven_points: bool) -> None:
    shown = _frequent([curve.objects for curve in curves], _MOST_CLASSES)
    scores = sorted((100 * curves[index].average(eleven_points), index) for index in shown)
    with _figure(path, 7, 1.2 + 0.25 * len(shown)) as figure:
        axes = figure.subplots()
        axes.bar_label(axes.barh(range(len(shown)), [score for score, _ in scores]), fmt='%.1f', padding=2)
        axes.set_yticks(range(len(shown)), [f'{_short(classes[i])} ({curves[i].objects})' for _, i in scores])
        axes.set(title='AP50 by class (objects)', xlim=(0, 110), xticks=range(0, 101, 20))


def plot_confusion(path: Path, classes: Sequence[str], matrix: np.ndarray, min_score: float) -> None:
    shown = [*_frequent((matrix.sum(0) + matrix.sum(1))[:-1], _MOST_CLASSES), len(classes)]
    matrix, names = matrix[np.ix_(shown, shown)], [_short([*classes, 'background'][index]) for index in shown]
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    with _figure(path, *[4 + 0.25 * len(shown)] * 2) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap='Blues', vmin=0, vmax=1)
        for row, column in zip(*matrix.nonzero(), strict=True):
            colour = 'white' if shares[row, column] > 0.5 else 'black'
            axes.text(column, row, str(matrix[row, column]), ha='center', va='center', color=colour, size=8)
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
        axes.set(title=f'Scores from {min_score}, IoU from 0.5', xlabel='predicted', ylabel='true')
