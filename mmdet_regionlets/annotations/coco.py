"""COCO JSON."""

import json
import re
from functools import partial
from typing import Any

from .files import MAX_JSON_BYTES, Files, read_bytes, reporting, stem
from .records import BadFile, Box, Part, Problems, Record, flag, number
from .splits import meaning, split_folder

# Files of the COCO release that hold other tasks, or no labels.
_OTHER_TASKS = ('captions_', 'person_keypoints_', 'stuff_', 'panoptic_', 'image_info_')
_KEYS = [re.compile(f'"{key}"'.encode()) for key in ('images', 'categories')]


def _is_coco(path: str) -> bool:
    content = read_bytes(path, MAX_JSON_BYTES)
    content = content.replace(b'\0', b'') if b'\0' in content[:4] else content  # JSON may be UTF-16.
    return _KEYS[0].search(content) is not None and (b'"annotations"' in content or bool(_KEYS[1].search(content)))


def _key(identifier: Any) -> str:
    """Ids match whether written 7, 7.0 or "7"."""
    return str(int(identifier) if isinstance(identifier, float) and identifier.is_integer() else identifier)


def _by_id(entries: list[dict], what: str) -> dict[str, dict]:
    found: dict[str, dict] = {}
    for entry in entries:
        if found.setdefault(_key(entry['id']), entry) != entry:
            raise BadFile(f'two {what} have the id {entry["id"]!r}; give each its own')
    return found


def _box(annotation: dict, categories: dict[str, dict]) -> Box:
    where = f'annotation {annotation.get("id")!r}'
    if (category := categories.get(_key(annotation['category_id']))) is None:
        raise BadFile(f'{where} has category_id {annotation["category_id"]!r}, which "categories" lacks')
    if not isinstance(bbox := annotation.get('bbox'), list) or len(bbox) != 4:
        raise BadFile(f'{where} needs a "bbox" of [x, y, width, height]')
    if category['name'] is None or not (name := str(category['name'])).strip():
        raise BadFile(f'category {category["id"]!r} has no name')
    x, y, width, height = (number(value, f'a "bbox" value of {where}') for value in bbox)
    crowd, difficult = (flag(annotation.get(key), f'"{key}" of {where}') for key in ('iscrowd', 'ignore'))
    return Box(name, (x, y, x + width, y + height), difficult, crowd, annotation.get('segmentation') or None)


def _load(files: Files, problems: Problems, path: str, name: str) -> list[Record]:
    try:
        content = json.loads(read_bytes(path, MAX_JSON_BYTES))
    except json.JSONDecodeError as error:
        raise BadFile(f'it is not valid JSON ({error})') from error
    except RecursionError as error:
        raise BadFile('it is nested too deeply to be COCO JSON') from error
    categories = _by_id(content['categories'], 'categories')
    records: dict[str, Record] = {}
    for key, entry in _by_id(content['images'], 'images').items():
        image = files.image_named(entry['file_name'], path, [name] if name else [])
        if image is None:
            problems.error('missing-image', path, f'it lists {entry["file_name"][:200]!r}, which is not in the folder')
        width, height = (
            round(number(entry.get(side) or 0, f'"{side}" of image {key}')) for side in ('width', 'height')
        )
        records[key] = Record(image or '', path, size=(width, height))
    for annotation in content.get('annotations') or []:
        if (record := records.get(_key(annotation['image_id']))) is None:
            raise BadFile(f'an annotation has image_id {annotation["image_id"]!r}, which "images" lacks')
        record.boxes.append(_box(annotation, categories))
    return [record for record in records.values() if record.image]


def _read(files: Files, problems: Problems, path: str, name: str) -> list[Record]:
    with reporting(problems, path):
        try:
            return _load(files, problems, path, name)
        except KeyError as error:
            raise BadFile(f'the key {error} is missing, which COCO JSON needs') from error
        except (TypeError, AttributeError) as error:
            raise BadFile(f'it is not laid out as COCO JSON ({error})') from error
    return []


def find_parts(files: Files, problems: Problems) -> list[Part]:
    parts = []
    for path in files.by_suffix['.json']:
        with reporting(problems, path):
            if stem(path).startswith(_OTHER_TASKS):
                continue
            if not _is_coco(path):
                if meaning(stem(path)) or 'annotations' in stem(path):
                    problems.warn('ignored', path, 'it lacks the "images" and "annotations" of COCO JSON')
            else:
                own = stem(path).removeprefix('instances_')
                name = own if meaning(own) else split_folder(files, path)
                parts.append(Part(name, partial(_read, files, problems, path, name)))
    return parts
