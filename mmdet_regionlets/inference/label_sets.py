"""Detections as a labelled data set in the COCO, YOLO, VOC or CSV format, to be corrected in a labelling tool.

Each writer takes one image at a time and keeps nothing of it. docs/pre-labelling.md has the layouts, and which tool
reads which.
"""

import csv
import json
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from ..annotations.table import as_text_cell
from ..paths import replacing
from .detector import Detections


class LabelSet:
    """A folder of images and their labels."""

    images = 'images'
    """The subfolder for the images."""

    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        self.root, self.classes = root, classes
        (root / self.images).mkdir()

    def add(self, name: str, content: bytes, size: tuple[int, int], detections: Detections) -> None:
        """Write an image's file and its labels. A box without area, as at the image's edge, is no label."""
        (self.root / self.images / name).write_bytes(content)
        self._label(name, size, [each for each in detections if min(_sides(each['box'])) > 0])

    def _label(self, name: str, size: tuple[int, int], detections: Detections) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Finish the files that are about all images."""


def _sides(box: Sequence[float]) -> tuple[float, float]:
    return round(box[2] - box[0], 2), round(box[3] - box[1], 2)


class CocoSet(LabelSet):
    """Its one file has two lists that grow. Each waits in a temporary file until the end."""

    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        super().__init__(root, classes)
        (root / 'annotations').mkdir()
        self._lists = {key: tempfile.TemporaryFile('w+', dir=root) for key in ('images', 'annotations')}  # noqa: SIM115
        self._counts = dict.fromkeys(self._lists, 0)

    def _append(self, key: str, **entry: Any) -> int:
        """Returns the entry's id. Ids count from 1, since pycocotools takes 0 for "no match"."""
        number = self._counts[key] = self._counts[key] + 1
        self._lists[key].write((',\n' if number > 1 else '') + json.dumps(dict(id=number, **entry)))
        return number

    def _label(self, name: str, size: tuple[int, int], detections: Detections) -> None:
        image = self._append('images', file_name=name, width=size[0], height=size[1])
        for each in detections:
            width, height = _sides(each['box'])
            shape = dict(bbox=[*each['box'][:2], width, height], area=round(width * height, 2), segmentation=[])
            self._append(
                'annotations', image_id=image, category_id=each['label'] + 1, **shape, iscrowd=0, score=each['score']
            )

    def close(self) -> None:
        categories = [dict(id=label + 1, name=name, supercategory='') for label, name in enumerate(self.classes)]
        with replacing(self.root / 'annotations/instances_default.json') as partial, partial.open('w') as file:
            file.write(f'{{"info": {{}}, "licenses": [], "categories": {json.dumps(categories)}')
            for key, entries in self._lists.items():
                file.write(f',\n"{key}": [\n')
                with entries:
                    entries.seek(0)
                    shutil.copyfileobj(entries, file)
                file.write(']')
            file.write('}\n')


class YoloSet(LabelSet):
    """Ultralytics reads the names from ``data.yaml``, and Label Studio from ``classes.txt``."""

    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        super().__init__(root, classes)
        (root / 'labels').mkdir()
        stated = dict(train=self.images, val=self.images, names=dict(enumerate(classes)))
        note = '# Ultralytics needs a val. For an honest score there, point it at images that are not in train.\n'
        (root / 'data.yaml').write_text(note + yaml.safe_dump(stated, allow_unicode=True, sort_keys=False), 'utf-8')
        (root / 'classes.txt').write_text(''.join(' '.join(name.split()) + '\n' for name in classes), 'utf-8')

    def _label(self, name: str, size: tuple[int, int], detections: Detections) -> None:
        rows, (width, height) = [], size
        for each in detections:
            x1, y1, x2, y2 = each['box']
            fractions = (x1 + x2) / 2 / width, (y1 + y2) / 2 / height, (x2 - x1) / width, (y2 - y1) / height
            rows.append(' '.join([str(each['label']), *(f'{value:.8f}' for value in fractions)]) + '\n')
        (self.root / 'labels' / f'{Path(name).stem}.txt').write_text(''.join(rows))


class VocSet(LabelSet):
    """Coordinates count from 0, as in the labelling tools. CVAT reads the classes from ``dataset_meta.json``."""

    images = 'JPEGImages'

    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        super().__init__(root, classes)
        (root / 'Annotations').mkdir()
        (root / 'ImageSets/Main').mkdir(parents=True)
        (root / 'dataset_meta.json').write_text(json.dumps(dict(labels=list(classes))))
        self._list = (root / 'ImageSets/Main/default.txt').open('w', encoding='utf-8', buffering=1)

    def _label(self, name: str, size: tuple[int, int], detections: Detections) -> None:
        top = _element('annotation', folder=self.images, filename=name)
        top.append(_element('size', width=size[0], height=size[1], depth=3))
        for each in detections:
            top.append(entry := _element('object', name=each['name'], pose='Unspecified', truncated=0, difficult=0))
            entry.append(_element('bndbox', **dict(zip(('xmin', 'ymin', 'xmax', 'ymax'), each['box'], strict=True))))
        stem = Path(name).stem
        (self.root / 'Annotations' / f'{stem}.xml').write_bytes(
            etree.tostring(top, encoding='utf-8', pretty_print=True)
        )
        self._list.write(f'{stem}\n')

    def close(self) -> None:
        self._list.close()


def _element(tag: str, /, **children: Any) -> Any:
    element = etree.Element(tag)
    for child, value in children.items():
        etree.SubElement(element, child).text = str(value)
    return element


class CsvSet(LabelSet):
    """One row for a box, and one without a class for an image that has none."""

    def __init__(self, root: Path, classes: Sequence[str]) -> None:
        super().__init__(root, classes)
        # Excel needs the byte order mark to read UTF-8.
        self._file = (root / 'labels.csv').open('w', encoding='utf-8-sig', newline='')
        self._table = csv.writer(self._file)
        self._table.writerow(['filename', 'width', 'height', 'class', 'xmin', 'ymin', 'xmax', 'ymax', 'score'])

    def _label(self, name: str, size: tuple[int, int], detections: Detections) -> None:
        rows = [[as_text_cell(each['name']), *each['box'], each['score']] for each in detections] or [[''] * 6]
        self._table.writerows([f'{self.images}/{name}', *size, *row] for row in rows)  # No path starts like a formula.
        self._file.flush()

    def close(self) -> None:
        self._file.close()


FORMATS: dict[str, type[LabelSet]] = {'coco': CocoSet, 'yolo': YoloSet, 'voc': VocSet, 'csv': CsvSet}
