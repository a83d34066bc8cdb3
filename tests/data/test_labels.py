"""Which image a label belongs to, which names it takes, and that no file goes missing without a word."""

import json
import shutil

import pytest

from mmdet_regionlets import UserError, check
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.apis.check_text import print_check

from .layouts import OBJECTS, WITH_SPLITS, coco, contents, cvat, labelme, picture, table, write, xml

ANT = [('Ant', (24, 15, 40, 25))]
ROW = '0 0.5 0.5 0.25 0.25\n'  # The same box.
SPLITS, NAMES = 'train: images/train\nval: images/val\n', 'names: [cat, dog]\n'


def build(root, *paths):
    """Each argument is the path of an image, or (path, text)."""
    for each in paths:
        picture(root / each) if isinstance(each, str) else write(root / each[0], each[1])
    return root


def pairs(images, labels, stems, text=ROW, ending='txt'):
    return [each for stem in stems for each in (f'{images}/{stem}.jpg', (f'{labels}/{stem}.{ending}', text))]


def usual(top='.', text=ROW):
    """Three training images and two for validation, as Ultralytics lays them out."""
    train = pairs(f'{top}/images/train', f'{top}/labels/train', 'abc', text)
    return train + pairs(f'{top}/images/val', f'{top}/labels/val', 'de', text)


def json_of(*paths):
    return coco(dict.fromkeys(paths, ANT), '{}')


def said(data, severity='error'):
    """The problems of one severity, or the refusal, with paths from the folder on."""
    try:
        problems = [f'{p.file}: {p.message}' for p in Folder(data).problems if p.severity == severity]
    except UserError as error:
        problems = [str(error)]
    return '\n'.join(problems).replace(f'{data}/', '')


def stems(data, split):
    return ''.join(sorted(contents(data, split)))


def names_by_folder(data):
    folder = Folder(data)
    folder.require_sound()
    return {(r.image[len(folder.root) + 1 :].split('/')[0], box.name) for r in folder.select('all') for box in r.boxes}


WRONG_IMAGES = {
    'a folder is gone': (['cam2/a.jpg', ('x.json', json_of('cam1/a.jpg', 'cam2/a.jpg'))], "'cam1/a.jpg'"),
    'only another folder has the name': (['night/a.jpg', ('x.json', json_of('day/a.jpg'))], "'day/a.jpg'"),
    'foreign, and the next of a series': (['cam2/a.jpg', ('x.json', json_of('/old/cam1/a.jpg'))], 'cam1/a.jpg'),
    'foreign, and taken': (['b/a.jpg', ('x.json', json_of('/old/day/a.jpg', '/old/b/a.jpg'))], 'day/a.jpg'),
    'foreign, and two have the name': (['p/a.jpg', 'q/a.jpg', ('x.json', json_of('C:\\me\\a.jpg'))], 'p/a.jpg or q/'),
    'like-named inner folders': (['s2/rgb/a.jpg', ('x.json', json_of('s1/rgb/a.jpg'))], 's1/rgb/a.jpg'),
    'one of many is gone': (['p/a.jpg', 'q/b.jpg', ('x.json', json_of('/m/p/a.jpg', '/m/p/b.jpg'))], 'p/b.jpg'),
    'another split has it': (['val/a.jpg', ('train/x.json', json_of('a.jpg'))], 'train/x.json'),
    'an unlabelled folder has it': (
        [*pairs('day', 'day', 'a'), ('day/b.txt', ROW), 'later/b.jpg'],
        'day/b.txt: its image',
    ),
    'all images of a folder are gone': ([*pairs('day', 'day', 'a'), ('night/a.txt', ROW)], 'night/a.txt: its image'),
    'a mask in its own folder': (
        [*pairs('JPEGImages', 'Annotations', 'a', xml(ANT), 'xml'), ('Annotations/b.xml', xml(ANT))]
        + ['SegmentationClass/a.png', 'SegmentationClass/b.png'],
        'b.xml: its image',
    ),
    'only masks are left': ([('Annotations/a.xml', xml(ANT)), 'SegmentationClass/a.png'], 'a.xml: its image'),
    'a mask beside the photos': (
        ['a.jpg', 'a.png', 'b.png', ('a.xml', xml(ANT, 'a.jpg')), ('b.xml', xml(ANT, 'b.jpg'))],
        'b.xml: its image',
    ),
    'a mask among the labels': (
        [*pairs('images', 'labels', 'a'), ('labels/b.txt', ROW), 'labels/a.png', 'labels/b.png'],
        'b.txt: its image',
    ),
    'a stale filename': (['a.jpg', ('a.xml', xml(ANT, 'a.jpg')), ('b.xml', xml(ANT, 'a.jpg'))], 'b.xml: its image'),
    'labelme': (['p/a.jpg', 'q/b.jpg', ('out/b.json', labelme(ANT, '../p/b.jpg'))], 'b.json: its image'),
    'CSV': (['cam2/a.jpg', ('x.csv', table({'a': ANT}, 'cam1/{}.jpg'))], 'cam1/a.jpg'),
    'CVAT': (['images/cam2/a.jpg', ('x.xml', cvat({'a': ANT}, 'cam1/{}.jpg'))], 'cam1/a.jpg'),
    'a subfolder under data.yaml': ([*usual(), ('labels/val/x/a.txt', ROW), ('d.yaml', SPLITS + NAMES)], 'x/a.txt'),
    'under data.yaml': ([*usual(), ('labels/train/d.txt', ROW), ('data.yaml', SPLITS + NAMES)], 'labels/train/d.txt'),
}


