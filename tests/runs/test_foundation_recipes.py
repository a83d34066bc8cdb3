"""`regionlets-dino-small` through every verb, with tiny untrained timm models in place of its trunks."""

import cv2
import huggingface_hub.constants
import pytest
import torch

import mmdet_regionlets
from mmdet_regionlets import Predictor
from mmdet_regionlets.engine.checkpoints import read_checkpoint, write_checkpoint

from ..support import IN_PROCESS
from . import tiny
from .test_export import assert_agrees

CONFIG = """
_base_ = 'mmdet_regionlets::recipes/regionlets-dino-small.py'
recipe = dict(image_size=96)
feature_cache = dict(views=2, folder={folder!r})
model = dict(
    backbone=dict(
        fine=dict(name='test_resnet', pretrained=False),
        coarse=dict(name='test_vit', pretrained=False, out_indices=(0, 1), options=dict(patch_size=14)),
    ),
    neck=dict(fine_channels=[32, 48], coarse_channels=[64, 64]),
    roi_head=dict(probe_channels=64),
)
"""
PROBE = 'roi_head.bbox_head.probe.weight'


@pytest.fixture(autouse=True)
def no_network(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, 'HF_HUB_OFFLINE', True)
    monkeypatch.setattr(huggingface_hub.constants, 'HF_HUB_CACHE', str(tmp_path))


@pytest.fixture(scope='module')
def run(shapes, tmp_path_factory):
    base = tmp_path_factory.mktemp('dino')
    (config := base / 'tiny.py').write_text(CONFIG.format(folder=str(base / 'features')))
    return tiny.train(shapes, 4, validate=True, config=config, work_dir=base / 'run')


@pytest.fixture
def image(shapes):
    return cv2.imread(str(min((shapes / 'val').rglob('*.[jp][pn]g'))))


def test_published_weights_need_no_network_and_predict_the_same(run, image):
    checkpoint = read_checkpoint(run.weights)
    assert checkpoint['state_dict'][PROBE].any() and any((run.work_dir.parent / 'features').rglob('*.maps'))
    checkpoint['meta']['cfg'] = checkpoint['meta']['cfg'].replace('pretrained=False', 'pretrained=True')
    write_checkpoint(checkpoint, 'as-real.pth')
    mmdet_regionlets.publish(run.work_dir, name='tiny')
    expected = Predictor(run.weights)(image, min_score=0, regions=True)
    assert len(expected[0]['regions']['outlines']) == 25
    for weights in ('as-real.pth', 'tiny'):
        assert Predictor(weights)(image, min_score=0, regions=True) == expected


def test_the_probes_rows_carry_over_by_class(run, shapes):
    classes = Predictor(run.weights).classes
    more = {'load_from': str(run.weights), 'classes': classes[::-1], 'optim_wrapper.optimizer.lr': 0.0, **IN_PROCESS}
    again = tiny.train(shapes, 1, more, config=run.work_dir.parent / 'tiny.py')
    before, after = (tiny.weights(each.weights)[PROBE] for each in (run, again))
    assert torch.equal(after[:-1], before[:-1].flip(0)) and torch.equal(after[-1], before[-1])


def test_the_exported_file_agrees_at_other_sizes(run, image):
    path = mmdet_regionlets.export(run.weights, 'tiny.onnx', min_score=0.1)
    for size in ((128, 128), (150, 70)):
        assert assert_agrees(path, Predictor(run.weights), cv2.resize(image, size), 0.1) > 0
