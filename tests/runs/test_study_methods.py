"""A studied config's sampler and NMS count, whichever of its files names them."""

from pathlib import Path

import pytest

from mmdet_regionlets.engine.settings import load_config
from mmdet_regionlets.head_study import protocol
from mmdet_regionlets.zoo.index import find_config

OHEM = 'faster-rcnn_vgg16_ohem_60k_voc07pp12'


def test_u9_the_shipped_ohem_row_is_studied_with_ohem():
    sampler = protocol.settings(find_config(OHEM), 3, {}).model.train_cfg.rcnn.sampler
    assert (sampler.type, sampler.num) == ('OHEMSampler', 64)


@pytest.mark.parametrize(('setting', 'count'), [("type='OHEMSampler'", 64), ("type='OHEMSampler', num=32", 32)])
def test_u9_a_childs_sampler_draws_as_many_as_the_baseline_unless_it_says(setting, count):
    parent = str(find_config('faster-rcnn_r101-dc5_60k_voc0712'))
    Path('child.py').write_text(
        f'_base_ = {parent!r}\nmodel = dict(train_cfg=dict(rcnn=dict(sampler=dict({setting}))))'
    )
    sampler = protocol.settings('child.py', 3, {}).model.train_cfg.rcnn.sampler
    assert (sampler.type, sampler.num) == ('OHEMSampler', count)


def test_u9_a_config_in_one_file_keeps_its_soft_nms():
    load_config(find_config('regionlets_r101-dc5_soft-nms_60k_voc0712')).dump('whole.py')
    assert protocol.settings('whole.py', 3, {}).model.test_cfg.rcnn.nms.type == 'soft_nms'
