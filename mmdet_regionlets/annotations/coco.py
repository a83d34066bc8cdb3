"""COCO JSON, also as CVAT and Label Studio write it."""

import re
from typing import Any

from .files import stem
from .geometry import around, around_rotated
from .matching import Finder
from .naming import meaning
from .records import BadFile, Box, Corners, Record, flag, number

# Files of the COCO release that hold other tasks, or no labels.
OTHER_TASKS = re.compile(r'(captions|person_keypoints|stuff|panoptic|image_info)_(train|val|test|unlabeled).*\.json')


def _key(identifier: Any) -> str:
    """Ids match whether written 7, 7.0 or "7"."""
    return str(int(identifier) if isinstance(identifier, float) and identifier.is_integer() else identifier)


def _by_id(entries: list[dict], what: str) -> dict[str, dict]:
    found: dict[str, dict] = {}
    for entry in entries:
        if found.setdefault(_key(entry['id']), entry) != entry:
            raise BadFile(f'two {what} have the id {entry["id"]!r}; give each its own')
    return found


def _attributes(annotation: dict) -> dict:
    return attributes if isinstance(attributes := annotation.get('attributes'), dict) else {}


def _corners(annotation: dict) -> Corners:
    """Of its ``bbox``, or else of its polygons."""
    if isinstance(bbox := annotation.get('bbox'), list) and len(bbox) == 4:
        x, y, width, height = [number(value, 'a "bbox" value') for value in bbox]
        return x, y, x + width, y + height
    polygons = annotation.get('segmentation')
    if bbox or not polygons or not all(isinstance(each, list) and each and len(each) % 2 == 0 for each in polygons):
        raise BadFile('it needs a "bbox" of [x, y, width, height]')
    values = [number(value, 'a "segmentation" value') for polygon in polygons for value in polygon]
    return around(values[::2], values[1::2])


def _box(annotation: dict, categories: dict[str, dict], masks_are_objects: bool) -> Box:
    if (category := categories.get(_key(annotation['category_id']))) is None:
        raise BadFile(f'its category_id {annotation["category_id"]!r} is not in "categories"')
    if category['name'] is None or not (name := str(category['name'])).strip():
        raise BadFile(f'category {category["id"]!r} has no name')
    corners = _corners(annotation)
    mask, attributes = annotation.get('segmentation') or None, _attributes(annotation)
    if attributes.get('rotation') and not mask:
        corners = around_rotated(corners, number(attributes['rotation'], '"rotation"'))
    crowd = attributes.get('is_crowd') if masks_are_objects and isinstance(mask, dict) else annotation.get('iscrowd')
    return Box(name, corners, flag(annotation.get('ignore'), '"ignore"'), flag(crowd, '"iscrowd"'), mask)


def _is_from_cvat(path: str, annotations: list[dict]) -> bool:
    """CVAT sets ``iscrowd`` on every mask, where it only says that the mask is stored as run lengths."""
    return stem(path) == 'instances_default' or any('occluded' in _attributes(each) for each in annotations[:100])


def read(path: str, content: dict, finder: Finder) -> list[Record]:
    categories, entries = _by_id(content['categories'], 'categories'), _by_id(content['images'], 'images')
    annotations, info = content['annotations'] or [], content.get('info')
    subset = stem(path).removeprefix('instances_')
    split = subset if meaning(subset) else ''
    # Label Studio takes the size from the file's header, and the boxes from the browser, which turns the image.
    from_studio = isinstance(info, dict) and info.get('contributor') == 'Label Studio'
    records = {}
    for key, entry in entries.items():
        width, height = [round(number(entry.get(side) or 0, f'"{side}" of an image')) for side in ('width', 'height')]
        if not isinstance(entry['file_name'], str) or not entry['file_name'].strip():
            raise BadFile(f'image {entry["id"]!r} has no "file_name"')
        records[key] = Record('', path, size=(width, height), format='COCO', split=split)
        records[key].upright, records[key].size_tells_frame = from_studio, not from_studio
    masks_are_objects = _is_from_cvat(path, annotations)
    for annotation in annotations:
        if (record := records.get(_key(annotation['image_id']))) is None:
            raise BadFile(f'an annotation has image_id {annotation["image_id"]!r}, which "images" lacks')
        try:
            record.boxes.append(_box(annotation, categories, masks_are_objects))
        except BadFile as error:
            raise BadFile(f'annotation {annotation.get("id")!r}: {error}') from error
    images = finder.named((entry['file_name'] for entry in entries.values()), path, subset)
    for key, entry in entries.items():
        records[key].image = images.get(entry['file_name'], '')
    return [record for record in records.values() if record.image]
