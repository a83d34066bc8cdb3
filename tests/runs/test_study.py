"""The head study in miniature."""

import json
import shutil

import numpy as np
import pytest
import torch
from filelock import FileLock

import mmdet_regionlets
from mmdet_regionlets import UserError
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.cli import main
from mmdet_regionlets.head_study import cache, heads, protocol, results
from mmdet_regionlets.head_study.fitting import Machine
from mmdet_regionlets.head_study.images import Images

from ..support import CHECKOUT, options

BASELINE, REGIONLETS, BANK = (
    'faster-rcnn_r101-dc5_60k_voc0712',
    'regionlets_r101-dc5_60k_voc0712',
    'decoupled_r18-c4_bank_30e_voc0712',
)
SMALL = {
    'image_size': 128,
    'model.neck.out_channels': 32,
    'model.rpn_head.anchor_generator.scales': [2, 4, 6],
    'model.train_cfg.rcnn.sampler.num': 24,
    'model.train_cfg.rpn.sampler.num': 16,
    'rpn_schedule.epochs': 6,
    'schedule.epochs': 2,
    'test_proposals': 20,
}


@pytest.fixture(scope='module')
def done(real_data, tmp_path_factory):
    """(the arguments, the rows) of a study of three heads."""
    arguments = dict(data=real_data / 'voc-mini', work_dir=tmp_path_factory.mktemp('study'), cfg_options=SMALL)
    return arguments, mmdet_regionlets.study([BASELINE, REGIONLETS, BANK], final=True, **arguments)


def opened(arguments):
    folder = Folder(arguments['data'])
    cfg = protocol.settings(None, len(folder.classes), SMALL)
    return cfg, cache.Cache(arguments['work_dir'], cfg, Images(folder, 128), Machine(torch.device('cpu'), False))


def test_each_head_is_its_configs_own(done):
    _, (baseline, regionlets, bank) = done
    neck, outputs = 513 * 32, 1025 * (21 + 80)
    assert baseline['parameters'] == neck + (32 * 49 + 1) * 1024 + 1025 * 1024 + outputs
    selection = (32 * 49 + 1) * 256 + 257 * 256 + 257 * 96
    assert regionlets['parameters'] == neck + selection + 17 * 16 + (32 * 16 + 1) * 1024 + 1025 * 1024 + outputs
    assert bank['parameters'] == 2 * baseline['parameters'] - neck - outputs + (32 * 49 + 1) * 256 + 257 * 12
    assert regionlets['regions']['moved'] > 0 and 'regions' not in baseline
    assert min(regionlets['gradients'][part] for part in ('selection', 'gate', 'box_head')) > 0
    assert baseline['recall'] == regionlets['recall'] > 45  # An untrained RPN reaches 35.


def test_a_head_fits_the_images_that_it_is_trained_on(done):
    cfg, stored = opened(done[0])
    stored.images.parts = dict.fromkeys(['train', 'val'], stored.images.parts['train'][:8])
    cfg.schedule.epochs = 60
    assert heads.run('fit', cfg, cfg, stored, False, 0)['mAP50'] > 50


def test_a_second_call_does_only_what_is_missing(done, tmp_path, monkeypatch, capsys):
    arguments, rows = done
    file = tmp_path / 'copy.jsonl'
    file.write_text(''.join(json.dumps(row) + '\n' for row in rows[1:]))
    for step in ('_compute_maps', '_train_rpn', '_propose'):
        monkeypatch.delattr(cache.Cache, step)
    words = ['--data', arguments['data'], '--work-dir', arguments['work_dir'], '--results', file, *options(SMALL)]
    assert main(['study', BASELINE, REGIONLETS, '--final', *map(str, words)]) == 0
    *kept, again = results.read_results(file)
    assert kept == rows[1:] and {**again, 'time': 0} == {**rows[0], 'time': 0}
    assert f'| {rows[1]["mAP50"]:.1f} | {rows[1]["mAP70"]:.1f} | 1 |' in capsys.readouterr().out


def test_settings_are_chosen_without_the_test_images(done, monkeypatch):
    read, original = set(), cache.Cache.map
    monkeypatch.setattr(cache.Cache, 'map', lambda self, stage, i: read.add(i) or original(self, stage, i))
    (row,) = mmdet_regionlets.study(BASELINE, **done[0])
    images, names = opened(done[0])[1].images, (done[0]['data'] / 'VOC2007/ImageSets/Main/trainval.txt').read_text()
    assert row['split'] == 'val' and sorted(images.records[i].image[-10:-4] for i in read) == sorted(names.split())


def test_a_head_reads_the_same_alone_and_in_a_padded_batch(done):
    cfg, stored = opened(done[0])
    shapes = [stored.images.shape(index) for index in range(40)]
    wide, tall = shapes.index(min(shapes)), shapes.index(min(shapes, key=lambda shape: shape[1]))
    head = heads.Head(cfg, stored.machine)
    head.neck.reduce.bias.data.fill_(1)
    (alone,), (batch,) = head.maps(stored, [wide]), head.maps(stored, [wide, tall])
    assert batch.shape[2] > alone.shape[2] and not batch[0, :, alone.shape[2] :].any()
    torch.testing.assert_close(batch[:1, :, : alone.shape[2]], alone)


def test_the_data_is_known_by_its_labels_and_not_by_its_place(shapes, tmp_path):
    copy = shutil.copytree(shapes, tmp_path / 'copy')
    moved, original = Images(Folder(copy), 64), Images(Folder(shapes), 64)
    assert moved.key == original.key
    assert moved.truth(0).boxes[0] == pytest.approx(np.array(moved.records[0].boxes[0].corners) / 2)
    changed = Images(Folder(copy), 64)
    changed.records[0].boxes.pop()
    assert changed.key != original.key


def test_a_job_that_another_process_holds_comes_last(tmp_path):
    finished, other = [], FileLock(tmp_path / 'a')
    other.acquire()
    for job in cache.claim({name: tmp_path / name for name in 'abc'}, finished.__contains__):
        finished.append(job)
        other.release()
    assert finished == ['b', 'c', 'a']


@pytest.mark.parametrize(
    ('config', 'more', 'message'),
    [
        ('ssd512_vgg16_120k_voc07', {}, 'no RoI head'),
        (BASELINE, dict(final=True), 'no test split'),
        (REGIONLETS, dict(cfg_options={'model.roi_head.bbox_roi_extractor.gate': 'both'}), 'gate must be'),
        (BASELINE, dict(results=CHECKOUT / 'README.md'), "does not hold a study's results"),
    ],
)
def test_a_mistake_shows_before_any_map_is_made(shapes, tmp_path, config, more, message):
    with pytest.raises(UserError, match=message):
        mmdet_regionlets.study(config, shapes, work_dir=tmp_path, **more)
    assert not list(tmp_path.glob('maps*'))


def test_the_table_gives_means_and_deviations():
    row = dict(key='k', head='h', options={'a.lr': 2}, mAP70=5, parameters=1_250_001, time=1)
    text = results.table([dict(row, mAP50=score) for score in (10, 12, 17)])
    assert text.splitlines()[2] == '| h lr=2 | 13.0 ± 3.6 | 5.0 ± 0.0 | 3 | 1.3 | 1.00 |'
