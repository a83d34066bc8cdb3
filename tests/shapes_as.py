"""The generated shapes, laid out as VOC and as COCO are, for the configs and tools that expect those."""

import json
import tempfile
from pathlib import Path

from mmdet.datasets import CocoDataset
from PIL import Image

from mmdet_regionlets.datasets.shapes import CLASSES, SIZE, write_shapes

WIDTH, HEIGHT = 240, 180  # Not square, which would hide swapped axes.


def _splits(train, val):
    """For each split, a list of (image, objects). An object is its label and its corners."""
    with tempfile.TemporaryDirectory() as folder:
        write_shapes(Path(folder), train, val)
        return [[*_read(Path(folder, split))] for split in ('train', 'val')]


def _read(folder):
    content = json.loads((folder / 'annotations.json').read_text())
    for entry in content['images']:
        objects = []
        for each in content['annotations']:
            if each['image_id'] == entry['id']:
                x, y, width, height = each['bbox']
                corners = x * WIDTH, y * HEIGHT, (x + width) * WIDTH, (y + height) * HEIGHT
                objects.append((each['category_id'] - 1, [round(value / SIZE) for value in corners]))
        with Image.open(folder / entry['file_name']) as image:
            yield image.resize((WIDTH, HEIGHT)), objects


def _xml(year, name, objects):
    """VOC counts pixels from 1, and a box includes its last pixel."""
    parts = [
        f'<folder>VOC{year}</folder><filename>{name}.jpg</filename>',
        f'<source><annotation>PASCAL VOC{year}</annotation></source>',
        f'<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>',
    ]
    for label, (x1, y1, x2, y2) in objects:
        box = f'<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>'
        parts.append(f'<object><name>{CLASSES[label]}</name><difficult>0</difficult><bndbox>{box}</bndbox></object>')
    return f'<annotation>{"".join(parts)}</annotation>'


def write_devkit(root, train=8, test=4):
    """``VOC2007`` and ``VOC2012``, with other images in each, and each with a ``trainval`` and a ``test``."""
    for split, images in zip(('trainval', 'test'), _splits(2 * train, 2 * test), strict=True):
        for year, own in (('2007', images[::2]), ('2012', images[1::2])):
            folder, names = root / f'VOC{year}', [f'{year}_{split}_{index}' for index in range(len(own))]
            for part in ('JPEGImages', 'Annotations', 'ImageSets/Main'):
                (folder / part).mkdir(parents=True, exist_ok=True)
            for name, (image, objects) in zip(names, own, strict=True):
                image.save(folder / 'JPEGImages' / f'{name}.jpg')
                (folder / 'Annotations' / f'{name}.xml').write_text(_xml(year, name, objects))
            (folder / 'ImageSets/Main' / f'{split}.txt').write_text('\n'.join(names) + '\n')


def write_coco(root, train=8, val=4):
    """COCO 2017's folders and its 80 class names, which stock configs ask for. Four of them name the shapes.

    As in COCO, the ids have gaps, every object has a mask, and one in each split is a crowd.
    """
    names = CocoDataset.METAINFO['classes']
    categories = [dict(id=1 + index + index // 8, name=name) for index, name in enumerate(names)]
    (root / 'annotations').mkdir(parents=True)
    for first_id, split, own in zip((1000, 5000), ('train2017', 'val2017'), _splits(train, val), strict=True):
        (root / split).mkdir()
        images, annotations = [], []
        for index, (image, objects) in enumerate(own):
            image_id = first_id + 7 * index
            images.append(dict(id=image_id, file_name=f'{image_id:012}.jpg', width=WIDTH, height=HEIGHT))
            image.save(root / split / images[-1]['file_name'])
            for label, corners in objects:
                ids = dict(id=len(annotations) + 1, image_id=image_id, category_id=categories[26 * label]['id'])
                annotations.append(ids | _coco_object(*corners))
        everything = dict(counts=[0, WIDTH * HEIGHT], size=[HEIGHT, WIDTH])
        crowd = _coco_object(0, 0, WIDTH, HEIGHT) | dict(id=len(annotations) + 1, iscrowd=1, segmentation=everything)
        content = dict(info={}, images=images, annotations=[*annotations, annotations[-1] | crowd])
        (root / f'annotations/instances_{split}.json').write_text(json.dumps(content | dict(categories=categories)))


def _coco_object(x1, y1, x2, y2):
    """Its mask is the triangle that stands on the box's lower side."""
    width, height, triangle = x2 - x1, y2 - y1, [x1, y2, (x1 + x2) / 2, y1, x2, y2]
    return dict(bbox=[x1, y1, width, height], area=width * height / 2, iscrowd=0, segmentation=[triangle])
