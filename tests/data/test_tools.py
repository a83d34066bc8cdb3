"""What CVAT, Label Studio, labelme and spreadsheets really write."""

import json

import pytest
from PIL import Image

from mmdet_regionlets import UserError
from mmdet_regionlets.annotations import Folder

from .layouts import coco, contents, cvat, kinds, labelme, picture, write, xml

BOX = 22, 15, 42, 25  # 20 wide and 10 high, about (32, 20).
QUARTER_TURN = 27, 10, 37, 30
MASK = dict(counts=[10, 5, 2545], size=[40, 64])


def one_image(root, name, text):
    picture(root / 'a.jpg')
    write(root / name, text)
    return root


def coco_with(*annotations, **top):
    content = json.loads(coco({'a': [('Ant', (n, 1, 30, 30)) for n in range(len(annotations))]}))
    for annotation, changes in zip(content['annotations'], annotations, strict=True):
        annotation.update(changes)
    return json.dumps(content | top)


def turned_photo(root):
    """64 x 40 as stored, and 40 x 64 as shown."""
    exif = Image.Exif()
    exif[0x0112] = 6
    picture(root / 'a.jpg', exif=exif)


@pytest.mark.parametrize(
    ('info', 'exif', 'expected'),
    [
        ({'contributor': 'Label Studio'}, None, (2, 4, 12, 24)),
        ({'contributor': 'Label Studio'}, 'raw', (16, 2, 36, 12)),
        ({}, None, (16, 2, 36, 12)),
        ({}, 'turned', (2, 4, 12, 24)),
    ],
)
def test_l6_label_studio_stores_the_raw_size_and_exif_wins(info, exif, expected, tmp_path):
    turned_photo(tmp_path)
    write(tmp_path / 'result.json', coco_with(dict(bbox=[2, 4, 10, 20]), info=info))
    assert contents(Folder(tmp_path, exif)) == {'a': [('Ant', expected)]}


@pytest.mark.parametrize(
    'labels',
    [
        {'a.json': labelme([('Ant', (10, 16, 30, 48))], size=(None, None))},
        {'a.txt': '0 0.5 0.5 0.5 0.5', 'data.yaml': 'train: .\nnames: [Ant]'},
    ],
)
def test_l6_labelme_and_ultralytics_show_images_upright(labels, tmp_path):
    turned_photo(tmp_path)
    for name, text in labels.items():
        write(tmp_path / name, text)
    assert contents(tmp_path) == {'a': [('Ant', (10, 16, 30, 48))]}


@pytest.mark.parametrize(
    ('name', 'attributes', 'crowds'),
    [
        ('instances_default.json', {}, [False, False]),
        ('instances_Train.json', {'occluded': False}, [False, False]),
        ('instances_Train.json', {'occluded': False, 'is_crowd': True}, [True, False]),
        ('instances_train2017.json', {}, [True, False]),
    ],
)
def test_l6_cvat_masks_are_objects_and_cocos_crowds_are_not(name, attributes, crowds, tmp_path):
    one_image(tmp_path, name, coco_with(dict(iscrowd=1, segmentation=MASK, attributes=attributes), {}))
    assert [box.crowd for box in Folder(tmp_path).select('all')[0].boxes] == crowds


def test_l6_nothing_but_crowds_is_an_error(tmp_path):
    with pytest.raises(UserError, match='crowd'):
        contents(one_image(tmp_path, 'x.json', coco_with(dict(iscrowd=1, segmentation=MASK))))


@pytest.mark.parametrize('second', ['Train', 'monday'])
@pytest.mark.parametrize('kind', ['VOC', 'COCO', 'CVAT'])
def test_l6_cvat_trains_on_its_default_subset(kind, second, tmp_path):
    subsets, objects = {'default': 'a', second: 'b', 'Validation': 'c'}, [('Ant', BOX)]
    for subset, stem in subsets.items():
        picture(tmp_path / ('JPEGImages' if kind == 'VOC' else f'images/{subset}') / f'{stem}.jpg')
        if kind == 'VOC':
            write(tmp_path / f'Annotations/{stem}.xml', xml(objects))
            write(tmp_path / f'ImageSets/Main/{subset}.txt', stem)
        elif kind == 'COCO':
            write(tmp_path / f'annotations/instances_{subset}.json', coco({stem: objects}))
    if kind == 'CVAT':
        files = [cvat({stem: objects}, extra=f'subset="{subset}"') for subset, stem in subsets.items()]
        write(tmp_path / 'annotations.xml', ''.join(files).replace('</annotations>\n<annotations>', ''))
    assert (sorted(contents(tmp_path, 'train')), list(contents(tmp_path, 'val'))) == (['a', 'b'], ['c'])