@pytest.mark.parametrize('case', WRONG_IMAGES)
def test_l1_a_label_without_its_image_is_an_error(case, tmp_path):
    files, expected = WRONG_IMAGES[case]
    assert expected in said(build(tmp_path, *files))


def test_l1_foreign_paths_keep_like_named_images_apart(tmp_path):
    objects = {f'/old/set/{camera}/rgb/a': [(camera, (1, 1, 9, 9))] for camera in ('cam1', 'cam2')}
    build(tmp_path, 'cam1/rgb/a.jpg', 'cam2/rgb/a.jpg', ('x.json', coco(objects, names=['cam1', 'cam2'])))
    assert names_by_folder(tmp_path) == {('cam1', 'cam1'), ('cam2', 'cam2')}


@pytest.mark.parametrize(
    'label', [('x.json', json_of('/home/me/pictures/a.jpg')), ('boxes/a.xml', xml(ANT)), ('x.json', json_of('a.png'))]
)
def test_l1_a_name_that_only_one_image_has_is_enough_and_is_reported(label, tmp_path):
    build(tmp_path, 'photos/a.jpg', label)
    assert contents(tmp_path) == {'a': ANT} and 'is taken to be photos/a.jpg' in said(tmp_path, 'warning')


def export(top, names):
    return [*usual(top), (f'{top}/data.yaml', f'{SPLITS}names: [{names}]\n')]


def test_l2_each_export_keeps_its_own_names(tmp_path):
    build(tmp_path / 'yaml', *export('june', 'cat, dog'), *export('july', 'dog, cat'))
    lists = ('june/classes.txt', 'cat\ndog\n'), ('july/labels/obj.names', 'dog\ncat\n')
    build(tmp_path / 'lists', *usual('june'), *usual('july'), *lists)
    for kind in ('yaml', 'lists'):
        assert names_by_folder(tmp_path / kind) == {('june', 'cat'), ('july', 'dog')}


@pytest.mark.parametrize(
    ('other', 'governing'),
    [
        (('coco8.yaml', SPLITS + 'names: [person]\n'), 'data.yaml'),
        (('swapped.yaml', 'train: images/val\nval: images/train\n' + NAMES), 'data.yaml'),
        (('labels/train/classes.txt', 'dog\ncat\n'), 'data.yaml'),
        (('old/sample.json', json_of('images/val/d.jpg')), 'labels/val/d.txt'),
    ],
)
def test_l2_two_readings_stop_and_the_governing_file_settles_it(other, governing, tmp_path):
    build(tmp_path, *usual(), ('data.yaml', SPLITS + NAMES), other)
    assert other[0] in said(tmp_path) and governing in said(tmp_path)
    folder = Folder(tmp_path / 'data.yaml')
    assert (folder.classes, stems(folder, 'train'), stems(folder, 'val')) == (['cat'], 'abc', 'de')
    assert (folder.source, folder.root) == (str(tmp_path / 'data.yaml'), str(tmp_path))
    assert str(tmp_path / other[0]) in folder.ledger.unused


