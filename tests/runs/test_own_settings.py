"""Slips in a child config, on the command line and in a call: each setting holds, or is refused before the run."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from mmengine.config import Config

import mmdet_regionlets
from mmdet_regionlets import UserError
from mmdet_regionlets.apis.loading import open_weights
from mmdet_regionlets.engine.checkpoints import read_checkpoint, write_checkpoint
from mmdet_regionlets.engine.config_tree import config_text, lookup
from mmdet_regionlets.engine.stored_config import parse_config

from . import tiny
from .test_plan import BATCH, DEMO, RATE, STOCK, VOC, planned, schedule

LIMIT = 'model.test_cfg.rcnn.max_per_img'


@pytest.mark.parametrize(
    ('text', 'limit'),
    [
        ('', 1500),
        ('model = dict(test_cfg=dict(rcnn=dict(max_per_img=300)))', 300),
        ("rcnn = {'max_per_img': 3 * 100}\nmodel = dict(test_cfg=dict(rcnn=rcnn))", 300),
        ('_base_.model.test_cfg.rcnn.max_per_img = 300', 300),
        ("model = _base_.model\nmodel['test_cfg']['rcnn']['max_per_img'] = 300", 300),
        ('model = _base_.model\nmodel.test_cfg.rcnn.score_thr = 0.5', 1500),
        ('model = dict(test_cfg=dict(rcnn=dict(_base_.model.test_cfg.rcnn, score_thr=0.5)))', 1500),
        ('model = dict(test_cfg={{_base_.model.test_cfg}})', 1500),
        ('recipe = dict(limits=dict(test_cfg=dict(rcnn=dict(max_per_img=2000))))', 2000),
    ],
)
def test_u8_a_limit_that_a_file_spells_out_holds_even_where_it_is_the_default(stopped, text, limit):
    assert lookup(planned(DEMO, text, {'recipe.most_objects': 500}, stopped.data).cfg, LIMIT) == limit


def test_u8_a_rate_and_an_interval_that_a_file_repeats_hold():
    text = 'optim_wrapper = dict(optimizer=dict(lr=0.001))\ntrain_cfg = dict(val_interval=10000)'
    assert schedule(planned(VOC, text, {BATCH: 1}).cfg) == (1e-3, 240000, [160000], 10000, 20000)


@pytest.mark.parametrize(
    ('base', 'text', 'options', 'message'),
    [
        (DEMO, "loadfrom = 'a.pth'", {}, "did you mean 'load_from'"),
        (DEMO, 'lr = 0.1', {}, f'set {RATE}'),
        (DEMO, "optimizer = dict(type='SGD')", {}, 'set optim_wrapper.optimizer'),
        (DEMO, 'max_epochs = 3', {}, 'set train_cfg.max_iters'),
        (DEMO, "metainfo = dict(classes=('dog',))", {}, 'set classes'),
        (DEMO, "train_pipeline = [dict(type='LoadImageFromFile')]", {}, 'set train_dataloader.dataset.pipeline'),
        (STOCK, "dataset_type = 'VOCDataset'", {}, 'set train_dataloader.dataset.type'),
        (STOCK, '', {'epochs': 3}, 'set train_cfg.max_epochs'),
        (DEMO, '', {'default_hooks.checkpoint.intervall': 1}, "did you mean 'interval'"),
        (DEMO, '', {'default_hooks.checkpoint.save_best': 'mAP75'}, 'the validation gives mAP50, mAP70'),
        (DEMO, '', {'model.test_cfg.rcnn.nms.iou_thr': 0.5}, "did you mean 'iou_threshold'"),
        (DEMO, '', {'env_cfg.cudnn_benchmrk': True}, "did you mean 'cudnn_benchmark'"),
        (DEMO, '', {'recipe.image_size': 0}, 'a whole number from 1'),
        (DEMO, '', {'recipe.image_size': (128, 96)}, 'a whole number from 1'),
        (DEMO, '', {'train_cfg.val_interval': 0}, 'a whole number from 1'),
        (DEMO, '', {RATE: '0,01'}, 'a number from 0'),
        (DEMO, '', {'fuse_layers': 'no'}, 'True or False'),
        (DEMO, '', {'auto_scale_lr.enable': True}, 'needs auto_scale_lr.base_batch_size'),
    ],
)
def test_u8_a_slip_is_refused_before_the_run(base, text, options, message, stopped):
    with pytest.raises(UserError, match=message):
        planned(base, text, options, stopped.data if base == DEMO else None)


def test_u8_variables_that_are_used_or_true_or_the_users_own_pass(stopped):
    lines = ['lr = 0.1', 'optim_wrapper = dict(optimizer=dict(lr=lr))', 'batch_size = 8', "note = 'for my hook'"]
    lines += ["metainfo = dict(classes=('cat', 'dog'), palette=[])"]
    cfg = planned(DEMO, '\n'.join(lines), data=stopped.data).cfg
    assert (lookup(cfg, RATE), lookup(cfg, BATCH), cfg.note) == (0.1, 8, 'for my hook')


def test_u8_a_setting_that_another_overrules_gets_a_note(stopped):
    text, options = 'model = dict(roi_head=dict(bbox_head=dict(num_classes=7)))', {'recipe.rate': 0.1, RATE: 0.2}
    notes = '\n'.join(planned(DEMO, text, options, stopped.data).notes)
    assert 'so it is 2, not 7' in notes and 'recipe.rate has no effect' in notes


def test_u8_paths_and_numpy_numbers_are_stored_as_plain_values(stopped):
    options = {'load_from': Path('a b/c.pth'), BATCH: np.int64(2), 'train_dataloader.dataset.pipeline.3.prob': 0}
    stored = parse_config(config_text(planned(DEMO, '', options, stopped.data).cfg))
    assert [repr(lookup(stored, key)) for key in options] == ["'a b/c.pth'", '2', '0.0']
    with pytest.raises(UserError, match='cfg_options is a dict'):
        mmdet_regionlets.train('regionlets-demo', cfg_options=['recipe.length=2'])


def test_u3_mirror_classes_that_the_user_lists_are_flipped_neither_in_training_nor_in_a_test(stopped):
    cfg = planned(DEMO, "recipe = dict(mirror_classes=[['cat', 'dog']])", data=stopped.data).cfg
    assert cfg.train_dataloader.dataset.pipeline[3].prob == 0
    checkpoint = read_checkpoint(stopped.run / 'iter_4.pth')
    checkpoint['meta']['cfg'] = config_text(cfg)
    write_checkpoint(checkpoint, 'unflipped.pth')
    with pytest.raises(UserError, match='trained without flips'):
        mmdet_regionlets.test('unflipped.pth', tta=True)


def test_u4_u8_the_settings_of_trained_weights_hold_or_are_refused(stopped):
    for config in (None, 'regionlets-demo'):
        limits = open_weights(stopped.run, config, None, {'recipe.most_objects': 500}).cfg.model.test_cfg
        assert (limits.rpn.nms_pre, limits.rpn.max_per_img, limits.rcnn.max_per_img) == (5000, 2500, 1500)
    with pytest.raises(UserError, match="did you mean 'score_thr'"):
        open_weights(stopped.run, None, None, {'model.test_cfg.rcnn.score_thresh': 0.9})
    with pytest.raises(UserError, match='has no effect on trained weights'):
        open_weights(stopped.run, None, None, {'recipe.most_object': 500})


def test_u6_a_run_does_not_overwrite_the_users_own_config(stopped):
    Path('mine').mkdir()
    Path('mine/config.py').write_text(text := f'_base_ = {DEMO!r}  # My notes.\n')
    for resume in (False, True):
        with pytest.raises(UserError, match='would overwrite mine/config.py'):
            tiny.train(stopped.data, config='mine/config.py', work_dir='mine', resume=resume)
    assert Path('mine/config.py').read_text() == text


def test_u1_an_override_of_the_users_file_may_be_left_out_of_a_resume_but_an_edit_counts(stopped):
    text = f'_base_ = {DEMO!r}\ntrain_cfg = dict(max_iters=50)\n'
    Path('child.py').write_text(text)
    with tiny.stopped_in_step(1):
        tiny.train(stopped.data, config='child.py')
    Path('child.py').write_text(text.replace('50', '60'))
    with pytest.raises(UserError, match='max_iters was 2, and is now 60'):
        mmdet_regionlets.train('child.py', resume=True)
    Path('child.py').write_text(text)
    assert mmdet_regionlets.train('child.py', resume=True).weights.name == 'iter_2.pth'


def test_u1_the_command_to_go_on_keeps_the_options_that_the_resume_left_out(stopped):
    def options_after(**options):
        with pytest.raises(UserError) as caught:
            mmdet_regionlets.train('regionlets-demo', resume='run', cfg_options=options)
        return dict(word.split('=') for word in shlex.split(str(caught.value).partition('--cfg-options')[2]))

    shutil.copytree(stopped.run, 'run')
    checkpoint = read_checkpoint('run/iter_4.pth')
    plan = json.loads(checkpoint['meta']['plan'])
    plan['asked'] |= {'custom_imports.imports': ['stranger'], 'custom_hooks.0.type': 'os.mkdir'}
    checkpoint['meta']['plan'] = json.dumps(plan)
    write_checkpoint(checkpoint, 'run/iter_4.pth')
    expected = {key: str(value) for key, value in stopped.options.items()} | {'load_from': 'run/iter_4.pth'}
    assert options_after(train_cfg=dict(max_iters=20)) == expected | {'train_cfg.max_iters': '20'}


def test_u1_the_config_of_a_copied_run_resumes_the_copy(stopped):
    shutil.copytree(stopped.run, 'copy')
    cfg = Config.fromfile('copy/config.py')
    cfg.work_dir = 'original'
    Path('copy/config.py').write_text(config_text(cfg))
    assert mmdet_regionlets.train('copy/config.py', resume=True).work_dir == Path('copy')
    assert Path('copy/iter_8.pth').exists() and not Path('original').exists()


def test_moved_data_gets_a_message_that_names_the_flag(stopped):
    checkpoint = read_checkpoint(stopped.run / 'iter_4.pth')
    checkpoint['meta']['cfg'] = checkpoint['meta']['cfg'].replace(str(stopped.data), 'gone')
    write_checkpoint(checkpoint, 'iter_4.pth')
    with pytest.raises(UserError, match='no data in gone; pass --data'):
        mmdet_regionlets.test('iter_4.pth')
    with pytest.raises(UserError, match='no data in gone; pass --data'):
        mmdet_regionlets.train('regionlets-demo', resume='iter_4.pth')


def test_u7_pictures_of_a_test_do_not_replace_its_images(stopped):
    data = Path(shutil.copytree(stopped.data, 'data')).resolve()
    before = tiny.snapshot(data)
    for folder in (data, data / 'pictures'):
        with pytest.raises(UserError, match='lies in the data'):
            mmdet_regionlets.test(stopped.run, data, show_dir=folder)
    assert tiny.snapshot(data) == before


def test_u6_a_run_with_a_damaged_last_checkpoint_is_told_how_to_go_on(stopped):
    shutil.copytree(stopped.run, 'run')
    Path('run/iter_6.pth').write_bytes(Path('run/iter_4.pth').read_bytes()[:1000])
    with pytest.raises(UserError, match='iter_6.pth is not a whole .* remove it to go on'):
        mmdet_regionlets.train('regionlets-demo', resume='run')
