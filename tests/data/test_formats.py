"""Layouts, and files as people save them."""

import shutil

import pytest
from pycocotools.coco import COCO

from mmdet_regionlets import UserError, check
from mmdet_regionlets.annotations import Folder, files

from .layouts import NAMES, OBJECTS, WITH_SPLITS, WITHOUT_SPLITS, coco, contents, kinds, picture, write, xml, yolo

EVERYTHING = OBJECTS['train'] | OBJECTS['val']
DOG = [('dog', (1, 2, 30, 20))]


@pytest.mark.parametrize('layout', WITH_SPLITS)
def test_layouts_with_splits(layout, tmp_path):
    WITH_SPLITS[layout](tmp_path)
    folder = Folder(tmp_path)
    assert {split: contents(folder, split) for split in folder.splits} == OBJECTS
    assert (folder.classes, folder.problems) == (['Ant', 'traffic light', 'zebra'], [])


@pytest.mark.parametrize('layout', WITHOUT_SPLITS)
def test_layouts_without_splits(layout, tmp_path):
    WITHOUT_SPLITS[layout](tmp_path)
    folder = Folder(tmp_path)
    assert contents(folder) == EVERYTHING == contents(folder, 'train') | contents(folder, 'val')
    assert list(contents(folder, 'val')) == ['çü 猫']  # The only image whose classes training also has.
    assert [problem.kind for problem in folder.problems] == ['held-out']


SAVES = {
    'bom': lambda text: b'\xef\xbb\xbf' + text.encode(),
    'crlf': lambda text: text.replace('\n', '\r\n').encode(),
    'blank-lines': lambda text: ('\n' + text.replace('\n', '\n  \n')).encode(),
    'trailing-spaces': lambda text: text.replace('\n', '  \n').encode(),
}


@pytest.mark.parametrize('save', SAVES)
@pytest.mark.parametrize(
    'layout',
    ['voc', 'coco', 'cvat-yolo', 'ultralytics', 'darknet', 'roboflow-csv', 'labelme-splits', 'cvat-xml-splits'],
)
def test_other_ways_of_saving(layout, save, tmp_path):
    WITH_SPLITS[layout](tmp_path)
    for path in tmp_path.rglob('*.*'):
        if path.suffix in ('.xml', '.json', '.txt', '.yaml', '.names', '.data', '.csv'):
            path.write_bytes(SAVES[save](path.read_text(encoding='utf-8')))
    assert {split: contents(tmp_path, split) for split in OBJECTS} == OBJECTS


@pytest.mark.parametrize(
    ('encoding', 'name'), [('GBK', '猫'), ('Shift_JIS', '猫'), ('ISO-8859-1', 'bébé'), ('UTF-16', '猫')]
)
def test_encodings_declared_in_xml(encoding, name, tmp_path):
    picture(tmp_path / 'a.jpg')
    write(
        tmp_path / 'a.xml',
        (f'<?xml version="1.0" encoding="{encoding}"?>' + xml([(name, (1, 2, 3, 4))])).encode(encoding),
    )
    assert contents(tmp_path) == {'a': [(name, (1, 2, 3, 4))]}


def test_d7_xml_that_crashes_or_misleads_the_stock_reader(tmp_path):
    part = '<difficult/><part><name>head</name><bndbox><xmin>9</xmin><ymin>9</ymin>'
    part += '<xmax>11</xmax><ymax>11</ymax></bndbox></part>'
    picture(tmp_path / 'a.PNG')
    write(tmp_path / 'a.XML', xml([('dog', (0, 0.75, ' 30.5 ', 20))], 'old name.jpg', ('64.0', '40.0'), inside=part))
    picture(tmp_path / 'photo.webp')
    write(tmp_path / 'renamed.xml', xml(DOG, 'C:\\pets\\photo.webp', (0, 0)).replace('xmin', 'XMin'))
    assert contents(tmp_path) == {'a': [('dog', (0, 0.75, 30.5, 20))], 'photo': DOG}


