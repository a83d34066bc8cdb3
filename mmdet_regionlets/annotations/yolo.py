"""YOLO text labels: ``class x y width height`` a line, in fractions of the image."""

import math
import re

from .class_names import Names
from .geometry import around, centred
from .records import LARGEST_FRACTION, BadFile, Box, Record, number

_FRACTION = r'[-+]?([01]?[.,]\d+|[01]\.?|\d(\.\d*)?[eE][-+]?\d+)'
_ROW = re.compile(rf'\s*\d[\d.eE+]*([ \t]+{_FRACTION}(?!\S)){{4}}')


def looks_like_labels(text: str) -> bool:
    """Whether ``text`` starts with a class number and four fractions."""
    return _ROW.match(text) is not None


def _numbers(text: str, line: int) -> list[float]:
    try:
        if math.isfinite(sum(values := list(map(float, text.split())))):
            return values
    except ValueError:
        pass
    return [number(word, f'a value on line {line}') for word in text.split()]


def _has_visibilities(values: list[float]) -> bool:
    """Whether a box is followed by keypoints of x, y and a visibility of 0, 1 or 2."""
    return len(values) > 4 and len(values) % 3 == 1 and all(value in (0, 1, 2) for value in values[6::3])


def _are_keypoints(values: list[float]) -> bool:
    """Whether the first four values, read as a box, hold all the points that follow, which a polygon's rarely do."""
    x1, y1, x2, y2 = centred(values[0], values[1], values[2] / 2, values[3] / 2)
    points = zip(values[4::2], values[5::2], strict=True)
    return min(x1, y1) >= 0 and max(x2, y2) <= 1 and all(x1 <= x <= x2 and y1 <= y <= y2 for x, y in points)


def read(path: str, text: str, names: Names | None) -> tuple[Record, list[bool]]:
    """The record, still without its image, and for each polygon whether it might be a box with keypoints."""
    record, doubts = Record('', path, fractional=True, format='YOLO', numbered=names is None), []
    for line, row in enumerate(text.splitlines(), 1):
        if not (values := _numbers(row, line)):
            continue
        index = values.pop(0)
        if index != int(index) or index < 0 or (names and index not in names.by_index):
            known = f'among the {len(names.by_index)} names of {names.source}' if names else 'a whole number'
            raise BadFile(f'line {line} has class {index:g}, which is not {known}')
        if names and not names.by_index[int(index)].strip():
            raise BadFile(f'line {line} has class {index:g}, whose name in {names.source} is empty')
        if names and names.pose_values:
            if len(values) != 4 + names.pose_values:
                wanted = f'kpt_shape in {names.source} asks for {5 + names.pose_values}'
                raise BadFile(f'line {line} has {len(values) + 1} values, and {wanted}')
            values = values[:4]
        elif _has_visibilities(values):
            raise BadFile(f'line {line} seems to hold keypoints; state their kpt_shape in data.yaml')
        if len(values) < 4 or len(values) % 2:
            raise BadFile(f'line {line} has {len(values) + 1} values; write "class x y width height", or a polygon')
        if max(values) > LARGEST_FRACTION or min(values) < -LARGEST_FRACTION:
            raise BadFile(f"line {line} is not in fractions of the image; divide by the image's width and height")
        if len(values) == 4:
            corners = centred(values[0], values[1], values[2] / 2, values[3] / 2)
        else:
            corners = around(values[::2], values[1::2])
            doubts.append(_are_keypoints(values))
        record.boxes.append(Box(names.by_index[int(index)] if names else str(int(index)), corners))
    return record, doubts
