"""The reports that `train` and `test` write, and their `--device`."""

import shutil
from pathlib import Path

import lxml.html
import pytest

import mmdet_regionlets
from mmdet_regionlets.cli import main
from mmdet_regionlets.cli import test_tool as tool_main
from mmdet_regionlets.engine.checkpoints import read_checkpoint

from . import tiny
from .test_threshold import EACH_STEP, script_validations


def sections(path):
    return {node.get('id'): node for node in lxml.html.parse(path).iter('section')}


def tiles(path):
    return {node.tail: node.text for node in sections(path)['summary'].iter('b')}


def test_a_runs_report_shows_its_best_weights(trained):
    meta, found = read_checkpoint(trained[0] / 'best.pth')['meta'], sections(trained[0] / 'report.html')
    expected = {key: f'{100 * meta["metrics"][key]:.1f}' for key in ('mAP50', 'mAP70', 'mAP', 'F1')}
    assert tiles(trained[0] / 'report.html').items() >= (expected | {'threshold': str(meta['min_score'])}).items()
    assert list(found) == ['summary', 'history', 'curves', 'classes', 'worst', 'labels']
    assert len(found['worst'].findall('.//image')) == 8 and str(trained[1]) not in found['worst'].text_content()


def test_the_findings_on_the_best_weights_outlast_a_resume(shapes, monkeypatch):
    script_validations(monkeypatch, (0.8, 0.9, 0.5), (0.3, 0.5, 0.4))
    with tiny.stopped_in_step(2):
        tiny.train(shapes, 3, EACH_STEP, validate=True, device='cpu')
    run = tiny.train(shapes, 3, EACH_STEP, validate=True, resume=True, regions=True).work_dir
    found = sections(run / 'report.html')
    assert tiles(run / 'report.html')['mAP'] == '80.0' and {'worst', 'regions'} <= set(found)
    assert len(found['history'].findall('.//figure')[1].findall('.//circle')) == 2 * 3  # Two steps of three means.
    assert 'device' not in read_checkpoint(run / 'best.pth')['meta']['cfg']


def test_a_run_without_validation_has_a_report(shapes):
    run = tiny.train(shapes, 1, regions=True).work_dir
    assert list(sections(run / 'report.html')) == ['summary', 'history', 'regions']


def test_a_test_writes_its_own_report_and_spares_the_runs(trained, capsys):
    run = shutil.copytree(trained[0], Path('run'))
    before, quick = (run / 'report.html').read_bytes(), {'test_dataloader.num_workers': 0}
    metrics = mmdet_regionlets.test(run, work_dir=run, regions=True, device='cpu', cfg_options=quick)
    page = capsys.readouterr().out.rpartition('Report: ')[2].strip()
    assert (run / 'report.html').read_bytes() == before and tiles(page)['mAP'] == f'{100 * metrics["mAP"]:.1f}'
    assert '12 of these images chose the best weights' in sections(page)['summary'].text_content()
    assert sections(page)['regions'].findall('.//polygon')


@pytest.mark.parametrize('verb', ['train', 'test', 'demo', 'tool'])
def test_e2_a_device_that_is_not_there_is_refused_before_a_run_folder_is_made(trained, verb, capsys):
    run, data = map(str, trained)
    words = dict(train=['regionlets-demo', '--data', data], test=[run], demo=['--data', data])
    command, words = (tool_main, ['regionlets-demo', run]) if verb == 'tool' else (main, [verb, *words[verb]])
    assert command([*words, '--device', 'cuda:99']) == 1
    assert "cannot use the device 'cuda:99'" in capsys.readouterr().err and not Path('work_dirs').exists()