def test_only_the_challenges_own_files_count_from_one(tmp_path):
    picture(tmp_path / 'a.jpg')
    write(tmp_path / 'a.xml', xml(DOG, extra='<source><annotation>PASCAL VOC2007</annotation></source>'))
    assert contents(tmp_path) == {'a': [('dog', (0, 1, 30, 20))]}


def test_one_name_in_two_splits_is_two_images(tmp_path):
    for split, name in (('train', 'zebra'), ('val', 'Ant')):
        picture(tmp_path / f'{split}2017' / 'a.jpg')
        write(tmp_path / 'annotations' / f'instances_{split}2017.json', coco({'a': [(name, (1, 1, 9, 9))]}))
    found = {split: records[0].image for split, records in Folder(tmp_path).splits.items()}
    assert found == {split: str(tmp_path / f'{split}2017' / 'a.jpg') for split in ('train', 'val')}


def test_each_folder_has_its_own_yolo_names(tmp_path):
    for split, names in (('train', ['dog', 'no']), ('val', ['no', 'dog'])):
        picture(tmp_path / split / 'a.jpg')
        write(tmp_path / split / 'a.txt', yolo(DOG, names))
        write(tmp_path / split / 'classes.txt', '\n'.join(names))
    assert contents(tmp_path, 'train') == contents(tmp_path, 'val') == {'a': DOG}


def test_yolo_polygons_and_names_that_yaml_would_convert(tmp_path):
    picture(tmp_path / 'a.jpg')
    write(tmp_path / 'a.txt', '0 0.25 0.5 0.5 0.25 0.75 1\n1.0\t0.5 0.5 1 1')
    write(tmp_path / 'data.yaml', 'names: [no, 007]')
    assert contents(tmp_path) == {'a': [('no', (16, 10, 48, 40)), ('007', (0, 0, 64, 40))]}


GOOD_JSON = coco({'a': [('Ant', (1, 1, 9, 9))]})
BOMB = '<!DOCTYPE a [<!ENTITY e0 "x">' + ''.join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12)) + ']>'
BAD_FILES = [
    ('a.xml', xml(DOG)[:-9], 'not valid XML'),
    ('a.xml', xml([('bébé', (1, 2, 3, 4))]).encode('cp1252'), 'not valid XML'),
    ('a.xml', xml([('dog', ('1,5', 2, 3, 4))]), "<xmin> near line 4 is '1,5'"),
    ('a.xml', xml([('dog', ('nan', 2, 3, 4))]), 'not a number'),
    ('a.xml', xml([('', (1, 2, 3, 4))]), 'needs a <name>'),
    ('a.xml', xml(DOG, size=(128, 80)), 'the size 128x80, but the image is 64x40'),
    ('a.xml', BOMB + xml([('&e12;', (1, 2, 3, 4))]), 'not valid XML'),
    ('a.xml', '<annotation>' + '<a>' * 5000 + '</a>' * 5000 + '</annotation>', 'not valid XML'),
    ('val.json', '', 'not valid JSON'),
    ('a.json', GOOD_JSON.replace('"Ant"', 'null'), 'category 1 has no name'),
    ('a.json', GOOD_JSON.replace('Ant', 'Ant\\u001b[0m'), 'control character'),
    ('a.json', GOOD_JSON[:-9], 'not valid JSON'),
    ('a.json', GOOD_JSON.replace('Ant', 'bébé').encode('cp1252'), 'not UTF-8'),
    ('a.json', GOOD_JSON.replace('"category_id": 1', '"category_id": 9'), 'category_id 9'),
    ('a.json', GOOD_JSON.replace('"image_id": 0', '"image_id": 9'), 'image_id 9'),
    ('a.json', GOOD_JSON.replace('"id": 2', '"id": 1'), 'two categories have the id 1'),
    ('a.json', GOOD_JSON.replace('file_name', 'name'), "'file_name' is missing"),
    ('a.json', GOOD_JSON.replace('a.jpg', 'b.jpg'), "'b.jpg', which is not in the folder"),
    ('a.json', GOOD_JSON.replace('[1, 1, 8, 8]', '[' * 200000), 'nested too deeply'),
    ('a.txt', '0 32 20 10 10', 'not in fractions'),
    ('a.txt', '\n7 0.5 0.5 0.1 0.1', 'line 2 has class 7'),
    ('a.txt', '0 0,5 0,5 0,1 0,1', "'0,5', not a number"),
    ('a.txt', '0 0.5 0.5 0.1 0.1 0.9', 'has 6 values'),
    ('a.txt', '0 0.5 0.5 0.1 0.1'.encode('utf-16'), 'not UTF-8'),
]


