"""Training on the cached maps of a frozen trunk, against training on pixels."""

import json
import os
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models import ResNet
from mmdet.registry import DATASETS, HOOKS, MODELS
from mmengine.hooks import Hook
from mmengine.registry import DefaultScope
from PIL import Image
from torch.testing import assert_close

import mmdet_regionlets
from mmdet_regionlets import UserError
from mmdet_regionlets.compat.cpu_amp import has_bfloat16
from mmdet_regionlets.datasets.feature_store import Features, FeatureStore
from mmdet_regionlets.datasets.views import Views
from mmdet_regionlets.engine.frozen_trunk import FrozenTrunk

from ..servers import free_port
from ..support import CHECKOUT, command, options
from . import tiny

CONFIG = """
_base_ = 'mmdet_regionlets::recipes/regionlets-demo.py'
model = dict(backbone=dict(frozen_stages=3, norm_eval=True))
feature_cache = dict(views=2, folder='features', on_gpu=True)
"""
LOAD = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations')]
PACK = dict(type='PackDetInputs')
PLAIN = {'train_dataloader.dataset.pipeline': [*LOAD, PACK]}
SEEN = []


@HOOKS.register_module(force=True)
class Watch(Hook):
    def before_train_iter(self, runner, batch_idx, data_batch=None):
        SEEN.append(data_batch)

    def after_val_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        SEEN.extend(outputs)


@MODELS.register_module(force=True)
class PixelsAndMaps(ResNet):
    def forward(self, x):
        return (*super().forward(x), x)


@pytest.fixture(autouse=True)
def computed(monkeypatch, private_folders):
    """The shape of each image that the cache passes through the trunk."""
    Path('frozen.py').write_text(CONFIG)
    shapes, call = [], FrozenTrunk.__call__
    monkeypatch.setattr(FrozenTrunk, '__call__', lambda self, pixels: shapes.append(pixels.shape) or call(self, pixels))
    SEEN.clear()
    return shapes


def train(data, steps=1, more=None, **kwargs):
    return tiny.train(data, steps, {'custom_hooks': [dict(type='Watch')], **(more or {})}, config='frozen.py', **kwargs)


def files():
    return set(Path('features').glob('*/*.maps'))


def test_steps_on_the_cache_are_the_steps_on_pixels(shapes, computed):
    exact = {**PLAIN, 'optim_wrapper.optimizer': dict(_delete_=True, type='SGD', lr=0.01), 'param_scheduler': []}
    exact |= {'model.train_cfg.rpn_proposal.max_per_img': 1, 'model.train_cfg.rpn_proposal.nms_pre': 1}
    cached = train(shapes, 1, exact)
    on_pixels = train(shapes, 1, {**exact, 'feature_cache': None})
    start = tiny.weights(train(shapes, 1, {**exact, 'optim_wrapper.optimizer.lr': 0.0}).weights)
    assert isinstance(SEEN[0]['inputs'], tuple) and isinstance(SEEN[1]['inputs'], list) and len(files()) == 6
    ours, theirs = (
        torch.cat([(weights[name] - start[name]).flatten() for name in start])
        for weights in (tiny.weights(cached.weights), tiny.weights(on_pixels.weights))
    )
    assert (ours - theirs).norm() < 0.01 * theirs.norm() and theirs.norm() > 1e-3


def test_the_checkpoint_finds_on_pixels_what_it_found_on_the_cache(trained, shapes):
    start = {'load_from': str(trained[0]), 'optim_wrapper.optimizer.lr': 1e-5}
    run = train(shapes, 2, start, validate=True)
    predictor = mmdet_regionlets.Predictor(run.weights)
    assert len(SEEN) == 2 + 3
    for sample in SEEN[2:]:
        cached, found = sample.pred_instances[:2].cpu(), predictor(sample.img_path, min_score=0)[:2]
        assert_close(torch.tensor([each['score'] for each in found]), cached.scores, atol=3e-3, rtol=0)
        assert_close(torch.tensor([each['box'] for each in found]), cached.bboxes, atol=0.1, rtol=0)
        assert found[0]['score'] > 0.2


