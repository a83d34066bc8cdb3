"""labelme's JSON: one file an image."""

import math

from .geometry import around, centred, join_pieces
from .ledger import Ledger
from .records import BadFile, Box, Record, flag, number

_WITHOUT_AREA = ('point', 'points', 'line', 'linestrip')
_NO_CLASSES = ('__ignore__', '_background_')  # labelme's own names for regions that are no object.


def _box(shape: dict, kind: str) -> Box:
    points = shape['points']
    if len(points) < 2 or any(not isinstance(point, list) or len(point) != 2 for point in points):
        raise BadFile(f'a {kind} needs two or more "points" of [x, y]')
    xs, ys = ([number(point[axis], 'a value in "points"') for point in points] for axis in (0, 1))
    corners = around(xs, ys)
    if kind == 'circle':  # Its centre, and a point on it.
        radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        corners = centred(xs[0], ys[0], radius, radius)
    name = '' if shape['label'] is None else str(shape['label'])
    return Box(name, corners, flag(shape.get('difficult'), '"difficult"'))


def read(path: str, content: dict, ledger: Ledger) -> tuple[Record, str]:
    """The record, still without its image, and the image's path as the file has it."""
    shapes = []
    for shape in content['shapes']:
        if (kind := shape.get('shape_type') or 'polygon') in _WITHOUT_AREA or shape['label'] in _NO_CLASSES:
            ledger.warn('dropped-shape', path, f'the {kind} {shape["label"]!r} outlines no object, and is dropped')
        else:
            shapes.append((_box(shape, kind), shape.get('group_id') if kind in ('polygon', 'mask') else None))
    width, height = (round(number(content.get(side) or 0, f'"{side}"')) for side in ('imageWidth', 'imageHeight'))
    record = Record('', path, join_pieces(shapes), (width, height), format='labelme', upright=True)
    return record, str(content.get('imagePath') or '')
