"""Short training runs: their folders, their seeds, and how they stop and go on."""

import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from mmengine.model import BaseModel
from mmengine.runner import Runner
from PIL import Image

import mmdet_regionlets
from mmdet_regionlets import UserError, run_folder
from mmdet_regionlets.compat import cpu_amp
from mmdet_regionlets.datasets.folder import DetectionFolderDataset
from mmdet_regionlets.engine import RegionletsRunner
from mmdet_regionlets.engine.checkpoints import read_checkpoint
from mmdet_regionlets.engine.settings import load_config, override

from ..support import resolve, zoo_config
from . import tiny

EVERY_STEP = {'default_hooks.checkpoint.interval': 1}


def same(a, b):
    return all(torch.equal(a[name], b[name]) for name in a)


def map_losses(losses, change):
    return {name: [*map(change, loss)] if isinstance(loss, list) else change(loss) for name, loss in losses.items()}


def test_a_detector_learns_and_its_folder_is_complete(trained):
    run, _ = trained
    rows = run_folder.read_history(run)
    scores = [(row['mAP'], row['mAP50']) for row in rows if 'mAP50' in row]
    assert len(scores) == 2 and max(scores)[1] > 0.15
    assert read_checkpoint(run / 'best.pth')['meta']['metrics']['mAP'] == max(scores)[0]
    assert torch.load(run / 'iter_160.pth', weights_only=True)['meta']['iter'] == 160
    for name in ('curves', 'precision_recall', 'confusion_matrix', 'ap_by_class'):
        with Image.open(run / f'{name}.png') as plot:
            assert plot.convert('L').getextrema() == (0, 255)
    assert len(list(run.glob('samples/*.det.jpg'))) == 6
    recorded = load_config(run / 'config.py')
    assert recorded.model.roi_head.bbox_head.num_classes == 4 and 'scales' in recorded.model.rpn_head.anchor_generator


def test_m5_the_same_seed_repeats_bit_for_bit_and_no_run_overwrites_another(shapes):
    runs = [tiny.train(shapes, 3, {'randomness.deterministic': True, 'randomness.seed': seed}) for seed in (1, 1, 2)]
    assert [run.work_dir.name for run in runs] == ['regionlets-demo', 'regionlets-demo_2', 'regionlets-demo_3']
    first, again, other = (tiny.weights(run.weights) for run in runs)
    assert same(first, again) and not same(first, other)
    with pytest.raises(UserError, match='holds an earlier run'):
        tiny.train(shapes, work_dir=runs[0].work_dir)


@pytest.mark.parametrize('fault', ['loss', 'weights'])
def test_r2_divergence_stops_the_run_and_spares_the_last_checkpoint(shapes, monkeypatch, fault):
    def spoil(step, losses):
        if step == 3 and fault == 'loss':
            losses['loss_cls'] = losses['loss_cls'] * float('nan')
        elif step == 3:
            losses['loss_cls'].register_hook(lambda grad: grad * float('nan'))

    tiny.in_each_step(monkeypatch, spoil)
    with pytest.raises(UserError, match=f'the {fault} (is|are) not finite .* at step 3'):
        tiny.train(shapes, 5, EVERY_STEP, work_dir='run')
    last = run_folder.last_checkpoint(Path('run'))
    assert last.name == 'iter_2.pth' and all(tensor.isfinite().all() for tensor in tiny.weights(last).values())


def test_r2_u8_the_rate_is_scaled_in_a_run_and_its_config_shows_it(shapes):
    scaled = {'auto_scale_lr': dict(enable=True, base_batch_size=8), 'optim_wrapper.optimizer.lr': 0.004}
    run = tiny.train(shapes, 1, scaled)
    group = read_checkpoint(run.weights)['optimizer']['param_groups'][0]
    assert group['initial_lr'] == load_config(run.work_dir / 'config.py').optim_wrapper.optimizer.lr == 0.001