def test_every_view_is_used_and_its_labels_fit_its_pixels(tmp_path):
    """One white box on black, and a trunk that also gives the pixels, show where the box went."""
    (data := tmp_path / 'data').mkdir()
    for number in range(6):
        pixels = np.zeros((96 + 8 * number, 128, 3), np.uint8)
        pixels[30:70, 20 + number : 80] = 255
        Image.fromarray(pixels).save(data / f'{number}.png')
        box = (50 + number / 2) / 128, 50 / len(pixels), (60 - number) / 128, 40 / len(pixels)
        (data / f'{number}.txt').write_text(' '.join(map(str, (0, *box))))
    pipeline = [*LOAD, dict(type='RandomResize', scale=(128, 128), ratio_range=(0.7, 1.3), keep_ratio=True)]
    pipeline += [dict(type='RandomCrop', crop_size=(0.8, 0.8), crop_type='relative_range')]
    pipeline += [dict(type='RandomFlip', prob=0.5), PACK]
    more = {'train_dataloader.dataset.pipeline': pipeline, 'train_dataloader.dataset.split': 'all'}
    more |= {'model.backbone.type': 'PixelsAndMaps', 'model.neck.in_channels': [48, 96, 3], 'model.neck.end_level': 1}
    train(data, 9, {**more, 'feature_cache.views': 3, 'train_dataloader.batch_sampler': None})
    views = Counter()
    for batch in SEEN:
        for pixels, sample in zip(batch['inputs'][2], batch['data_samples'], strict=True):
            rows, columns = (pixels[0] > 0.2).nonzero().T.float()
            white = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            assert_close(sample.gt_instances.bboxes[0], white, atol=1, rtol=0)
            assert sample.batch_input_shape == pixels.shape[1:] and sample.pad_shape[0] - sample.img_shape[0] < 32
            views[sample.img_path, tuple(white.tolist())] += 1
    assert len(views) == len(files()) == 18


def test_only_what_changes_the_maps_makes_the_trunk_run_again(shapes, tmp_path, computed):
    def added(data=shapes, **more):
        before = files()
        computed.clear()
        train(data, 1, {**PLAIN, **more})
        return len(files() - before)

    assert added() == 6
    copy = shutil.copytree(shapes, tmp_path / 'copy')
    labels = json.loads((copy / 'train/annotations.json').read_text())
    for each in labels['annotations']:
        each['bbox'] = [1, 2, 30, 40 + each['id']]
    (copy / 'train/annotations.json').write_text(json.dumps(labels))
    assert added(copy, **{'model.neck.num_outs': 2, 'optim_wrapper.optimizer.lr': 0.1}) == 0 and not computed
    assert SEEN[-1]['data_samples'][0].gt_instances.bboxes[0, :3].tolist() == [1, 2, 31]
    with Image.open(path := copy / 'train/0003.png') as image:
        image.putpixel((5, 5), (255, 0, 255))
        image.save(path)
    assert added(copy) == 1
    assert added(**{'randomness.seed': 1}) == 6  # The trunk's weights are random.
    assert added(**{'model.data_preprocessor.bgr_to_rgb': False}) == 6
    assert added(**{'model.backbone.dilations': (1, 1, 2)}) == 6


@pytest.mark.skipif(not (has_bfloat16() or torch.cuda.is_available()), reason='no bf16')
def test_maps_are_kept_in_half_precision_and_apart_for_amp(shapes):
    def stored(paths):
        return [FeatureStore(Path('features'), 0).read(path.stem).maps for path in paths]

    train(shapes, 1, PLAIN)
    plain = files()
    train(shapes, 1, PLAIN, amp=True, validate=True)
    assert {each.dtype for maps in stored(plain) for each in maps} == {torch.float16}
    assert [maps[0].dtype for maps in stored(files() - plain)] == [torch.bfloat16] * 9


def test_a_stopped_fill_goes_on_and_a_damaged_file_is_replaced(shapes, computed, monkeypatch):
    write = FeatureStore.write

    def interrupted(self, *args):
        write(self, *args)
        if len(files()) == 4:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(FeatureStore, 'write', interrupted)
        train(shapes, 3)
    assert len(files()) == 4 and not SEEN
    whole = {path: path.read_bytes() for path in files()}
    min(whole).write_bytes(whole[min(whole)][:999])
    computed.clear()
    train(shapes, 6)
    assert len(files()) == 12 and len(computed) in (9, 10)  # One more if the first image is run to learn the size.
    assert {path: path.read_bytes() for path in whole} == whole


def test_a_resumed_run_sees_the_views_that_it_would_have_seen(shapes):
    def views():
        found = [[(each.img_path, each.img_shape, each.flip) for each in batch['data_samples']] for batch in SEEN]
        SEEN.clear()
        return found

    more = {'default_hooks.checkpoint.interval': 2, 'default_hooks.checkpoint.max_keep_ckpts': 9}
    run, unbroken = train(shapes, 5, more), views()
    train(shapes, 5, more, resume=run.work_dir / 'iter_2.pth', work_dir='again')
    assert views() == unbroken[2:]


def test_past_the_bound_the_run_is_on_pixels(shapes, capsys):
    train(shapes, 1, {'feature_cache.max_gb': 2e-4})
    assert not files() and SEEN[0]['inputs'][0].dtype == torch.uint8
    assert 'more than the 0.0002 GB' in capsys.readouterr().out


