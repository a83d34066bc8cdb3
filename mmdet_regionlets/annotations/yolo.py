"""YOLO text labels: ``class x y width height`` a line, in fractions of the image."""

import os
from functools import partial
from typing import Any

import yaml

from .files import Files, fold, read_bytes, read_lines, reporting, stem
from .per_image import LabelledImages
from .records import BadFile, Box, Part, Problems, Record, number
from .splits import meaning

_NAME_FILES = ('classes.txt', 'labels.txt', '_darknet.labels')
_SLACK = 1.5  # A fraction beyond this is no box that overhangs the image: it is in pixels.


def _settings(files: Files, problems: Problems) -> dict[str, Any]:
    """The content of Ultralytics' data.yaml, whatever it is called."""
    for path in files.by_suffix['.yaml'] + files.by_suffix['.yml']:
        with reporting(problems, path):
            try:
                content = yaml.safe_load(read_bytes(path, 1 << 20))
            except (yaml.YAMLError, RecursionError) as error:
                raise BadFile(f'it is not valid YAML ({" ".join(str(error).split())[:200]})') from error
            if isinstance(content, dict) and isinstance(content.get('names'), list | dict):
                # Read as text again, or classes named `no` and `007` would become False and 7.
                return yaml.load(read_bytes(path), yaml.BaseLoader)
    return {}


def _names_from_settings(settings: dict[str, Any]) -> dict[str, str]:
    names = settings.get('names', [])
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    return {str(index): name for index, name in pairs if isinstance(name, str)}


def _load(names_by_folder: dict[str, dict[str, str]], poses: bool, path: str, image: str) -> Record:
    # The nearest list of names counts: LabelImg writes one into each folder, each in its own order.
    folder = os.path.dirname(path)
    while folder not in names_by_folder and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
    names = names_by_folder.get(folder) or next(iter(names_by_folder.values()), None)
    record = Record(image, path, fractional=True)
    for line, text in enumerate(read_lines(path), 1):
        if not text:
            continue
        index, *values = (number(word, f'a value on line {line}') for word in text.split())
        values = values[:4] if poses else values
        if index != int(index) or index < 0 or (names and str(int(index)) not in names):
            raise BadFile(f'line {line} has class {index:g}, which is not among the {len(names or ())} class names')
        if len(values) < 4 or len(values) % 2:
            raise BadFile(f'line {line} has {len(values) + 1} values; write "class x y width height", or a polygon')
        if max(map(abs, values)) > _SLACK:
            raise BadFile(f"line {line} is not in fractions of the image; divide by the image's width and height")
        if len(values) == 4:
            x, y, width, height = values
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        else:
            corners = min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
        record.boxes.append(Box(names[str(int(index))] if names else str(int(index)), corners))
    return record


def _images_under(labelled: LabelledImages, written: str) -> list[str]:
    """The images of a folder as data.yaml writes it. Its start is often wrong (``../``, another machine)."""
    words = [word for word in fold(written).replace('\\', '/').split('/') if word not in ('', '.', '..')]
    files = labelled.files
    places = [(image, f'/{fold(files.folder_of(image))}/') for image in files.images]
    for start in range(len(words)):
        tail = '/'.join(words[start:])
        if tail != 'images' or start == 0:
            for matches in (str.startswith, str.__contains__):
                if found := [image for image, place in places if matches(place, f'/{tail}/')]:
                    return found
    return []


def _splits(labelled: LabelledImages, settings: dict[str, Any], lists: list[str]) -> list[tuple[str, list[str]]]:
    splits = []
    for name in ('train', 'val', 'test'):
        entry = settings.get(name)
        for written in entry if isinstance(entry, list) else [entry]:
            if not isinstance(written, str):
                continue
            paths = labelled.files.named(fold(os.path.basename(written))) if written.endswith('.txt') else []
            if images := labelled.listed(paths[0]) if paths else _images_under(labelled, written):
                splits.append((name, images))
    return splits or [(stem(path), labelled.listed(path)) for path in lists]


def find_parts(files: Files, problems: Problems) -> list[Part]:
    settings = _settings(files, problems)
    name_files = files.named(*_NAME_FILES) + files.by_suffix['.names']
    names = {files.root: _names_from_settings(settings)} if settings else {}
    for path in [] if settings else name_files:
        with reporting(problems, path):
            names[os.path.dirname(path)] = {str(i): name for i, name in enumerate(filter(None, read_lines(path)))}
    labelled = LabelledImages(files, problems, partial(_load, names, 'kpt_shape' in settings))
    strays = []
    for path in files.by_suffix['.txt']:
        with reporting(problems, path):
            if image := files.image_beside(path):
                labelled.add(path, image)
            elif path not in name_files:
                strays.append(path)
    if not labelled.labels:
        return []
    if not any(names.values()):
        problems.warn('no-names', files.root, 'no data.yaml or classes.txt names the classes, so their numbers do')
    label_folders = {os.path.dirname(path) for path in labelled.labels.values()}
    lists = [path for path in strays if fold(stem(path)) in (meaning(stem(path)), 'valid', 'validation')]
    for path in strays:
        if os.path.dirname(path) in label_folders and path not in lists and not fold(stem(path)).startswith('readme'):
            labelled.add(path, None)
    return labelled.parts(_splits(labelled, settings, lists))