def test_r3_ctrl_c_saves_and_resuming_goes_on_without_loading_past_batches(shapes, monkeypatch):
    loaded, stock = [], DetectionFolderDataset.prepare_data
    monkeypatch.setattr(DetectionFolderDataset, 'prepare_data', lambda self, i: loaded.append(i) or stock(self, i))
    whole = tiny.train(shapes, 6, work_dir='whole')
    order = loaded.copy()
    with tiny.stopped_in_step(4):
        tiny.train(shapes, 6)
    loaded.clear()
    resumed = tiny.train(shapes, 6, resume=True)
    assert resumed.work_dir.name == 'regionlets-demo' and loaded == order[8:]
    ours, theirs = (read_checkpoint(run.weights)['optimizer'] for run in (resumed, whole))
    assert ours['param_groups'] == theirs['param_groups'] and ours['state'][0]['step'] == 6
    assert [row['step'] for row in run_folder.read_history(resumed.work_dir)] == [1, 2, 3, 4, 5, 6]


def test_r3_resume_with_no_checkpoint_keeps_load_from(trained, shapes):
    frozen = {'load_from': str(trained[0]), 'optim_wrapper.optimizer.lr': 0.0}
    run = tiny.train(shapes, 1, frozen, resume=True)
    name = 'roi_head.bbox_head.fc_cls.weight'
    assert torch.equal(tiny.weights(run.weights)[name], tiny.weights(trained[0] / 'best.pth')[name])


def test_u6_an_epoch_based_run_stops_and_resumes_at_any_step(shapes, monkeypatch):
    loop = {'train_cfg': dict(_delete_=True, type='EpochBasedTrainLoop', max_epochs=2)}
    by_epoch = {'default_hooks.checkpoint.by_epoch': True, 'train_dataloader.sampler.type': 'DefaultSampler'}
    options = {**tiny.IN_PROCESS, **tiny.UNVALIDATED, **loop, **by_epoch, 'train_dataloader.batch_size': 2}

    def train(run):
        return mmdet_regionlets.train('regionlets-demo', shapes, work_dir=run, resume=True, cfg_options=options)

    loaded, stock = [], DetectionFolderDataset.prepare_data
    monkeypatch.setattr(DetectionFolderDataset, 'prepare_data', lambda self, i: loaded.append(i) or stock(self, i))
    train('whole')
    order = loaded.copy()
    loaded.clear()
    for steps, saved in ((3, {'epoch_0_iter_3.pth'}), (1, {'epoch_1.pth', 'epoch_1_iter_4.pth'})):  # An epoch is 3.
        with tiny.stopped_in_step(steps, signal.SIGTERM):
            train('run')
        assert {path.name for path in Path('run').glob('*.pth')} == saved
    run = train('run')
    assert loaded == order and {path.name for path in Path('run').glob('*.pth')} == {'epoch_1.pth', 'epoch_2.pth'}
    assert run.weights.name == 'epoch_2.pth' and read_checkpoint(run.weights)['optimizer']['state'][0]['step'] == 6


