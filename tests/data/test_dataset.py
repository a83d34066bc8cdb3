"""What reaches the model. A test named after a row of docs/pitfalls.md fails on stock MMDetection's behaviour."""

import json

import numpy as np
import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.config import Config
from mmengine.registry import init_default_scope
from PIL import Image

from mmdet_regionlets import UserError
from mmdet_regionlets.annotations import Folder, Record
from mmdet_regionlets.annotations.records import Box
from mmdet_regionlets.engine import recipe
from mmdet_regionlets.engine.config_tree import datasets
from mmdet_regionlets.engine.data_settings import use_folder
from mmdet_regionlets.engine.settings import load_config, override
from mmdet_regionlets.evaluation.voc_metric import VOCAPMetric
from mmdet_regionlets.inference.pixels import to_pixels

from ..support import resolve, zoo_config
from .layouts import OBJECTS, WITH_SPLITS, coco, contents, kinds, picture, write, xml

LOAD = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations'), dict(type='PackDetInputs')]
DOG = [('dog', (1, 2, 30, 20))]


def dataset(root, split='all', pipeline=LOAD, **settings):
    init_default_scope('mmdet')
    return DATASETS.build(
        dict(type='DetectionFolderDataset', data_root=root, split=split, pipeline=pipeline, **settings)
    )


def names(data, index):
    return [data.metainfo['classes'][label] for label in data[index]['data_samples'].gt_instances.labels]


def labelled(root, stem, objects, **settings):
    picture(root / f'{stem}.jpg')
    write(root / f'{stem}.xml', xml(objects, **settings))


def perfect_score(data):
    metric = VOCAPMetric()
    metric.dataset_meta = data.metainfo
    for index in range(len(data)):
        truth = data.get_data_info(index)['instances']
        boxes, labels = (torch.tensor([each[key] for each in truth]) for key in ('bbox', 'bbox_label'))
        found = dict(bboxes=boxes.view(-1, 4), labels=labels.long(), scores=torch.ones(len(truth)))
        metric.process(None, [{**data[index]['data_samples'].to_dict(), 'pred_instances': found}])
    return metric.evaluate(len(data))


def test_d1_small_and_difficult_objects_are_never_background(tmp_path):
    labelled(tmp_path, 'a', [('dog', (5, 5, 7, 8))])
    labelled(tmp_path, 'b', DOG, inside='<difficult>1</difficult>')
    training, testing = dataset(tmp_path), dataset(tmp_path, test_mode=True)
    assert (names(training, 0), names(training, 1)) == (['dog'], ['dog'])
    assert (names(testing, 1), len(testing[1]['data_samples'].ignored_instances)) == ([], 1)


def test_d2_labels_follow_names_in_each_file(tmp_path):
    for split, order in (('train', ['cat', 'dog']), ('val', ['dog', 'cat'])):
        picture(tmp_path / split / 'a.jpg')
        write(tmp_path / split / 'labels.json', coco({'a': [*DOG, ('cat', (5, 5, 9, 9))]}, names=order))
    for classes in (None, ('dog', 'cat'), ('cat', 'dog')):
        for split in ('train', 'val'):
            assert names(dataset(tmp_path, split, metainfo=dict(classes=classes)), 0) == ['dog', 'cat']


def test_d3_spelling_does_not_matter_and_what_is_left_out_is_counted(tmp_path, monkeypatch):
    spellings = 'Dog', 'dog ', 'dog', 'horse', 'horse'
    labelled(tmp_path, 'a', [(name, (n, 1, 9, 9)) for n, name in enumerate(spellings)])
    assert names(dataset(tmp_path), 0) == ['dog'] * 3 + ['horse'] * 2
    said = []
    monkeypatch.setattr('mmdet_regionlets.datasets.folder.print_log', lambda message, *_: said.append(message))
    assert names(dataset(tmp_path, metainfo=dict(classes=('DOG', 'hrose'))), 0) == ['DOG'] * 3
    assert "'hrose' (did you mean 'horse'?)" in said[0] and "2 'horse'" in said[0]
    with pytest.raises(UserError, match='nothing remains'):
        dataset(tmp_path, metainfo=dict(classes=('cow',)))


def test_d4_num_classes_comes_from_the_data(tmp_path):
    WITH_SPLITS['coco'](tmp_path / 'data')
    write(tmp_path / 'child.py', "_base_ = 'mmdet::cascade_rcnn/cascade-rcnn_r50_fpn_1x_coco.py'")
    cfg = load_config('child.py')
    use_folder(cfg, Folder(tmp_path / 'data'), None)
    resolve(cfg, 1)
    assert [head.num_classes for head in cfg.model.roi_head.bbox_head] == [3] * 3
    cfg = load_config('child.py')
    override(cfg, {'train_dataloader.dataset.metainfo': dict(classes=('a', 'b'))})
    resolve(cfg, 1)
    assert [head.num_classes for head in cfg.model.roi_head.bbox_head] == [2] * 3
    assert cfg.test_dataloader.dataset.metainfo.classes == ('a', 'b')


