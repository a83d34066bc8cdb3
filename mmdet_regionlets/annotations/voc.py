"""Pascal VOC XML."""

import os
import re
from typing import Any

from lxml import etree

from .files import Files, fold, read_bytes, reporting, stem
from .per_image import LabelledImages
from .records import BadFile, Box, Part, Problems, Record, flag, number
from .splits import meaning

_CORNERS = ('xmin', 'ymin', 'xmax', 'ymax')
_CHALLENGE = re.compile(r'PASCAL VOC ?(20\d\d)')
_PARSER = etree.XMLParser(resolve_entities='internal', no_network=True, remove_comments=True, remove_pis=True)


def _parse(path: str) -> Any:
    try:
        return etree.fromstring(read_bytes(path).lstrip(b' \t\r\n'), _PARSER)
    except etree.XMLSyntaxError as error:
        raise BadFile(f'it is not valid XML ({error.msg})') from error


def _tag(element: Any) -> str:
    return str(element.tag).rpartition('}')[2].lower()


def _children(element: Any) -> dict[str, Any]:
    return {} if element is None else {_tag(child): child for child in element}


def _texts(element: Any) -> dict[str, str]:
    return {} if element is None else {_tag(child): (child.text or '').strip() for child in element}


def _load(path: str, image: str) -> Record:
    root = _parse(path)
    if _tag(root) != 'annotation':
        raise BadFile(f'its root is <{_tag(root)}>, not the <annotation> of Pascal VOC')
    top = _children(root)
    size = _texts(top.get('size'))
    width, height = (round(number(size.get(side) or 0, f'<{side}>')) for side in ('width', 'height'))
    # The challenge's own files count pixels from 1, both ends included. Labelling tools count from 0.
    challenge = _CHALLENGE.search(_texts(top.get('source')).get('annotation', ''))
    record = Record(image, path, size=(width, height), voc_year=int(challenge[1]) if challenge else None)
    for element in root:
        if _tag(element) != 'object':
            continue
        fields, corners = _texts(element), _texts(_children(element).get('bndbox'))
        if not fields.get('name') or not corners:
            raise BadFile(f'the <object> on line {element.sourceline} needs a <name> and a <bndbox>')
        x1, y1, x2, y2 = (number(corners.get(tag), f'<{tag}> near line {element.sourceline}') for tag in _CORNERS)
        if challenge:
            x1, y1 = (x1 - 1 if x1 >= 1 else x1), (y1 - 1 if y1 >= 1 else y1)
        record.boxes.append(Box(fields['name'], (x1, y1, x2, y2), flag(fields.get('difficult'), '<difficult>')))
    return record


def _split_lists(files: Files) -> list[str]:
    """The lists in ImageSets/Main, without the challenge's lists for single classes (``cat_train.txt``)."""
    lists = [
        path for path in files.by_suffix['.txt'] if fold(os.path.dirname(path)).endswith(('sets/main', 'imagesets'))
    ]
    return [path for path in lists if meaning(stem(path)) and '_' not in stem(path)]


def find_parts(files: Files, problems: Problems) -> list[Part]:
    labelled = LabelledImages(files, problems, _load)
    for path in files.by_suffix['.xml']:
        with reporting(problems, path):
            try:
                image, tie = files.image_beside(path), None
            except BadFile as error:
                image, tie = None, error
            if image is None:  # Only then does <filename> count: files are often renamed without it.
                root = _parse(path)
                if _tag(root) != 'annotation':
                    problems.warn('ignored', path, f'its root is <{_tag(root)}>, not the <annotation> of Pascal VOC')
                    continue
                written = _texts(root).get('filename', '')
                image = files.image_beside(path, written) if tie else files.image_named(written, path)
            labelled.add(path, image)
    if not labelled.labels:
        return []
    return labelled.parts([(stem(path), labelled.listed(path)) for path in _split_lists(files)])
