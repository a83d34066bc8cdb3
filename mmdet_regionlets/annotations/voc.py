"""Pascal VOC XML: one file an image."""

import re
from functools import lru_cache
from typing import Any

from .geometry import around_rotated
from .records import BadFile, Box, Record, flag, number

_CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')
_CHALLENGE = re.compile(r'PASCAL VOC ?(20\d\d)')


@lru_cache(maxsize=1024)
def plain_tag(tag: Any) -> str:
    """Without its namespace, in lower case."""
    return str(tag).rpartition('}')[2].lower()


def _texts(element: Any) -> dict[str, str]:
    return {plain_tag(child.tag): (child.text or '').strip() for child in element}


def _boxes(element: Any, from_one: bool) -> list[Box]:
    """One for each ``<bndbox>`` of an ``<object>``, and those of the objects within it. A ``<part>`` is none."""
    name, difficult, degrees, outlines, inner = '', False, 0.0, [], []
    for child in element:
        if (tag := plain_tag(child.tag)) == 'name':
            name = (child.text or '').strip()
        elif tag == 'bndbox':
            outlines.append({plain_tag(corner.tag): corner.text for corner in child})
        elif tag == 'difficult':
            difficult = flag(child.text, '<difficult>')
        elif tag == 'attributes':  # CVAT stores a box's rotation here.
            for attribute in map(_texts, child):
                if attribute.get('name') == 'rotation':
                    degrees = number(attribute.get('value'), f'the rotation near line {child.sourceline}')
        elif tag == 'object':
            inner += _boxes(child, from_one)
    if not name or not outlines:
        raise BadFile(f'the <object> on line {element.sourceline} needs a <name> and a <bndbox>')
    boxes = []
    for outline in outlines:
        try:
            x1, y1, x2, y2 = [number(outline.get(tag), tag) for tag in _CORNERS]
        except BadFile as error:
            tag, _, rest = str(error).partition(' ')
            raise BadFile(f'<{tag}> near line {element.sourceline} {rest}') from error
        if from_one:
            x1, y1 = (x1 - 1 if x1 >= 1 else x1), (y1 - 1 if y1 >= 1 else y1)
        boxes.append(Box(name, around_rotated((x1, y1, x2, y2), degrees), difficult))
    return boxes + inner


def _objects(element: Any) -> list[Any]:
    """The ``<object>`` elements in ``element``, also within a wrapper such as ``<objects>``."""
    found = []
    for child in element:
        if (tag := plain_tag(child.tag)) == 'object':
            found.append(child)
        elif tag == 'bndbox':
            raise BadFile(f'the <bndbox> on line {child.sourceline} is in no <object>')
        elif tag != 'size' and len(child):
            found += _objects(child)
    return found


def read(path: str, root: Any) -> tuple[Record, str]:
    """The record, still without its image, and the image's path as the file has it."""
    top = {plain_tag(child.tag): child for child in root}
    size = _texts(top.get('size', ()))
    width, height = [round(number(size.get(side) or 0, f'<{side}>')) for side in ('width', 'height')]
    # The challenge's own files count pixels from 1, both ends included. Labelling tools count from 0.
    challenge = _CHALLENGE.search(_texts(top.get('source', ())).get('annotation', ''))
    boxes = [box for element in _objects(root) for box in _boxes(element, challenge is not None)]
    record = Record('', path, boxes, (width, height), voc_year=int(challenge[1]) if challenge else None, format='VOC')
    folder, name = ((top[tag].text or '').strip() if tag in top else '' for tag in ('folder', 'filename'))
    return record, f'/{folder}/{name}'  # <folder> is a mere name from the labeller's machine, and leads nowhere.