def _train_with_slow_saves(shapes, run):
    """Each save stops half written for a moment, so that a kill can land there."""
    stock = torch.save

    def save(content, file):
        stock(content, file)
        size = file.tell()
        file.truncate(size // 2)
        time.sleep(0.15)
        file.seek(0)
        stock(content, file)

    torch.save = save
    tiny.train(shapes, 10000, {**EVERY_STEP, 'train_dataloader.batch_size': 1}, work_dir=run, resume=True)


def test_r3_killed_ten_times_a_run_resumes_from_a_whole_checkpoint(shapes, tmp_path):
    run, rng, steps, during_saves = tmp_path / 'run', random.Random(0), [0], 0

    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert process.is_alive() and time.monotonic() < deadline
            time.sleep(0.005)

    for kill in range(10):
        before = run_folder.last_checkpoint(run)
        (process := tiny.PROCESSES.Process(target=_train_with_slow_saves, args=(shapes, run))).start()
        try:
            wait_for(lambda before=before: run_folder.last_checkpoint(run) != before)
            time.sleep(rng.uniform(0, 0.4))
            if kill % 3 == 0:
                wait_for(lambda: any(run.glob('.iter*.partial')))
        finally:
            os.kill(process.pid, signal.SIGKILL)
            process.join()
        during_saves += any(run.glob('.iter*.partial'))
        contents = [read_checkpoint(path) for path in run.glob('*.pth')]
        assert all(content['optimizer']['state'][0]['step'] == content['meta']['iter'] for content in contents)
        steps.append(max(content['meta']['iter'] for content in contents))
    assert steps == sorted(set(steps)) and during_saves >= 3


@pytest.mark.parametrize('capable', [True, False])
def test_r4_amp_is_bfloat16_on_a_cpu_that_has_it(shapes, monkeypatch, capsys, capable):
    monkeypatch.setattr(cpu_amp, 'has_bfloat16', lambda: capable)
    if torch.cuda.is_available():
        pytest.skip('a GPU is used')
    seen, stock = [], BaseModel._run_forward

    def forward(*args, **kwargs):
        seen.append(torch.is_autocast_enabled('cpu') and torch.get_autocast_dtype('cpu'))
        return stock(*args, **kwargs)

    monkeypatch.setattr(BaseModel, '_run_forward', forward)
    tiny.train(shapes, 1, {'train_dataloader.batch_size': 1}, amp=True)
    assert seen == [capable and torch.bfloat16]
    assert capsys.readouterr().err.count('this CPU has no bf16') == (not capable)


def test_a_run_resumes_in_another_memory_layout(shapes, monkeypatch):
    with tiny.stopped_in_step(1):
        tiny.train(shapes, 2, {'channels_last': False, 'fuse_layers': False}, work_dir='a')
    start, moves = tiny.weights('a/iter_1.pth'), []
    # With no new gradient, the stored momentum alone moves the weights.
    tiny.in_each_step(monkeypatch, lambda _, losses: losses.update(map_losses(losses, lambda loss: 0 * loss)))
    for last in (False, True):
        options = {'channels_last': last, 'fuse_layers': last}
        end = tiny.weights(tiny.train(shapes, 2, options, resume='a/iter_1.pth').weights)['backbone.conv1.weight']
        assert end.is_contiguous() != last
        moves.append(end - start['backbone.conv1.weight'])
    assert 0 <= (moves[0] - moves[1]).norm() < 0.01 * moves[0].norm()


def test_checkpoints_of_mmengines_own_runner_resume_here(shapes):
    cfg = zoo_config('regionlets-demo')
    override(cfg, {**tiny.settings(2), **EVERY_STEP, **tiny.UNVALIDATED, 'data_root': str(shapes), 'work_dir': 'run'})
    resolve(cfg, 1)
    Runner.from_cfg(cfg).train()
    Path('run/iter_2.pth').unlink()
    cfg.resume = True
    RegionletsRunner.from_cfg(cfg).train()
    assert read_checkpoint('run/iter_2.pth')['optimizer']['state'][0]['step'] == 2


def test_resume_with_a_file_goes_on_from_that_file(shapes):
    tiny.train(shapes, 3, EVERY_STEP | {'default_hooks.checkpoint.max_keep_ckpts': 3}, work_dir='run')
    run = tiny.train(shapes, 3, EVERY_STEP, work_dir='other', resume='run/iter_1.pth')
    assert [row['step'] for row in run_folder.read_history(run.work_dir)] == [2, 3]
    with pytest.raises(UserError, match='run/iter_1.pth is not part of it'):
        tiny.train(shapes, 3, work_dir='other', resume='run/iter_1.pth')


def test_class_names_stay_text_and_a_failed_start_keeps_no_folder(shapes):
    name = r"""{{$HOME:x}} it's "$\frac$" \ 猫"""
    shutil.copytree(shapes, 'data')
    for path in Path('data').glob('*/*.json'):
        path.write_text(path.read_text().replace('"star"', json.dumps(name)))
    with pytest.raises(UserError, match='gate must be'):
        tiny.train('data', 1, {'model.roi_head.bbox_roi_extractor.gate': 'x'})
    run = tiny.train('data', 1, validate=True)
    assert run.work_dir.name == 'regionlets-demo'
    assert name in load_config(run.work_dir / 'config.py').test_dataloader.dataset.metainfo.classes
    assert name in mmdet_regionlets.Predictor(run.work_dir).classes