def test_l2_two_lists_of_names_stop_unless_a_file_chooses(tmp_path):
    build(tmp_path, *usual(), ('obj.names', 'cat\n'), ('voc.names', 'aeroplane\nbicycle\n'))
    assert 'obj.names' in said(tmp_path) and 'voc.names' in said(tmp_path)
    build(tmp_path, ('pets.yaml', 'names: [dog]\n'))
    assert Folder(tmp_path / 'pets.yaml').classes == ['dog']
    (tmp_path / 'pets.yaml').unlink()
    build(tmp_path, ('obj.data', 'classes = 1\nnames = data/obj.names\n'))
    assert names_by_folder(tmp_path) == {('images', 'cat')}


def test_l2_yaml_about_other_things_has_no_say(tmp_path):
    others = ('args.yaml', 'name: run\nepochs: 3\n'), ('model.yaml', 'nc: 80\nbackbone: []\n')
    elsewhere = 'aaa.yaml', 'path: ../datasets/coco\ntrain: train2017.txt\nval: val2017.txt\nnames: [person]\n'
    build(tmp_path, *usual(), ('data.yaml', SPLITS + NAMES), elsewhere, *others)
    assert names_by_folder(tmp_path) == {('images', 'cat')} and 'aaa.yaml' in said(tmp_path, 'warning')


def test_l2_darknet_paths_start_where_darknet_is_run(tmp_path):
    lists = ('data/train.txt', 'data/obj/a.jpg\ndata/obj/b.jpg\n'), ('data/test.txt', 'data/obj/c.jpg\n')
    options = 'classes= 1\ntrain = data/train.txt\n#valid = old.txt\nvalid = data/test.txt\nnames = data/obj.names\n'
    names = ('data/obj.names', 'cat\n'), ('data/voc.names', 'aeroplane\n')
    build(tmp_path, *pairs('data/obj', 'data/obj', 'abc'), *lists, *names, ('cfg/obj.data', options))
    for data in (tmp_path, tmp_path / 'cfg/obj.data'):
        assert (Folder(data).classes, stems(data, 'train'), stems(data, 'val')) == (['cat'], 'ab', 'c')
    build(tmp_path, ('data/obj.names', 'cat\ndog\n'))
    assert 'classes is 1, but data/obj.names has 2 names' in said(tmp_path)


@pytest.mark.parametrize(
    'settings',
    [
        'path: v2\n' + SPLITS,
        'path: {root}/v2\n' + SPLITS,
        'path: ../datasets/v2\n' + SPLITS,
        'train: v2/images/train\nvalidation: v2/images/val\n',
        'train: [v2/images/train]\nval: [./v2/images/val/]\ntest:\n',
        'train: ../v2/images/train\nval: ../v2/images/val\n',
        'train: /content/set/v2/images/train\nval: D:\\set\\v2\\images\\val\n',
        'train: v2/train.txt\nval: v2/val.txt\n',
    ],
)
def test_l3_paths_mean_what_they_mean_to_ultralytics(settings, tmp_path):
    for version, train, val in (('v1', 'de', 'a'), ('v2', 'abc', 'de')):
        for split, own in (('train', train), ('val', val)):
            listing = f'{version}/{split}.txt', ''.join(f'./images/{split}/{stem}.jpg\n' for stem in own)
            build(tmp_path, listing, *pairs(f'{version}/images/{split}', f'{version}/labels/{split}', own))
    build(tmp_path, ('data.yaml', settings.format(root=tmp_path) + NAMES))
    assert (stems(tmp_path, 'train'), stems(tmp_path, 'val')) == ('abc', 'de')
    assert 'v1/images/val/a.jpg: it is in no split' in said(tmp_path, 'warning')


def test_l3_the_data_may_lie_outside_the_folder_of_its_yaml(tmp_path):
    build(tmp_path, *usual('datasets/pets'), ('project/pets.yaml', 'path: ../datasets/pets\n' + SPLITS + NAMES))
    for data in (tmp_path / 'project', tmp_path / 'project/pets.yaml'):
        assert (stems(data, 'train'), stems(data, 'val'), Folder(data).problems) == ('abc', 'de', [])


