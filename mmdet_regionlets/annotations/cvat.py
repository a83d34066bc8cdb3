"""CVAT's own XML, as "CVAT for images 1.1" exports it: one file for all images."""

from collections import Counter, defaultdict
from typing import Any

from .geometry import around, around_ellipse, around_rotated, join_pieces
from .ledger import Ledger
from .matching import Finder
from .naming import meaning
from .records import BadFile, Box, Corners, Record, number


def _numbers(element: Any, *names: str) -> list[float]:
    return [number(element.get(name), f'{name} on line {element.sourceline}') for name in names]


def _corners(shape: Any) -> Corners | None:
    """None for a shape that outlines no object: a point, a line, a skeleton or a tag."""
    (degrees,) = _numbers(shape, 'rotation') if shape.get('rotation') else (0.0,)
    if shape.tag == 'box':
        x1, y1, x2, y2 = _numbers(shape, 'xtl', 'ytl', 'xbr', 'ybr')
        return around_rotated((x1, y1, x2, y2), degrees)
    if shape.tag == 'ellipse':
        x, y, a, b = _numbers(shape, 'cx', 'cy', 'rx', 'ry')
        return around_ellipse(x, y, a, b, degrees)
    if shape.tag == 'mask':
        left, top, width, height = _numbers(shape, 'left', 'top', 'width', 'height')
        return left, top, left + width, top + height
    if shape.tag == 'polygon':
        words = shape.get('points', '').replace(';', ',').split(',')
        values = [number(word, f'a point on line {shape.sourceline}') for word in words]
        if len(values) % 2:
            raise BadFile(f'the points on line {shape.sourceline} are not pairs such as "1,2;3,4"')
        return around(values[::2], values[1::2])
    return None


def read(path: str, root: Any, finder: Finder, ledger: Ledger) -> list[Record]:
    if root.find('track') is not None:
        raise BadFile('it holds the tracks of "CVAT for video"; export the task as "CVAT for images"')
    subsets: dict[str, list[tuple[str, Record]]] = defaultdict(list)
    dropped = Counter[str]()
    for image in root.iterchildren('image'):
        shapes = []
        for shape in image:
            if (corners := _corners(shape)) is None:
                dropped[shape.tag] += 1
            else:
                group = shape.get('group_id') if shape.tag in ('polygon', 'mask') else None
                shapes.append((Box(shape.get('label', ''), corners), None if group == '0' else group))
        if not image.get('name'):
            raise BadFile(f'the <image> on line {image.sourceline} has no name')
        width, height = map(round, _numbers(image, 'width', 'height')) if image.get('width') else (0, 0)
        subset = image.get('subset', '')
        split = subset if meaning(subset) else ''
        record = Record('', path, join_pieces(shapes), (width, height), format='CVAT', split=split)
        subsets[subset].append((image.get('name'), record))
    for tag, count in dropped.items():
        ledger.warn('dropped-shape', path, f'its {count} <{tag}> outline no object, and are dropped')
    for subset, entries in subsets.items():
        images = finder.named((name for name, _ in entries), path, subset)
        for name, record in entries:
            record.image = images.get(name, '')
    return [record for entries in subsets.values() for _, record in entries if record.image]
