"""Folders that were copied, renamed, converted or worked in: the right result, or a word that names the file."""

import json
import shutil

import pytest

from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.engine import format1

from .layouts import coco, contents, cvat, labelme, table, xml
from .test_labels import ANT, NAMES, ROW, SPLITS, build, json_of, names_by_folder, pairs, said, stems, usual

HEADER = 'filename,class,xmin,ymin,xmax,ymax'


@pytest.mark.parametrize(
    ('own', 'lost'), [('train2017', 'instances_val2017'), ('train', 'test'), ('batch2', 'batch1'), ('batch1', 'batch2')]
)
def test_l1_labels_whose_folder_is_gone_do_not_take_the_like_named_images_of_the_next(own, lost, tmp_path):
    labels = (f'{own}.json', json_of('a.jpg', 'b.jpg')), (f'{lost}.json', json_of('a.jpg'))
    assert said(build(tmp_path, f'{own}/a.jpg', f'{own}/b.jpg', *labels)).startswith(f"{lost}.json: it lists 'a.jpg'")


def test_l1_a_file_that_only_repeats_the_names_of_another_batch_is_named(tmp_path):
    build(tmp_path, 'july/a.jpg', ('july.json', json_of('a.jpg')), ('june.json', json_of('a.jpg')))
    assert 'june.json: its names all lead to the images of july.json' in said(tmp_path, 'warning')


def test_l1_the_images_of_one_folder_may_be_divided_among_files(tmp_path):
    build(tmp_path, 'train/a.jpg', 'train/b.jpg', ('train.json', json_of('a.jpg')), ('val.json', json_of('b.jpg')))
    assert (said(tmp_path), stems(tmp_path, 'train'), stems(tmp_path, 'val')) == ('', 'a', 'b')


IN_CAM1 = xml(ANT, 'a.jpg').replace('<annotation>', '<annotation><folder>cam1</folder>')
TWO_NAMES = {
    'its own is gone': (['a.jpg', 'b.jpg', ('b.xml', xml(ANT)), ('c.xml', xml(ANT, 'a.jpg'))], 'c.xml: no image has'),
    'both are there': (['a.jpg', 'b.jpg', ('a.json', labelme(ANT, 'b.jpg'))], 'though b.jpg is named inside'),
    'another folder': (['cam2/a.jpg', ('Annotations/a.xml', IN_CAM1)], "though it names the folder 'cam1'"),
    'another path': (['cam2/a.jpg', ('labels/a.json', labelme(ANT, '../cam1/a.jpg'))], "the folder '../cam1'"),
}


@pytest.mark.parametrize('case', TWO_NAMES)
def test_l1_a_label_that_might_mean_two_images_is_named(case, tmp_path):
    files, expected = TWO_NAMES[case]
    assert expected in said(build(tmp_path, *files), 'warning')


@pytest.mark.parametrize(
    'label', [('cam2/a.xml', IN_CAM1), ('cam2/a.xml', xml(ANT, 'IMG_1.jpg')), ('cam2/a.jpg.xml', xml(ANT, ''))]
)
def test_l1_a_label_beside_its_only_image_needs_no_warning(label, tmp_path):
    folder = Folder(build(tmp_path, 'cam2/a.jpg', label))
    assert (contents(folder), folder.problems_of_files) == ({'a': ANT}, [])


def test_l1_a_column_of_folders_tells_like_named_images_apart(tmp_path):
    rows = f'folder,{HEADER}\nday,a.jpg,day,1,2,9,9\nnight,a.jpg,night,1,2,9,9\n'
    build(tmp_path, 'day/a.jpg', 'night/a.jpg', ('x.csv', rows))
    assert names_by_folder(tmp_path) == {('day', 'day'), ('night', 'night')}
    shutil.rmtree(tmp_path / 'night')
    assert "'night/a.jpg', which is not in the folder" in said(tmp_path)


def test_l1_rows_that_give_one_name_two_sizes_are_of_two_images(tmp_path):
    rows = f'{HEADER},width,height\na.jpg,cat,1,2,9,9,64,40\na.jpg,dog,1,2,9,9,640,480\n'
    assert "line 3 gives 'a.jpg' a second size" in said(build(tmp_path, 'a.jpg', ('x.csv', rows)))


@pytest.mark.parametrize(('number', 'name'), [(0, 'cat'), (1, 'dog'), (2, 'dog'), (3, 'eel')])
def test_l2_a_blank_line_among_the_names_counts_unless_a_label_has_its_number(number, name, tmp_path):
    build(tmp_path, 'a.jpg', ('a.txt', f'{number}{ROW[1:]}'), ('classes.txt', '\ncat\r\n\r\ndog\r\neel\n\n'))
    assert Folder(tmp_path).classes == [name]


@pytest.mark.parametrize(('count', 'name'), [(4, 'dog'), (3, 'eel')])
def test_l2_darknets_count_says_whether_blank_lines_are_classes(count, name, tmp_path):
    governing = ('obj.names', 'cat\n\ndog\neel\n'), ('obj.data', f'classes = {count}\nnames = obj.names\n')
    assert Folder(build(tmp_path, 'a.jpg', ('a.txt', f'2{ROW[1:]}'), *governing)).classes == [name]