@pytest.mark.parametrize(
    ('degrees', 'expected'), [(0, BOX), (90, QUARTER_TURN), (180, BOX), (323.130102354, (21, 10, 43, 30))]
)
def test_l6_a_rotated_box_becomes_the_box_around_it(degrees, expected, tmp_path):
    """The last angle has a cosine of 4/5 and a sine of -3/5."""
    attributes = f'<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>'
    texts = {
        'x.json': coco_with(dict(bbox=[22, 15, 20, 10], attributes=dict(occluded=False, rotation=degrees))),
        'x.xml': cvat({'a': [('Ant', BOX)]}).replace('<box', f'<box rotation="{degrees}"'),
        'a.xml': xml([('Ant', BOX)], inside=attributes),
    }
    for name, text in texts.items():
        assert contents(one_image(tmp_path / name, name, text)) == {'a': [('Ant', expected)]}


def test_cvat_shapes(tmp_path):
    shapes = """
        <ellipse label="e" cx="32" cy="20" rx="10" ry="5" rotation="90"/>
        <mask label="m" rle="0, 200" left="22" top="15" width="20" height="10"/>
        <polygon label="p" points="22,15;30,16;25,20" group_id="1"/>
        <polygon label="p" points="40,20;42,25;35,22" group_id="1"/>
        <points label="nose" points="3,4"/><tag label="night"/></image>"""
    one_image(tmp_path, 'annotations.xml', cvat({'a': []}).replace('</image>', shapes))
    assert contents(tmp_path) == {'a': [('e', QUARTER_TURN), ('m', BOX), ('p', BOX)]}
    assert kinds(tmp_path, 'warning').count('dropped-shape') == 2
    with pytest.raises(UserError, match='CVAT for images'):
        Folder(one_image(tmp_path, 'annotations.xml', '<annotations><track label="a"/></annotations>'))


def test_labelme_shapes(tmp_path):
    shapes = [
        dict(label='c', shape_type='circle', points=[[32, 20], [35, 24]]),
        dict(label='p', points=[[22, 15], [30, 16], [25, 20]], group_id=0),
        dict(label='p', shape_type='polygon', points=[[40, 20], [42, 25], [35, 22]], group_id=0),
        dict(label='nose', shape_type='point', points=[[3, 4]]),
    ]
    one_image(tmp_path, 'out/renamed.json', json.dumps(dict(shapes=shapes, imagePath='..\\a.jpg')))
    assert contents(tmp_path) == {'a': [('c', (27, 15, 37, 25)), ('p', BOX)]}
    assert 'dropped-shape' in kinds(tmp_path, 'warning')


@pytest.mark.parametrize(
    'text',
    [
        '\ufefffilename;class;xmin;ymin;xmax;ymax\r\na.jpg;Ant;22,5;15;42;25\r\n;;;;;\r\n',
        'sep=,\nLabels\n\n"File Name","Label","X Min (px)","Y Min (px)","X Max","Y Max"\n"a.jpg",Ant,"22,5",15,42,25',
        ',image_path,x1,y1,x2,y2,class_name,\n0, a.jpg, 22.5, 15, 42, 25, Ant,\n',
        'label_name\tbbox_x\tbbox_y\tbbox_width\tbbox_height\timage_name\nAnt\t22.5\t15\t19.5\t10\ta.jpg\n',
        'image,label,left,top,width,height\na.jpg,Ant,22.5,15,19.5,10\n',
        'image,label,x_center,y_center,w,h\na,Ant,32.25,20,19.5,10\n',
        'ImageID,LabelName,XMin,XMax,YMin,YMax\na,Ant,0.3515625,0.65625,0.375,0.625\n',
    ],
)
def test_csv_as_spreadsheets_and_tools_save_it(text, tmp_path):
    assert contents(one_image(tmp_path, 'boxes.csv', text)) == {'a': [('Ant', (22.5, 15, 42, 25))]}


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('image,label,x,y,w,h\na.jpg,Ant,1,2,3,4\n', 'name the columns xmin'),
        ('image,xmin,ymin,xmax,ymax\na.jpg,1,2,3,4\n', 'no heading for the class'),
        ('image;class;xmin;ymin;xmax;ymax\na.jpg;Ant;1;2;1,234;4\n', "line 2 is '1,234', which can be read in two"),
        ('image,class,xmin,ymin,xmax,ymax\na.jpg,Ant,1,5,2,3,4\n', 'line 2 has 7 cells'),
        ('image,class,xmin,ymin,xmax,ymax\na.jpg,Ant,1,2,3,4\n,Ant,5,6,7,8\n', 'line 3 names no image'),
        ('image,class,xmin,ymin,xmax,ymax\na.jpg,Ant,1,2,,4\n', "xmax on line 2 is ''"),
    ],
)
def test_an_ambiguous_csv_is_refused_with_its_line(text, message, tmp_path):
    with pytest.raises(UserError, match=message):
        contents(one_image(tmp_path, 'boxes.csv', text))