@pytest.mark.parametrize(('name', 'content', 'message'), BAD_FILES, ids=[case[2] for case in BAD_FILES])
def test_a_bad_file_is_named_with_its_cause(name, content, message, tmp_path):
    picture(tmp_path / 'a.jpg')
    write(tmp_path / name, content)
    write(tmp_path / 'classes.txt', '\n'.join(NAMES))
    with pytest.raises(UserError) as caught:
        contents(tmp_path)
    assert str(caught.value).startswith(str(tmp_path / name)) and message in str(caught.value)


def test_an_annotation_file_past_the_limit_is_refused(tmp_path):
    picture(tmp_path / 'a.jpg')
    with (tmp_path / 'a.xml').open('wb') as file:
        file.truncate(files.MAX_TEXT_BYTES + 1)
    with pytest.raises(UserError, match='the limit is 64 MiB'):
        contents(tmp_path)


def test_the_held_out_part_is_the_same_in_any_place(tmp_path):
    for n in range(30):
        picture(tmp_path / 'one' / f'{n}.jpg')
        write(tmp_path / 'one' / f'{n}.xml', xml(DOG))
    shutil.copytree(tmp_path / 'one', tmp_path / 'two')
    held = contents(tmp_path / 'one', 'val')
    assert len(held) == 6 and held == contents(tmp_path / 'two', 'val')
    assert len(contents(tmp_path / 'one', 'train').keys() - held.keys()) == 24


def test_an_image_in_training_and_validation_is_reported(tmp_path):
    WITH_SPLITS['roboflow-voc'](tmp_path)
    for ending in ('jpg', 'xml'):
        shutil.copy(tmp_path / f'train/a.{ending}', tmp_path / f'valid/copy.{ending}')
    (problem,) = Folder(tmp_path).problems
    assert (problem.kind, problem.file) == (
        'leak',
        str(tmp_path / 'valid/copy.jpg'),
    ) and 'train/a.jpg' in problem.message


def test_litter_and_looping_links_are_passed_over(tmp_path):
    WITH_SPLITS['roboflow-voc'](tmp_path)
    write(tmp_path / 'train/._a.xml', b'\0\5')
    write(tmp_path / '__MACOSX/train/a.xml', b'\0\5')
    (tmp_path / 'train/up').symlink_to(tmp_path)
    assert contents(tmp_path) == EVERYTHING and kinds(tmp_path, 'warning') == []


def test_real_folders(real_data):
    def counts(name):
        return {split: (v['images'], v['boxes']) for split, v in check(real_data / name)['splits'].items()}

    bccd, chess = counts('bccd'), counts('chess').values()
    assert (bccd['trainval'][0], bccd['test'][0], bccd['trainval'][1] + bccd['test'][1]) == (292, 72, 4888 - 2)
    assert [*map(sum, zip(*chess, strict=True))] == [29, 376]
    objects = sum(path.read_text().count('<object>') for path in (real_data / 'voc-mini').rglob('*.xml'))
    assert sum(boxes for _, boxes in counts('voc-mini').values()) == objects
    reference = COCO(real_data / 'coco-mini/annotations/instances_val2017.json')
    found = contents(real_data / 'coco-mini', 'val')
    for key, image in reference.imgs.items():
        names = [reference.cats[annotation['category_id']]['name'] for annotation in reference.imgToAnns[key]]
        assert [name for name, _ in found[image['file_name'][:-4]]] == names