@pytest.mark.parametrize(
    ('settings', 'severity', 'expected'),
    [
        ('train: [images/train, images/extra]\nval: images/val\n' + NAMES, 'error', 'images/extra does not exist'),
        ('train: [images/train, new/images/train]\nval: images/val\n' + NAMES, 'error', 'new/images/train does not'),
        ('train: images/train\nval: val.txt\n' + NAMES, 'error', 'val.txt does not exist'),
        (SPLITS + 'test: ../test/images\n' + NAMES, 'warning', '../test/images does not exist'),
        ('path: v3\n' + SPLITS + NAMES, 'warning', 'v3 does not exist'),
        (SPLITS + NAMES + 'nc: 3\n', 'error', '2 names, but nc is 3'),
        (SPLITS, 'error', 'neither names nor nc'),
    ],
)
def test_l3_what_is_missing_is_named(settings, severity, expected, tmp_path):
    text = said(build(tmp_path, *usual(), ('data.yaml', settings)), severity)
    assert text.startswith('data.yaml: ') and expected in text


def test_l3_a_path_with_two_meanings_stops(tmp_path):
    settings = 'new/data.yaml', 'train: ../images/train\nval: ../images/val\n' + NAMES
    build(tmp_path, *usual(), *usual('new'), settings)
    assert '../images/train can mean' in said(tmp_path / 'new')


def test_l3_nc_alone_gives_the_names_that_ultralytics_gives(tmp_path):
    build(tmp_path, *usual(), ('data.yaml', SPLITS + 'nc: 2\n'))
    assert Folder(tmp_path).classes == ['class_0']
    assert 'class 2, which is not among' in said(build(tmp_path, ('labels/val/d.txt', '2' + ROW[1:])))


@pytest.mark.parametrize(('points', 'shape'), [('0.45 0.45 0.55 0.55', '[2, 2]'), ('0.4 0.4 2 0.9 0.9 1', '[2, 3]')])
def test_l3_keypoints_are_never_read_as_a_polygon(points, shape, tmp_path):
    build(tmp_path, *usual(text=f'{ROW[:-1]} {points}\n'), ('data.yaml', SPLITS + NAMES))
    assert 'kpt_shape' in said(tmp_path)
    build(tmp_path, ('data.yaml', f'{SPLITS}{NAMES}kpt_shape: {shape}\n'))
    assert contents(tmp_path)['a'] == [('cat', ANT[0][1])]


@pytest.mark.parametrize(
    ('layout', 'lost'),
    [
        ('roboflow-coco', 'train/*.json'),
        ('roboflow-csv', 'train/*.csv'),
        ('roboflow-voc', 'train/*.xml'),
        ('coco', '*/*train*.json'),
        ('ultralytics', 'labels/train/*'),
        ('voc', '*/Annotations/[abe]*'),
    ],
)
def test_l4_losing_the_training_split_stops_the_run(layout, lost, tmp_path):
    WITH_SPLITS[layout](tmp_path)
    for path in tmp_path.glob(lost):
        path.unlink()
    assert 'train' in said(tmp_path)


def test_l4_losing_the_training_json_of_one_folder_of_images_stops_the_run(tmp_path):
    build(tmp_path, *(f'images/{stem}.jpg' for stem in 'abcde'), ('annotations/val.json', json_of('d.jpg', 'e.jpg')))
    assert "only the split 'val' has labels" in said(tmp_path)
    assert stems(tmp_path / 'annotations/val.json', 'all') == 'de'


def test_l4_validation_and_test_alone_are_not_trained_on(tmp_path):
    build(tmp_path, *pairs('valid', 'valid', 'ab', xml(ANT), 'xml'), *pairs('test', 'test', 'cd', xml(ANT), 'xml'))
    assert 'no training split' in said(tmp_path)


@pytest.mark.parametrize('kept', [0, 5, 150])
@pytest.mark.parametrize(('name', 'text'), [('b.json', json_of('x.jpg')), ('b.xml', cvat({'x': ANT * 3}))])
def test_l4_a_second_file_that_is_cut_short_is_an_error(name, text, kept, tmp_path):
    build(tmp_path, 'w.jpg', 'x.jpg', ('a.json', json_of('w.jpg')), (name, text[:kept]))
    assert said(tmp_path).startswith(f'{name}: it is not valid')


