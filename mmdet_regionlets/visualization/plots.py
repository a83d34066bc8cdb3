"""The plots of a run folder."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text

from ..evaluation.average_precision import Curve
from ..evaluation.summary import history_lines
from .lettering import runs_of

_MOST_CLASSES = 80  # More rows than this cannot be read; the most frequent classes are shown.
_MOST_LINES = 20
_SHAPES_TEXT = matplotlib.__version_info__ >= (3, 11)  # Earlier releases write every script from left to right.


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context({'text.parse_math': False}):  # Class names are text, not formulas.
        figure = Figure((width, height), dpi=110, layout='constrained')
        yield figure
        figure.savefig(path)


def _frequent(counts: Sequence[int] | np.ndarray, most: int) -> list[int]:
    return sorted(int(index) for index in np.argsort(counts)[::-1][:most] if counts[index])


def _write_names(texts: Iterable[Text], classes: Sequence[str], labels: Iterable[int]) -> None:
    """Each in a font that has its letters. Where there is none, the class's number stands for it."""
    for text, label in zip(texts, labels, strict=True):
        name = unicodedata.normalize('NFC', ' '.join(classes[label].split()))
        name = name if len(name) <= 24 else f'{name[:21]}...'
        runs = runs_of(name) or ()
        is_backwards = not _SHAPES_TEXT and any(unicodedata.bidirectional(letter) in ('R', 'AL') for letter in name)
        if len(runs) == 1 and not is_backwards:
            text.set(text=name, fontproperties=FontProperties(fname=runs[0][1], size=text.get_fontsize()))
        else:
            text.set_text(f'#{label}')


def _name_ticks(axis: Axis, classes: Sequence[str], labels: Sequence[int], **style: Any) -> None:
    axis.set_ticks(range(len(labels)))
    _write_names(texts := axis.get_ticklabels(), classes, labels)
    # Without this, matplotlib would replace the names by the ticks' numbers when it draws.
    axis.set_ticklabels([text.get_text() for text in texts], **style)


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
        legend = figure.legend(axes.lines, [*map(str, shown)], loc='outside right upper')
        _write_names(legend.get_texts(), classes, shown)


def plot_ap_by_class(path: Path, classes: Sequence[str], curves: Sequence[Curve], eleven_points: bool) -> None:
    shown = _frequent([curve.objects for curve in curves], _MOST_CLASSES)
    scores = sorted((100 * curves[index].average(eleven_points), index) for index in shown)
    with _figure(path, 7, 1.2 + 0.25 * len(shown)) as figure:
        axes = figure.subplots()
        bars = axes.barh(range(len(shown)), [score for score, _ in scores])
        axes.bar_label(bars, [f'{score:.1f} ({curves[index].objects})' for score, index in scores], padding=2)
        _name_ticks(axes.yaxis, classes, [index for _, index in scores])
        axes.set(title='AP50 by class (objects)', xlim=(0, 125), xticks=range(0, 101, 20))


def plot_confusion(path: Path, classes: Sequence[str], matrix: np.ndarray, min_score: float) -> None:
    shown = [*_frequent((matrix.sum(0) + matrix.sum(1))[:-1], _MOST_CLASSES), len(classes)]
    matrix, names = matrix[np.ix_(shown, shown)], [*classes, 'background']
    shares = matrix / matrix.sum(1, keepdims=True).clip(1)
    with _figure(path, *[4 + 0.25 * len(shown)] * 2) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap='Blues', vmin=0, vmax=1)
        for row, column in zip(*matrix.nonzero(), strict=True):
            colour = 'white' if shares[row, column] > 0.5 else 'black'
            axes.text(column, row, str(matrix[row, column]), ha='center', va='center', color=colour, size=8)
        _name_ticks(axes.xaxis, names, shown, rotation=90)
        _name_ticks(axes.yaxis, names, shown)
        axes.set(title=f'Scores from {min_score}, IoU from 0.5', xlabel='predicted', ylabel='true')