def test_d5_images_without_objects_are_kept_on_users_data(tmp_path):
    WITH_SPLITS['roboflow-yolo'](tmp_path)
    picture(tmp_path / 'train/images/no label file.jpg')
    cfg = zoo_config('regionlets_r101-dc5_60k_voc0712')
    assert len(dataset(tmp_path, 'train', filter_cfg=datasets(cfg)[0].filter_cfg)) == 2  # The paper's protocol.
    use_folder(cfg, Folder(tmp_path), None)
    assert len(DATASETS.build(cfg.train_dataloader.dataset)) == 4
    assert kinds(tmp_path, 'warning') == ['no-labels']


def turned_photo(path, orientation, size=(64, 40)):
    """A white box at (8, 4, 24, 16) of the stored pixels. Returns the box and size that a viewer shows."""
    pixels = np.zeros((*size[::-1], 3), np.uint8)
    pixels[4:16, 8:24] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(path, exif=exif, quality=100)
    with Image.open(path) as image:
        shown = Image.fromarray(to_pixels(image)).convert('L').point(lambda value: 255 * (value > 127))
    return shown.getbbox(), shown.size


def boxes_cover_the_white(data):
    for index in range(len(data)):
        item = data[index]
        white = Image.fromarray(item['inputs'][0].numpy() > 127).getbbox()
        assert item['data_samples'].gt_instances.bboxes.tensor.tolist() == [list(white)]
    return len(data) > 0


@pytest.mark.parametrize('ending', ['jpg', 'png', 'webp', 'tif'])
@pytest.mark.parametrize('frame', ['raw', 'turned'])
def test_d6_the_stored_size_decides_and_the_other_images_follow(frame, ending, tmp_path):
    for orientation in range(1, 9):
        shown = turned_photo(tmp_path / f'{orientation}.{ending}', orientation)
        box, size = shown if frame == 'turned' else ((8, 4, 24, 16), (64, 40))
        write(tmp_path / f'{orientation}.xml', xml([('dog', box)], size=(0, 0) if orientation == 8 else size))
    assert boxes_cover_the_white(dataset(tmp_path))


@pytest.mark.parametrize(('orientation', 'size'), [(3, (64, 40)), (6, (40, 40))])
def test_d6_where_nothing_decides_the_run_stops(orientation, size, tmp_path):
    turned_photo(tmp_path / 'a.jpg', orientation, size)
    write(tmp_path / 'a.xml', xml([('dog', (8, 4, 24, 16))], size=size))
    with pytest.raises(UserError, match=r'a\.jpg.*--exif'):
        dataset(tmp_path)
    assert boxes_cover_the_white(dataset(tmp_path, exif='raw'))


def test_d8_ids_of_zero_and_missing_fields_score_in_full(tmp_path):
    WITH_SPLITS['roboflow-coco'](tmp_path)
    path = tmp_path / 'train/_annotations.coco.json'
    content = json.loads(path.read_text(encoding='utf-8'))
    assert content['annotations'][0].keys() == {'id', 'image_id', 'category_id', 'bbox'} and 'info' not in content
    content['images'][0].update(file_name='/home/me/set/a.jpg', id='0')
    write(path, json.dumps(content).encode('utf-16'))
    assert contents(tmp_path, 'train') == OBJECTS['train']
    assert perfect_score(dataset(tmp_path, 'train', test_mode=True))['mAP50'] == 1


@pytest.mark.parametrize(
    ('name', 'mode', 'kind'),
    [
        ('a.jpg', 'L', 'JPEG'),
        ('a.png', 'RGBA', 'PNG'),
        ('a.png', 'P', 'PNG'),
        ('a.png', 'I;16', 'PNG'),
        ('a.png', 'LA', 'PNG'),
    ]
    + [('a.webp', 'RGB', 'WEBP'), ('a.jpg', 'RGB', 'PNG'), ('a.jpg', 'CMYK', 'JPEG'), ('a.tif', 'I;16', 'TIFF')]
    + [('a.bmp', 'RGB', 'BMP'), ('a.gif', 'P', 'GIF')],
)
def test_d9_every_kind_of_image_loads(name, mode, kind, tmp_path):
    grey = (
        Image.new('I;16', (64, 40), 102 * 257)
        if mode == 'I;16'
        else Image.new('RGB', (64, 40), (102,) * 3).convert(mode)
    )
    grey.save(tmp_path / name, kind)
    write(tmp_path / 'a.xml', xml(DOG))
    with Image.open(tmp_path / name) as opened:
        for pixels in (dataset(tmp_path)[0]['inputs'].movedim(0, 2).numpy(), to_pixels(name), to_pixels(opened)):
            assert pixels.shape == (40, 64, 3) and np.abs(pixels.astype(int) - 102).max() <= 2