def test_l4_labels_in_several_formats_are_all_used_and_conversions_count_once(tmp_path):
    labels = ('a.txt', ROW), ('b.xml', xml(ANT)), ('c.json', labelme(ANT)), ('rest.csv', table({'d': ANT}))
    conversion = 'b.txt', '0 0.51 0.5 0.25 0.25\n'
    build(tmp_path, *(f'{stem}.jpg' for stem in 'abcd'), *labels, conversion, ('classes.txt', 'Ant\n'))
    assert contents(tmp_path) == dict.fromkeys('abcd', ANT)
    assert Folder(tmp_path).ledger.unused == {str(tmp_path / 'b.txt'): f'it repeats the labels of {tmp_path}/b.xml'}
    assert 'b.txt: b.xml labels b.jpg differently' in said(build(tmp_path, ('b.txt', '0 0.6 0.5 0.25 0.25\n')))


@pytest.mark.parametrize('folder', ['images/train/empty road', 'backgrounds', 'images/negatives'])
def test_l4_a_folder_of_backgrounds_is_trained_on(folder, tmp_path):
    build(tmp_path, *usual(), f'{folder}/x.jpg', 'images/train/masks/a.png', 'to do/y.jpg', ('classes.txt', 'cat\n'))
    assert (stems(tmp_path, 'train'), contents(tmp_path)['x']) == ('abcx', [])
    assert 'to do/y.jpg: no file labels it' in said(tmp_path, 'warning')


def test_l4_images_that_the_json_omits_are_named(tmp_path):
    build(tmp_path, 'a.jpg', 'later.jpg', ('x.json', json_of('a.jpg')))
    assert 'later.jpg: x.json omits it' in said(tmp_path, 'warning') and stems(tmp_path, 'all') == 'a'


def test_l4_every_box_of_an_xml_file_is_read(tmp_path):
    second = '<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>3</xmax><ymax>4</ymax></bndbox>'
    wrapped = xml(ANT).replace('<object>', '<objects><object>').replace('</object>', '</object></objects>')
    nested = xml(ANT, inside=f'<object><name>leg</name>{second}</object>')
    build(
        tmp_path, 'a.jpg', 'b.jpg', 'c.jpg', ('a.xml', xml(ANT, inside=second)), ('b.xml', wrapped), ('c.xml', nested)
    )
    assert contents(tmp_path) == {'a': [('Ant', (1, 2, 3, 4)), *ANT], 'b': ANT, 'c': [*ANT, ('leg', (1, 2, 3, 4))]}


@pytest.mark.parametrize(
    'label',
    [
        ('a.txt', 'Car 0.00 0 -1.58 587.01 173.33 614.12 200.12 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n'),
        ('a.txt', '1 2 30 2 30 20 1 20 plane 0\n'),
        ('export.json', json.dumps([{'image': 'a.jpg', 'annotations': []}])),
        ('boxes.csv', 'a.jpg,1,2,30,20,cat\n'),
        ('boxes.xlsx', 'PK'),
        ('a.xml', '<doc><outputs/></doc>'),
    ],
)
def test_l4_another_format_is_refused_with_those_that_work(label, tmp_path):
    with pytest.raises(
        UserError, match=rf'{label[0]}: .*VOC XML, COCO JSON, YOLO text, labelme JSON, CVAT XML and CSV'
    ):
        Folder(build(tmp_path, 'a.jpg', label))


def test_l4_u7_the_ledger_has_each_file_once(tmp_path, capsys):
    WITH_SPLITS['roboflow-voc'](tmp_path)
    predicted = 'train/a.det.jpg', ('train/predictions.json', json_of('a.jpg'))
    report = check(build(tmp_path, *predicted, ('train/old.xml.bak', xml(ANT)), 'logo.png'))
    unused = {entry['file'][len(str(tmp_path)) + 1 :]: entry['reason'] for entry in report['ledger']['unused']}
    assert unused == {
        'README.roboflow.txt': 'it holds notes, not labels',
        'logo.png': 'no file labels it',
        'train/a.det.jpg': 'it is a picture that predict drew',
        'train/old.xml.bak': 'its name ends in .bak',
        'train/predictions.json': 'it is a result of predict',
    }
    assert contents(tmp_path, 'train') == OBJECTS['train']
    totals = '4 of 6 images and 4 of 7 label files are used.'
    print_check(report)
    printed = capsys.readouterr().out
    assert Folder(tmp_path).totals().startswith(totals) and totals in printed and all(f in printed for f in unused)


