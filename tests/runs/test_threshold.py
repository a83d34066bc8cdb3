"""The score threshold that validation stores with the weights, and the choice of the best weights."""

import shutil

import pytest

import mmdet_regionlets
from mmdet_regionlets import run_folder
from mmdet_regionlets.engine import RegionletsRunner
from mmdet_regionlets.engine.checkpoints import read_checkpoint, write_checkpoint
from mmdet_regionlets.engine.settings import load_config
from mmdet_regionlets.evaluation import voc_metric

from . import tiny

EACH_STEP = {'train_cfg.val_interval': 1, 'default_hooks.checkpoint.interval': 1}


def stored(path):
    return read_checkpoint(path)['meta'].get('min_score')


def script_validations(monkeypatch, *rows):
    """The validations give these (mAP, mAP50, best threshold) in turn. None leaves mAP out, as older releases did."""
    stock, rows = voc_metric.VOCAPMetric.compute_metrics, list(rows)

    def compute_metrics(self, results):
        tight, loose, threshold = rows.pop(0)
        monkeypatch.setattr(voc_metric, 'best_threshold', lambda _: threshold)
        metrics = stock(self, results) | {'mAP': tight, 'mAP50': loose}
        return {key: value for key, value in metrics.items() if value is not None}

    monkeypatch.setattr(voc_metric.VOCAPMetric, 'compute_metrics', compute_metrics)


def test_the_tightest_boxes_win_and_each_checkpoint_has_its_own_threshold(shapes, monkeypatch):
    script_validations(monkeypatch, (0.8, 0.99, 0.61), (0.7, 1.0, 0.42))
    run = tiny.train(shapes, 2, EACH_STEP, validate=True).work_dir
    assert [stored(run / name) for name in ('best.pth', 'iter_1.pth', 'iter_2.pth')] == [0.61, 0.61, 0.42]
    assert read_checkpoint(run / 'iter_2.pth')['optimizer']['state'][0]['step'] == 2


def test_a_resumed_run_keeps_best_weights_that_have_no_map(shapes, monkeypatch):
    script_validations(monkeypatch, (None, 0.9, None), (0.3, 0.5, 0.4))
    with tiny.stopped_in_step(2):
        tiny.train(shapes, 3, {**EACH_STEP, 'default_hooks.checkpoint.save_best': 'auto'}, validate=True)
    assert tiny.train(shapes, 3, EACH_STEP, validate=True, resume=True).metrics['mAP50'] == 0.9


def test_l7_a_test_split_chooses_no_threshold(shapes, monkeypatch):
    script_validations(monkeypatch, (0.5, 0.5, 0.77))
    shutil.copytree(shapes, 'data')
    shutil.move('data/val', 'data/test')
    run = tiny.train('data', 1, {'val_dataloader.dataset.split': 'test'}, validate=True)
    assert stored(run.weights) is None and run.metrics['min_score'] == 0.3


@pytest.mark.parametrize('threshold', [0.123, None])
def test_a_test_uses_the_stored_threshold_and_chooses_none(trained, threshold, capsys):
    content = read_checkpoint(trained[0] / 'best.pth')
    best = content['meta']['metrics']
    assert content['meta'].pop('min_score') == best['min_score'] and best['F1'] > 0
    assert stored(trained[0] / 'iter_160.pth') == run_folder.read_history(trained[0])[-1]['min_score']
    content['meta'] |= {'min_score': threshold} if threshold else {}
    write_checkpoint(content, 'other.pth')
    metrics = mmdet_regionlets.test('other.pth', cfg_options={'test_dataloader.num_workers': 0})
    assert metrics['min_score'] == (threshold or 0.3) and metrics['F1'] <= best['F1'] and metrics['mAP'] == best['mAP']
    printed = capsys.readouterr().out
    assert f'at scores from {threshold or 0.3}' in printed and f'{100 * metrics["F1/star"]:.1f}  star' in printed


def test_mmdetections_way_of_testing_uses_it_too(trained):
    content = read_checkpoint(trained[0] / 'best.pth')
    write_checkpoint({**content, 'meta': content['meta'] | {'min_score': 0.123}}, 'other.pth')
    cfg = load_config(trained[0] / 'config.py')
    cfg.merge_from_dict({'load_from': 'other.pth', 'work_dir': 'out', 'test_dataloader.num_workers': 0})
    assert RegionletsRunner.from_cfg(cfg).test()['min_score'] == 0.123
