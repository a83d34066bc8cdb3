"""Line charts as SVG."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .markup import Markup, name_of, tag

COLOURS = ('#2f6fde', '#e8830c', '#1a9e6e', '#d9435f', '#8a5fd6', '#1aa3bd', '#a8792f', '#d65fb4', '#7d9c1f', '#7c8799')

_WIDTH, _HEIGHT = 540, 290
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 516, 10, 248  # Of the area within the axes.
_MOST_POINTS, _MOST_DOTS = 300, 30


def line_chart(
    title: str,
    lines: Sequence[tuple[str, Any]],
    x_name: str,
    y_top: float | None = None,
    x_end: float | None = None,
    marked_x: float | None = None,
) -> Markup:
    """``lines`` are names with their ``(N, 2)`` points, and as many are drawn as there are `COLOURS`.

    Both axes start at zero, and by default end where the points do.
    """
    named = [(name, _thinned(points)) for name, points in lines[: len(COLOURS)]]
    largest = np.concatenate([np.zeros((1, 2)), *(points for _, points in named)]).max(0)
    x_end, y_top = x_end or largest[0] or 1, y_top or 1.05 * largest[1] or 1

    def x_of(value: float) -> str:
        return f'{_LEFT + (_RIGHT - _LEFT) * value / x_end:.1f}'

    def y_of(value: float) -> str:
        return f'{_BOTTOM - (_BOTTOM - _TOP) * value / y_top:.1f}'

    parts = [tag('text', x_name, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 5, text_anchor='middle')]
    for x in _ticks(x_end):
        parts.append(tag('line', x1=x_of(x), x2=x_of(x), y1=_TOP, y2=_BOTTOM))
        parts.append(tag('text', f'{x:g}', x=x_of(x), y=_BOTTOM + 17, text_anchor='middle'))
    for y in _ticks(y_top):
        parts.append(tag('line', x1=_LEFT, x2=_RIGHT, y1=y_of(y), y2=y_of(y)))
        parts.append(tag('text', f'{y:g}', x=_LEFT - 7, y=y_of(y), dy=4, text_anchor='end'))
    if marked_x is not None:
        dashed = 'stroke: var(--ink); stroke-dasharray: 4 4'
        parts.append(tag('line', x1=x_of(marked_x), x2=x_of(marked_x), y1=_TOP, y2=_BOTTOM, style=dashed))
    keys = []
    for (name, points), colour in zip(named, COLOURS, strict=False):
        line = tag('polyline', points=' '.join(f'{x_of(x)},{y_of(y)}' for x, y in points))
        dots = [tag('circle', cx=x_of(x), cy=y_of(y), r=3) for x, y in points if len(points) <= _MOST_DOTS]
        parts.append(tag('g', line, *dots, color=colour))
        keys.append(tag('span', tag('i'), name_of(name), style=f'--hue: {colour}'))
    chart = tag('svg', *parts, class_='chart', viewBox=f'0 0 {_WIDTH} {_HEIGHT}', role='img', aria_label=title)
    return tag('figure', tag('h3', title), chart, tag('div', *keys, class_='key'))


def _thinned(points: Any) -> np.ndarray:
    points = np.asarray(points, float).reshape(-1, 2)
    points = points[np.isfinite(points).all(1)]
    return points[np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round().astype(int)]


def _ticks(end: float) -> list[float]:
    """Up to seven round numbers from zero."""
    unit = 10 ** math.floor(math.log10(end / 6))
    step = next(unit * factor for factor in (1, 2, 5, 10) if end / (unit * factor) <= 6.001)
    return [index * step for index in range(int(end / step + 1e-6) + 1)]