def test_the_challenges_own_layout_has_no_errors(tmp_path):
    for year, lists in (
        ('2007', dict(train='a', val='b', trainval='ab', test='c')),
        ('2012', dict(train='d', val='e')),
    ):
        top = tmp_path / f'VOC{year}'
        for split, own in lists.items():
            build(top, *pairs('JPEGImages', 'Annotations', own, xml(ANT), 'xml'), f'SegmentationClass/{own[0]}.png')
            build(top, (f'ImageSets/Main/{split}.txt', '\n'.join(own)), (f'ImageSets/Main/cat_{split}.txt', 'a -1\n'))
            build(top, (f'ImageSets/Segmentation/{split}.txt', 'c\n'), (f'ImageSets/Layout/{split}.txt', 'a  1\n'))
    build(tmp_path / 'VOC2012', 'JPEGImages/f.jpg', *pairs('JPEGImages', 'Annotations', 'g', xml(ANT), 'xml'))
    assert [stems(tmp_path, split) for split in ('train', 'val', 'test')] == ['ad', 'be', 'c']
    assert [problem.kind for problem in Folder(tmp_path).problems] == ['unlisted'] * 2


def test_a_coco_file_in_its_own_folder_can_be_given(tmp_path):
    WITH_SPLITS['coco'](tmp_path / 'set')
    shutil.copy(tmp_path / 'set/annotations/instances_train2017.json', tmp_path / 'set/annotations/old.json')
    folder = Folder(tmp_path / 'set/annotations/instances_train2017.json')
    assert (folder.root, contents(folder), folder.held_out) == (str(tmp_path / 'set'), OBJECTS['train'], True)


@pytest.mark.parametrize('name', ['a.xml', 'a.jpg', 'nothing'])
def test_a_file_that_governs_nothing_is_refused(name, tmp_path):
    with pytest.raises(UserError, match='give the folder'):
        Folder(build(tmp_path, 'a.jpg', 'b.jpg', ('a.xml', xml(ANT))) / name)


def test_numbers_in_a_stray_text_file_are_no_labels(tmp_path):
    build(tmp_path, 'a.jpg', ('a.xml', xml(ANT)), ('anchors.txt', '10 13 16 30 33 23\n'))
    assert contents(tmp_path) == {'a': ANT} and 'anchors.txt' in said(tmp_path, 'warning')


def test_l5_class_names_as_people_type_them(tmp_path):
    names = 'stop sign', 'stop sign', 'stop\xa0sign', 'ｓｔｏｐ  sign', 'stop_sign'
    build(tmp_path, 'a.jpg', ('x.csv', table({'a': [(name, (n, 1, 9, 9)) for n, name in enumerate(names)]})))
    assert Folder(tmp_path).classes == ['stop sign', 'stop_sign']
    assert "'stop sign' and 'stop_sign' are two classes" in said(tmp_path, 'warning')


def writers(objects):
    images, names = {'a': objects}, [name for name, _ in objects]
    rows = ''.join(f'{index}{ROW[1:]}' for index in range(len(objects)))
    return [
        [('a.xml', xml(objects))],
        [('a.json', labelme(objects))],
        [('x.json', coco(images, names=names))],
        [('x.xml', cvat(images))],
        [('x.csv', table(images))],
        [('a.txt', rows), ('data.yaml', f'names: {names}\n')],
    ]


@pytest.mark.parametrize('labels', writers([(name, ANT[0][1]) for name in ('Ant', 'bee', 'ant', 'Ant')]))
def test_l5_repeated_boxes_are_dropped_and_counted(labels, tmp_path):
    build(tmp_path, 'a.jpg', *labels)
    assert contents(tmp_path) == {'a': [*ANT, ('bee', ANT[0][1])]} and 'it repeats 2 of' in said(tmp_path, 'warning')


@pytest.mark.parametrize('labels', writers([*ANT, (' ', ANT[0][1])]))
def test_l5_an_empty_class_name_is_an_error(labels, tmp_path):
    text = said(build(tmp_path, 'a.jpg', *labels))
    assert text.startswith(labels[0][0]) and 'name' in text