@given(st.lists(st.sets(st.integers(0, 9), min_size=1, max_size=4), max_size=6))
def test_the_store_keeps_the_latest_within_its_bound(tmp_path_factory, runs):
    folder, features = tmp_path_factory.mktemp('store'), Features((torch.ones(10, 10, 50).half(),), (1, 1))
    (folder / 'notes.txt').write_text('not the cache')
    used = {}
    for time, numbers in enumerate(runs):
        store, keys = FeatureStore(folder, 5.5 * features.size), [f'{number}' * 64 for number in numbers]
        store.make_room(dict.fromkeys(keys, features.size))
        for key in store.share_out([key for key in keys if not store.has(key)]):
            store.write(key, features)
        used |= dict.fromkeys(keys, time)
        for path in folder.glob('*/*.maps'):
            if path.stem in keys:
                os.utime(path, (time, time))
        kept = [used[path.stem] for path in folder.glob('*/*.maps')]
        assert sorted(kept) == sorted(used.values())[-5:] and (folder / 'notes.txt').exists()


def test_two_views_of_a_flip_are_both_sides_and_leave_the_runs_generators_alone(shapes):
    pipeline = [*LOAD, dict(type='RandomFlip', prob=0.5), PACK]
    with DefaultScope.overwrite_default_scope('mmdet'):
        dataset = DATASETS.build(dict(type='DetectionFolderDataset', data_root=shapes, pipeline=pipeline))
    np.random.seed(0)
    for image in range(6):
        two, more = Views(dataset, 2)[image], Views(dataset, 5)[image]
        assert sorted(view.sample().flip for view in more) == [False, True]
        assert [view.digest for view in two] == [view.digest for view in more[: len(two)]]
    assert np.random.rand() == np.random.RandomState(0).rand()


@pytest.mark.parametrize(
    ('more', 'message'),
    [
        ({'model.backbone.frozen_stages': 2}, r'wholly frozen backbone, but backbone.layer3.0.conv1.weight learns'),
        ({'model.type': 'FasterRCNN'}, "needs model.type='FixedShapeFasterRCNN'"),
        ({'model.data_preprocessor.batch_augments': [dict(type='BatchResize', scale=(64, 64))]}, 'batch_augments'),
        ({'feature_cache.view': 2}, r"no setting 'view' \(did you mean 'views'"),
        ({'feature_cache.views': 0}, 'views must be a whole number from 1, not 0'),
        ({'feature_cache.folder': 'frozen.py'}, 'cannot make frozen.py'),
    ],
)
def test_what_cannot_be_cached_is_refused_in_a_line(shapes, more, message):
    with pytest.raises(UserError, match=message):
        train(shapes, 1, more)
    assert not files()


def test_two_processes_fill_one_cache_that_one_process_then_reads(shapes, computed, monkeypatch):
    environment = {**os.environ, 'PYTHON': sys.executable, 'PORT': str(free_port()), 'CUDA_VISIBLE_DEVICES': ''}
    settings = options({**tiny.settings(2), 'train_dataloader.batch_size': 1, 'train_dataloader.num_workers': 1})
    launch = CHECKOUT / 'tools/dist_train.sh', 'frozen.py', 2, '--data', shapes, '--work-dir', 'two'
    command(*launch, *settings, env=environment)
    assert len(files()) == 12 + 3
    monkeypatch.setattr('mmengine.device.utils.DEVICE', 'cpu')
    train(shapes, 1, {'load_from': 'two/iter_2.pth'}, validate=True)
    assert not computed


def test_by_size_each_epoch_shows_every_image_once_with_less_padding_and_resumes(shapes):
    def batches():
        found = [[(each.img_path, each.img_shape) for each in batch['data_samples']] for batch in SEEN]
        SEEN.clear()
        return found

    def padded(found):
        return sum(len(batch) * max(shape for _, shape in batch)[0] ** 2 for batch in found)

    resize = dict(type='RandomResize', scale=(96, 96), ratio_range=(0.5, 1.5), keep_ratio=True)
    more = {'train_dataloader.dataset.pipeline': [*LOAD, resize, PACK], 'train_dataloader.batch_size': 2}
    more |= {'default_hooks.checkpoint.interval': 2, 'default_hooks.checkpoint.max_keep_ckpts': 9}
    _, plain = train(shapes, 6, more), batches()
    run, by_size = train(shapes, 6, more := {**more, 'feature_cache.by_size': True}), batches()
    assert sorted(sum(by_size, [])) == sorted(sum(plain, [])) and padded(by_size) < padded(plain)
    assert len({path for batch in by_size[:3] for path, _ in batch}) == 6
    train(shapes, 6, more, resume=run.work_dir / 'iter_2.pth', work_dir='again')
    assert batches() == by_size[2:]
