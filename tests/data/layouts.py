"""One small data set, written the way each tool exports it."""

import json
import os
import zlib

import numpy as np
from PIL import Image

from mmdet_regionlets.annotations import Folder

SIZE = (64, 40)
NAMES = ['zebra', 'Ant', 'unused', 'traffic light']  # Not in alphabetical order.
OBJECTS = {
    'train': {
        'a': [('zebra', (0, 0, 20.5, 10)), ('Ant', (30, 12.25, 64, 40))],
        'b b.v2': [('traffic light', (8, 8, 10, 11))],
        'empty': [],
    },
    'val': {'çü 猫': [('Ant', (4, 5, 16, 35))]},
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def picture(path, size=SIZE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(zlib.crc32(os.fsencode(path)))
    Image.fromarray(rng.integers(0, 255, (*size[::-1], 3), np.uint8)).save(path, **options)


def xml(objects, filename='x.jpg', size=SIZE, extra='', inside=''):
    text = f'<annotation>\n<filename>{filename}</filename>{extra}\n'
    text += f'<size><width>{size[0]}</width><height>{size[1]}</height></size>\n'
    for name, box in objects:
        corners = ''.join(f'<{tag}>{v}</{tag}>' for tag, v in zip(('xmin', 'ymin', 'xmax', 'ymax'), box, strict=True))
        text += f'<object><name>{name}</name>{inside}<bndbox>{corners}</bndbox></object>\n'
    return text + '</annotation>\n'


def yolo(objects, names=NAMES):
    return ''.join(
        f'{names.index(name)} {(x1 + x2) / 128} {(y1 + y2) / 80} {(x2 - x1) / 64} {(y2 - y1) / 40}\n'
        for name, (x1, y1, x2, y2) in objects
    )


def coco(images, path='{}.jpg', names=NAMES, size=SIZE):
    content = dict(images=[], annotations=[], categories=[dict(id=i, name=name) for i, name in enumerate(names)])
    for index, (stem, objects) in enumerate(images.items()):
        content['images'].append(dict(id=index, file_name=path.format(stem), width=size[0], height=size[1]))
        for name, (x1, y1, x2, y2) in objects:
            box = dict(image_id=index, category_id=names.index(name), bbox=[x1, y1, x2 - x1, y2 - y1])
            content['annotations'].append(dict(box, id=len(content['annotations'])))
    return json.dumps(content, ensure_ascii=False)


def labelme(objects, filename='x.jpg', size=SIZE):
    shapes = [dict(label=name, shape_type='rectangle', points=[box[2:], box[:2]]) for name, box in objects]
    return json.dumps(dict(shapes=shapes, imagePath=filename, imageWidth=size[0], imageHeight=size[1]), indent=1)


def cvat(images, path='{}.jpg', extra=''):
    text = '<annotations>\n<version>1.1</version>\n'
    for stem, objects in images.items():
        text += f'<image name="{path.format(stem)}" width="{SIZE[0]}" height="{SIZE[1]}" {extra}>\n'
        text += ''.join('<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'.format(n, *box) for n, box in objects)
        text += '</image>\n'
    return text + '</annotations>\n'


def table(images, path='{}.jpg'):
    text = 'filename,width,height,class,xmin,ymin,xmax,ymax\n'
    for stem, objects in images.items():
        for name, box in objects or [('', [''] * 4)]:
            text += ','.join(map(str, (path.format(stem), *SIZE, name, *box))) + '\n'
    return text


def per_image(image, label, others=None, listing=None, val='val'):
    """``image``, ``label`` and the ``listing`` (file, line) are patterns in ``{split}`` and ``{stem}``."""

    def layout(root, everything=OBJECTS):
        for split, images in everything.items():
            split = val if split == 'val' else split
            for stem, objects in images.items():
                picture(root / image.format(split=split, stem=stem))
                write(
                    root / label.format(split=split, stem=stem),
                    {'xml': xml, 'txt': yolo, 'json': labelme}[label.rpartition('.')[2]](objects),
                )
            if listing:
                lines = [listing[1].format(split=split, stem=stem) for stem in images]
                write(root / listing[0].format(split=split), '\n'.join(lines))
        for name, content in (others or {}).items():
            write(root / name, content)

    return layout


def per_split(image, label, written='{}.jpg', val='val'):
    def layout(root, everything=OBJECTS):
        splits = everything if '{split}' in label else {'': everything['train'] | everything['val']}
        for split, images in splits.items():
            split = val if split == 'val' else split
            for stem in images:
                picture(root / image.format(split=split, stem=stem))
            writer = {'json': coco, 'xml': cvat, 'csv': table}[label.rpartition('.')[2]]
            write(root / label.format(split=split), writer(images, written))

    return layout


_LINES, _README = '\n'.join(NAMES) + '\n', {'README.roboflow.txt': 'Exported.\n'}
_BY_INDEX = 'names:\n' + ''.join(f'  {i}: {name}\n' for i, name in enumerate(NAMES))
WITH_SPLITS = {
    'voc': per_image(
        'VOC/JPEGImages/{stem}.jpg', 'VOC/Annotations/{stem}.xml', None, ('VOC/ImageSets/Main/{split}.txt', '{stem}')
    ),
    'cvat-voc': per_image(
        'JPEGImages/task/{stem}.png',
        'Annotations/task/{stem}.xml',
        {'labelmap.txt': 'background:0,0,0::\n'},
        ('ImageSets/Main/{split}.txt', 'task/{stem}'),
        'Validation',
    ),
    'cvat-coco': per_split('images/{split}/{stem}.jpg', 'annotations/instances_{split}.json', val='Validation'),
    'cvat-yolo': per_image(
        'obj_{split}_data/{stem}.jpg',
        'obj_{split}_data/{stem}.txt',
        {'obj.names': _LINES, 'obj.data': 'classes = 4\n'},
        ('{split}.txt', 'data/obj_{split}_data/{stem}.jpg'),
        'valid',
    ),
    'cvat-ultralytics': per_image(
        'images/{split}/{stem}.jpg',
        'labels/{split}/{stem}.txt',
        {'data.yaml': 'train: train.txt\nval: val.txt\n' + _BY_INDEX},
        ('{split}.txt', 'data/images/{split}/{stem}.jpg'),
    ),
    'coco': per_split('{split}2017/{stem}.jpg', 'annotations/instances_{split}2017.json'),
    'roboflow-coco': per_split('{split}/{stem}.jpg', '{split}/_annotations.coco.json', val='valid'),
    'roboflow-voc': per_image('{split}/{stem}.jpg', '{split}/{stem}.xml', _README, val='valid'),
    'roboflow-yolo': per_image(
        '{split}/images/{stem}.jpg',
        '{split}/labels/{stem}.txt',
        {
            'data.yaml': f'train: ../train/images\nval: ../valid/images\nnames: {NAMES}\n',
            **_README,
        },
        val='valid',
    ),
    'roboflow-darknet': per_image(
        '{split}/{stem}.jpg',
        '{split}/{stem}.txt',
        {'train/_darknet.labels': _LINES, 'valid/_darknet.labels': _LINES},
        val='valid',
    ),
    'darknet': per_image(
        'data/obj/{stem}.jpg',
        'data/obj/{stem}.txt',
        {
            'data/obj.names': _LINES,
            'data/obj.data': 'classes = 4\ntrain = data/train.txt\nvalid = data/test.txt\nnames = data/obj.names\n',
        },
        ('data/{split}.txt', 'data/obj/{stem}.jpg'),
        'test',
    ),
    'roboflow-csv': per_split('{split}/{stem}.jpg', '{split}/_annotations.csv', val='valid'),
    'labelme-splits': per_image('{split}/{stem}.png', '{split}/{stem}.json'),
    'cvat-xml-splits': per_split('{split}/images/{stem}.jpg', '{split}/annotations.xml'),
    'ultralytics': per_image(
        'images/{split}/{stem}.jpg',
        'labels/{split}/{stem}.txt',
        {'pets.yaml': 'path: /elsewhere\ntrain: images/train\nval: images/night\ntest:\n' + _BY_INDEX},
        val='night',
    ),
}
WITHOUT_SPLITS = {
    'labelimg-voc': per_image('{stem}.JPG', '{stem}.xml'),
    'labelimg-yolo': per_image('{stem}.jpeg', '{stem}.txt', {'classes.txt': _LINES}),
    'label-studio-voc': per_image('images/{stem}.jpg', 'Annotations/{stem}.xml'),
    'label-studio-yolo': per_image(
        'images/{stem}.jpg', 'labels/{stem}.txt', {'classes.txt': _LINES, 'notes.json': '{"categories": []}'}
    ),
    'label-studio-coco': per_split('images/{stem}.jpg', 'result.json', '../../label-studio/data/media/upload/1/{}.jpg'),
    'cvat-coco-default': per_split('images/default/{stem}.jpg', 'annotations/instances_default.json'),
    'labelme': per_image('{stem}.jpg', '{stem}.json'),
    'cvat-xml': per_split('images/{stem}.jpg', 'annotations.xml'),
    'csv': per_split('images/{stem}.jpg', 'labels.csv'),
    'windows-coco': per_split('photos/{stem}.jpg', 'labels.json', 'C:\\Users\\me\\Photos\\{}.JPG'),
}


def contents(folder, split='all'):
    """What a folder holds, in the form of ``OBJECTS[split]``."""
    folder = folder if isinstance(folder, Folder) else Folder(folder)
    folder.require_sound()
    return {
        record.image.rpartition('/')[2].rpartition('.')[0]: [
            (box.name, tuple(round(value, 6) for value in box.corners)) for box in record.boxes
        ]
        for record in folder.select(split)
    }


def kinds(root, severity='error'):
    return [problem.kind for problem in Folder(root).problems if problem.severity == severity]
