"""`regionlets compare`, on small copies of one real run whose settings and scores a test then changes."""

import json
from pathlib import Path

import pytest
import torch
from mmengine.config import Config

from mmdet_regionlets.apis.comparing import compare
from mmdet_regionlets.cli import main
from mmdet_regionlets.engine.checkpoints import read_checkpoint, write_checkpoint
from mmdet_regionlets.engine.stored_config import parse_config

from .test_format1 import old  # noqa: F401

GATE = 'model.roi_head.bbox_roi_extractor.gate'


@pytest.fixture
def run_like(trained):
    real = read_checkpoint(trained[0] / 'best.pth')['meta']

    def write(name, score, seed=0, settings=None, metrics=None, step=160, without_image=None):
        cfg, plan = Config(parse_config(real['cfg']), format_python_code=False), json.loads(real['plan'])
        cfg.merge_from_dict({'work_dir': name, 'randomness.seed': seed, GATE: 'spatial', **(settings or {})})
        if without_image:
            plan['splits'][without_image] = plan['splits'][without_image].partition(' ')[2]
        meta = real | dict(cfg=cfg.pretty_text, plan=json.dumps(plan), seed=seed, iter=step)
        meta['metrics'] = {'mAP': score, 'AP_method': 'area', **(metrics or {})}
        Path(name).mkdir()
        for file in ('best.pth', f'iter_{step}.pth'):
            write_checkpoint(dict(meta=meta, state_dict={'w': torch.zeros(1)}), Path(name, file))
        return name

    return write


def test_seeds_are_grouped_and_only_what_differs_is_shown(run_like, capsys):
    elsewhere = {'train_dataloader.num_workers': 7, 'train_dataloader.dataset.data_root': '/moved'}
    runs = [run_like('a', 0.10), run_like('猫', 0.3, 0, {GATE: 'none'}), run_like('b', 0.12, 1, elsewhere)]
    assert main(['compare', *runs, run_like('c', 0.17, 2), './a']) == 0
    printed = capsys.readouterr()
    assert not printed.err and printed.out.splitlines()[:3] == [
        'run   bbox_roi_extractor.gate  seeds  mAP',
        'a +2  spatial                  3      13.0 ± 3.6',
        '猫    none                     1      30.0',
    ]
    assert main(['compare', 'a', '猫', '--json']) == 0
    assert [group['settings'] for group in json.loads(capsys.readouterr().out)['groups']] == [
        {GATE: 'spatial'},
        {GATE: 'none'},
    ]


@pytest.mark.parametrize(
    ('change', 'words'),
    [
        (dict(without_image='val'), 'B has other validation images or labels (11 against 12)'),
        (dict(metrics={'AP_method': '11 points'}), 'B is scored in another way'),
        (dict(settings={'val_dataloader.dataset.indices': 5}), 'B is scored in another way'),
        (dict(step=80), 'b has not finished'),
    ],
)
def test_scores_that_cannot_be_compared_are_not_averaged(run_like, change, words):
    result = compare(run_like('a', 0.1), run_like('b', 0.2, 1, **change))
    assert [group['scores']['mAP']['mean'] for group in result['groups']] == [0.1, 0.2]
    assert len(result['warnings']) == 1 and words in result['warnings'][0]


def test_none_differs_from_a_setting_that_is_left_to_its_default(run_like):
    result = compare(run_like('a', 0.1), run_like('b', 0.2, 1, {'model.unnamed': None}))
    assert [group['settings'] for group in result['groups']] == [
        {'model.unnamed': '(not set)'},
        {'model.unnamed': None},
    ]


def test_other_training_data_is_a_difference(run_like):
    result = compare([run_like('a', 0.1), run_like('b', 0.2, 1, without_image='train')])
    assert [group['settings']['training data'] for group in result['groups']] == ['A, 200 images', 'B, 199 images']
    assert not result['warnings']


def test_a_repeated_seed_gives_no_spread(run_like):
    result = compare(run_like('a', 0.1), run_like('b', 0.1))
    assert result['groups'][0]['scores']['mAP'] == dict(mean=0.1, deviation=None)
    assert 'have the seed 0, and count as one' in result['warnings'][0]


def test_many_differences_go_down_the_page_without_the_arguments_of_another_type(run_like, capsys):
    extractor = 'model.roi_head.bbox_roi_extractor'
    other = {extractor: dict(_delete_=True, type='RoIAlignExtractor')} | {f'model.x{n}': n for n in range(30)}
    result = compare(run_like('a', 0.1), run_like('b', 0.2, 0, other))
    assert [key for key in result['groups'][0]['settings'] if extractor in key] == [f'{extractor}.type']
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].split() == ['run', 'a', 'b'] and '6 more settings differ; --json has all.' in lines


def test_real_runs_and_wrong_folders(trained, stopped, capsys):
    result = compare(trained[0], stopped.run)
    best = read_checkpoint(trained[0] / 'best.pth')['meta']['metrics']
    assert result['groups'][0]['scores']['F1']['mean'] == best['F1']
    assert [(each['scored_on'], each['weights']) for each in result['groups']] == [
        ('A', 'best'),
        ('B', 'unfinished (4)'),
    ]
    for folder, words in ((trained[1], 'holds no checkpoint'), ('nowhere', 'is no folder')):
        assert main(['compare', str(folder)]) == 1 and words in capsys.readouterr().err


def test_the_other_folders_in_work_dirs_are_left_out(run_like):
    Path('predict').mkdir()
    Path('notes.txt').touch()
    result = compare(run_like('a', 0.1), 'notes.txt', 'predict')
    assert [group['runs'] for group in result['groups']] == [['a']]
    assert result['warnings'] == ['left out, for lack of a checkpoint: notes.txt, predict']


def test_runs_of_format_1_open(old, stopped, monkeypatch):  # noqa: F811
    monkeypatch.chdir(old.base)
    result = compare('flat-run', 'voc-run', stopped.run)
    for group in result['groups'][:2]:
        stored = read_checkpoint(Path(group['runs'][0], 'best.pth'))['meta']['metrics']
        assert {key: score['mean'] for key, score in group['scores'].items()} == {
            key: stored[key] for key in ('mAP50', 'mAP70')
        }
    assert result['groups'][0]['scored_on'] != result['groups'][1]['scored_on']
    assert 'mAP' in result['groups'][2]['scores'] and 'cannot be compared' in result['warnings'][0]
    assert any('voc-run chose its weights on the test split' in warning for warning in result['warnings'])
