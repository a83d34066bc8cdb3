"""Run folders and a zoo of release d6d0a95, written here by that release's own code."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import mmdet_regionlets
from mmdet_regionlets import UserError, run_folder
from mmdet_regionlets.engine.checkpoints import read_checkpoint

from ..support import CHECKOUT, command
from . import tiny

RELEASE = 'd6d0a95'
OPTIONS = tiny.settings(8) | {'train_cfg.val_interval': 3, 'train_dataloader.batch_sampler': None}


@pytest.fixture(scope='module')
def old(tmp_path_factory):
    """Two stopped runs: ``flat-run`` on an automatic split, and ``voc-run`` on ``trainval`` and ``test``."""
    if not (CHECKOUT / '.git').exists():
        pytest.skip('this is no clone, so the old release is not at hand')
    base, code = tmp_path_factory.mktemp('format1'), tmp_path_factory.mktemp('code')
    archive = subprocess.run(['git', '-C', CHECKOUT, 'archive', RELEASE], capture_output=True, check=True).stdout
    subprocess.run(['tar', '-xC', code], input=archive, check=True)
    tiny.write_pairs(base / 'flat', 10)
    tiny.write_pairs(base / 'flat/backgrounds', 1, seed=3)  # That release passed over these.
    (base / 'flat/backgrounds/3-0.xml').unlink()
    tiny.write_pairs(base / 'voc/trainval', 8, seed=1)
    tiny.write_pairs(base / 'voc/test', 2, seed=2)
    image, script = base / 'flat/0-0.png', shutil.copy(Path(__file__).with_name('write_format1.py'), code)
    command(sys.executable, script, json.dumps(OPTIONS), image, cwd=base, env=os.environ | {'PYTHONPATH': str(code)})
    results = json.loads((base / 'results.json').read_text())
    assert Path(results['code']).is_relative_to(code)
    assert read_checkpoint(base / 'flat-run/iter_4.pth')['meta']['regionlets_format'] == 1
    return SimpleNamespace(base=base, image=image, results=results)


def contents(paths):
    return {Path(path).read_bytes() for path in paths}


@pytest.mark.parametrize(('weights', 'data'), [('flat-run', 'flat'), ('voc-run', 'voc'), ('flat', 'flat')])
def test_runs_and_the_zoo_predict_the_same(old, weights, data):
    location = old.base / weights if weights.endswith('-run') else weights
    found = mmdet_regionlets.Predictor(location, zoo=old.base / 'zoo')(old.image, min_score=0)
    expected = old.results[data]['detections']
    assert len(found) == len(expected) > 5
    for each in expected:  # Nearly equal scores may change places.
        assert any(
            other['name'] == each['name']
            and other['box'] == pytest.approx(each['box'], abs=0.03)
            and other['score'] == pytest.approx(each['score'], abs=2e-4)
            for other in found
        )


@pytest.mark.parametrize('name', ['flat', 'voc'])
def test_a_run_resumes_on_its_own_images_in_another_place(old, name):
    shutil.copytree(old.base / f'{name}-run', 'run')
    shutil.copytree(old.base / name, 'moved')
    stored = read_checkpoint('run/iter_4.pth')
    with tiny.watching_images() as loaded:
        with tiny.stopped_in_step(1):  # The second start reads the plan that the first has stored.
            mmdet_regionlets.train('regionlets-demo', 'moved', work_dir='run', resume=True, cfg_options=OPTIONS)
        run = mmdet_regionlets.train('regionlets-demo', 'moved', work_dir='run', resume=True, cfg_options=OPTIONS)
    assert [loaded['train'], loaded['scored']] == [contents(old.results[name][role]) for role in ('train', 'val')]
    assert [row['step'] for row in run_folder.read_history(run.work_dir) if 'loss' in row] == [*range(1, 9)]
    last = read_checkpoint('run/iter_8.pth')
    assert last['optimizer']['state'][0]['step'] == 8 and last['meta']['regionlets_format'] == 2
    assert last['optimizer']['param_groups'][0]['initial_lr'] == stored['optimizer']['param_groups'][0]['initial_lr']
    assert run.weights.name == {'flat': 'best.pth', 'voc': 'iter_8.pth'}[name]  # L7
    if name == 'voc':
        kept, chosen = tiny.weights('run/chosen_on_test.pth'), tiny.weights(old.base / 'voc-run/best.pth')
        assert all(torch.equal(kept[key], chosen[key]) for key in chosen)


def rename_cats():
    for path in Path('data').glob('*.xml'):
        path.write_text(path.read_text().replace('cat', 'lion'))


@pytest.mark.parametrize(
    ('config', 'more', 'spoil', 'message'),
    [
        ('regionlets-demo', {'optim_wrapper.optimizer.lr': 0.5}, None, r'lr was 0\.0008'),
        ('roialign-small', {}, None, 'trained with regionlets-demo, not roialign-small'),
        ('regionlets-demo', {}, lambda: tiny.write_pairs('data', 1, seed=5), 'images were added'),
        ('regionlets-demo', {}, rename_cats, 'its classes were cat, dog, and are now dog, lion'),
    ],
)
def test_u1_a_changed_run_is_refused(old, config, more, spoil, message):
    shutil.copytree(old.base / 'flat', 'data')
    if spoil:
        spoil()
    before = tiny.snapshot(run := old.base / 'flat-run')
    with pytest.raises(UserError, match=message):
        mmdet_regionlets.train(config, 'data', work_dir=run, resume=True, cfg_options=OPTIONS | more)
    assert tiny.snapshot(run) == before


def test_l7_old_weights_are_tested_on_their_own_held_out_images_or_say_that_they_cannot_tell(old, capsys):
    held_out, renamed = contents(old.results['flat']['val']), tiny.renamed_copy(old.base / 'flat', 'renamed')
    shutil.copytree(old.base / 'flat', 'moved')
    for weights, data, known in (
        (old.base / 'flat-run', renamed, True),
        ('flat', 'moved', True),
        ('flat', renamed, False),
    ):
        with tiny.watching_images() as loaded:
            mmdet_regionlets.test(weights, data, zoo=old.base / 'zoo')
        added = contents(Path(data).glob('backgrounds/*'))
        assert loaded['scored'] == (held_out | added if known else contents(renamed.glob('*.png')))
        assert ('do not record their training images' in capsys.readouterr().out) != known