def test_l3_paths_may_be_written_as_on_windows(tmp_path):
    files = *pairs('Set/Images/Train', 'Set/Labels/train', 'abc'), *pairs('Set/Images/val', 'Set/Labels/VAL', 'de')
    listing = 'Set/Val.txt', '"D:\\set\\images\\val\\d.jpg"\r\n"D:\\set\\images\\val\\e.jpg"\r\n'
    build(tmp_path, *files, listing, ('data.yaml', 'path: set\ntrain: images\\train\nval: val.txt\n' + NAMES))
    assert (stems(tmp_path, 'train'), stems(tmp_path, 'val'), Folder(tmp_path).problems) == ('abc', 'de', [])


@pytest.mark.parametrize('names', [('classes.txt', 'cat\ndog\n'), ('data.yaml', SPLITS + NAMES)])
@pytest.mark.parametrize('run', ['runs/detect/predict2', 'yolov5/runs/val/exp'])
def test_l4_what_ultralytics_predicted_is_no_data(run, names, tmp_path):
    folder = Folder(build(tmp_path, *usual(), names, *pairs(run, f'{run}/labels', 'x', f'1{ROW[1:]}')))
    assert (stems(folder, 'all'), folder.classes, folder.problems) == ('abcde', ['cat'], [])
    assert set(folder.ledger.unused) == {f'{tmp_path}/{run}/x.jpg', f'{tmp_path}/{run}/labels/x.txt'}


def test_l4_predictions_are_data_where_the_governing_file_says_so(tmp_path):
    settings = 'data.yaml', 'train: [images/train, runs/detect/new]\nval: images/val\n' + NAMES
    folder = Folder(build(tmp_path, *usual(), settings, *pairs('runs/detect/new', 'runs/detect/new', 'x')))
    assert (stems(folder, 'train'), folder.ledger.unused) == ('abcx', {})


@pytest.mark.parametrize('copy', ['a - Copy.jpg', 'a (1).jpg', 'a copy 2.jpg', 'Copy of a.jpg'])
def test_l4_a_copy_of_a_labelled_image_is_no_background(copy, tmp_path):
    build(tmp_path, 'a.jpg', ('a.xml', xml(ANT)), 'a (7).png')
    shutil.copy(tmp_path / 'a.jpg', tmp_path / copy)
    assert contents(tmp_path) == {'a': ANT, 'a (7)': []} and f'{copy}: it is a copy of' in said(tmp_path, 'warning')


def test_l4_a_batch_that_was_exported_without_annotations_is_named(tmp_path):
    build(tmp_path, 'a.jpg', 'b.jpg', ('x.json', json_of('a.jpg')), ('y.json', coco({'b': []})))
    assert 'y.json: it has no annotations' in said(tmp_path, 'warning')


SPECK = [('Ant', (0.25, 0.25, 0.75, 1))]


@pytest.mark.parametrize(
    'label',
    [
        ('a.xml', xml(SPECK)),
        ('x.json', coco({'a': SPECK})),
        ('x.xml', cvat({'a': SPECK})),
        ('x.csv', table({'a': SPECK, 'b': ANT})),
    ],
)
def test_l6_fractions_in_a_format_of_pixels_are_an_error(label, tmp_path):
    assert f'{label[0]}: the boxes of a.jpg are fractions' in said(build(tmp_path, 'a.jpg', 'b.jpg', label))


def test_l6_labelmes_own_names_are_no_classes(tmp_path):
    build(tmp_path, 'a.jpg', ('a.json', labelme([*ANT, ('__ignore__', (1, 1, 9, 9))])))
    assert contents(tmp_path) == {'a': ANT} and "'__ignore__' outlines no object" in said(tmp_path, 'warning')


def test_l6_polygons_stand_in_for_an_empty_bbox(tmp_path):
    content = json.loads(json_of('a.jpg'))
    content['annotations'][0].update(bbox=[], segmentation=[[24, 20, 30, 15, 30, 20], [35, 25, 40, 20, 36, 20]])
    assert contents(build(tmp_path, 'a.jpg', ('x.json', json.dumps(content)))) == {'a': ANT}


def test_l7_folders_that_differ_only_in_the_split_are_splits(tmp_path):
    for folder, own in (('pets_train', 'abc'), ('pets_valid', 'd'), ('pets_test', 'e')):
        build(tmp_path / 'pets', *pairs(folder, folder, own, xml(ANT), 'xml'))
    assert [stems(tmp_path / 'pets', split) for split in ('train', 'val', 'test')] == ['abc', 'd', 'e']
    for folder in ('freight_train', 'blood_test'):
        build(tmp_path / 'things', *pairs(folder, folder, 'ab', xml(ANT), 'xml'))
    assert Folder(tmp_path / 'things').held_out


def test_a_run_of_format_1_keeps_its_automatic_split_of_such_folders(tmp_path):
    for folder, own in (('pets_train', 'abcde'), ('pets_val', 'fghij')):
        build(tmp_path, *pairs(folder, folder, own, xml(ANT), 'xml'))
    assert {name: len(own) for name, own in format1._arranged(Folder(tmp_path), {}).items()} == dict(train=8, val=2)