@pytest.mark.parametrize('ending', ['jpg', 'png', 'webp', 'bmp'])
@pytest.mark.parametrize('kept', [0, 0.8, None])
def test_d9_a_broken_or_missing_image_is_named_at_the_start(kept, ending, tmp_path):
    labelled(tmp_path, 'a', DOG)
    write(tmp_path / 'b.xml', xml(DOG))
    if kept is not None:
        picture(path := tmp_path / f'b.{ending}')
        path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(UserError, match=r'/b\.'):
        dataset(tmp_path)


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    write(tmp_path / 'a.pgm', b'P5 13100 13100 255 ')
    write(tmp_path / 'a.xml', xml(DOG))
    with pytest.raises(UserError, match='170 megapixels'):
        dataset(tmp_path)


def test_d10_odd_boxes_are_ordered_clipped_or_dropped(tmp_path):
    boxes = [(30, 20, 1, 2), (-5, 10, 70, 50), (9, 9, 9, 20), (80, 0, 90, 9)]
    labelled(tmp_path, 'a', [('dog', box) for box in boxes])
    assert contents(tmp_path) == {'a': [('dog', (1, 2, 30, 20)), ('dog', (0, 10, 64, 40))]}
    found = [problem.kind for problem in Folder(tmp_path).problems if problem.file.endswith('a.xml')]
    assert found == ['inverted-box', 'clipped-box', 'dropped-box', 'dropped-box']


@pytest.mark.parametrize('in_file', [True, False])
def test_d11_one_setting_moves_the_data(in_file, tmp_path):
    def moved(base, root):
        write(tmp_path / 'child.py', f'_base_ = {base!r}\n' + f'data_root = {root!r}\n' * in_file)
        cfg = load_config('child.py')
        override(cfg, {'work_dir': 'w', 'classes': ['a']} | ({} if in_file else {'data_root': root}))
        resolve(cfg, 1)
        return cfg

    cfg = moved('mmdet_regionlets::deep_regionlets/regionlets_r101-dc5_60k_voc0712.py', '/new')
    assert [node.data_root for node in datasets(cfg)] == [
        '/new/VOC2007',
        '/new/VOC2012',
        '/new/VOC2007',
        '/new/VOC2007',
    ]
    cfg = moved('mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py', 'data/')
    assert {node.data_root for node in datasets(cfg)} == {'data/'}
    assert cfg.val_evaluator.ann_file == 'data/annotations/instances_val2017.json'


@pytest.mark.parametrize(('folder', 'method'), [('voc-mini', '11 points'), ('bccd', 'area'), ('coco-mini', 'area')])
def test_r5_the_truth_scores_in_full_through_any_pipeline(real_data, folder, method):
    resize = dict(type='Resize', scale=(100, 60), keep_ratio=False)
    for pipeline in ([LOAD[0], resize, *LOAD[1:]], [*LOAD[:2], resize, LOAD[2]], [LOAD[0], resize, LOAD[2]]):
        metrics = perfect_score(dataset(real_data / folder, 'test', pipeline, test_mode=True))
        assert (metrics['mAP50'], metrics['mAP70'], metrics['AP_method']) == (
            pytest.approx(1),
            pytest.approx(1),
            method,
        )


def fitted(images, box, size=(1000, 750), processes=1, **overrides):
    cfg = zoo_config('regionlets-small')
    override(cfg, overrides)
    recipe.fit_recipe(cfg, [Record('', '', [Box('a', (0, 0, *box))], size)] * images, processes)
    assert "'auto'" not in Config({**cfg, 'default_hooks': None}).pretty_text
    return cfg


def test_recipes_follow_the_objects():
    large, small = fitted(30, (300, 300)), fitted(30, (10, 40))
    assert (large.recipe.image_size, small.recipe.image_size) == (384, 640)
    anchors = small.model.rpn_head.anchor_generator
    assert anchors.scales[0] * 8 == pytest.approx(20 * 0.64, abs=0.1) and anchors.ratios[1] == 4
    assert fitted(30, (5, 5), size=(200, 100)).recipe.image_size == 416  # About twice the image.


def test_recipes_follow_the_number_of_images_and_processes():
    def schedule(cfg):
        return cfg.train_dataloader.batch_size, cfg.train_cfg.max_iters, cfg.optim_wrapper.optimizer.lr

    assert schedule(fitted(30, (99, 99))) == (2, 400, 2e-4)
    assert schedule(fitted(30000, (99, 99))) == (8, 30000, 4e-4)
    assert schedule(fitted(30000, (99, 99), processes=4)) == (2, 30000, 4e-4)


def test_recipes_leave_the_users_settings_alone():
    own = {'train_cfg.max_iters': 7, 'recipe.image_size': 200, 'model.rpn_head.anchor_generator.scales': [3]}
    cfg = fitted(30, (99, 99), **own)
    assert (cfg.train_cfg.max_iters, cfg.model.rpn_head.anchor_generator.scales) == (7, [3])
    assert cfg.test_dataloader.dataset.pipeline[1].scale == (200, 200)
