"""A resumed run follows its stored plan, and anything else is refused before a write."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from PIL import Image

import mmdet_regionlets
from mmdet_regionlets import UserError, run_folder
from mmdet_regionlets.annotations import arranging, splits
from mmdet_regionlets.apis.loading import open_weights
from mmdet_regionlets.cli import main
from mmdet_regionlets.engine import RegionletsRunner
from mmdet_regionlets.engine.checkpoints import read_checkpoint
from mmdet_regionlets.engine.data_on_disk import Data
from mmdet_regionlets.engine.plan import Machine
from mmdet_regionlets.engine.resuming import resume_plan
from mmdet_regionlets.engine.settings import load_config, make_request

from ..support import zoo_config
from . import tiny

CHILD = "_base_ = 'mmdet_regionlets::recipes/regionlets-demo.py'\n"


@pytest.fixture
def copied(stopped):
    """The stopped run in ``run``, and its data in ``data``."""
    shutil.copytree(stopped.run, 'run')
    shutil.copytree(stopped.data, 'data')
    return stopped


def resume(data='data', options=None, config='regionlets-demo', **kwargs):
    return mmdet_regionlets.train(config, data, **{'work_dir': 'run', 'resume': True, **kwargs}, cfg_options=options)


def refusal(*args, **kwargs):
    before = tiny.snapshot(Path())
    with pytest.raises(UserError) as caught:
        resume(*args, **kwargs)
    assert tiny.snapshot(Path()) == before
    return str(caught.value)


def edit(pattern, change):
    for path in Path('data').glob(pattern):
        path.write_text(change(path.read_text()))


def remove_one():
    for path in Path('data').glob('0-3.*'):
        path.unlink()


DAMAGE = {
    'swapped names': (
        lambda: edit('*.xml', lambda text: text.replace('cat', 'dog') if 'cat' in text else text.replace('dog', 'cat')),
        'have changed (9 more images differ)',
    ),
    'a renamed class': (lambda: edit('*.xml', lambda text: text.replace('cat', 'lion')), '4 more images differ'),
    'one moved box': (lambda: edit('0-3.xml', lambda text: text.replace('>50<', '>51<')), '0-3.png have changed'),
    'added images': (lambda: tiny.write_pairs('data', 2, seed=1), 'is not one of its images (1 more'),
    'other data': (lambda: shutil.rmtree('data') or tiny.write_pairs('data', 10, seed=1), 'is not one of its images'),
    'a removed image': (remove_one, 'has lost 1 of its'),
    'other pixels': (lambda: Image.new('RGB', (64, 64)).save('data/0-3.png'), '0-3.png is not one of its images'),
}


@pytest.mark.parametrize('damage', DAMAGE)
def test_u1_other_data_is_refused_with_nothing_written(copied, damage):
    spoil, words = DAMAGE[damage]
    spoil()
    message = refusal(options=copied.options)
    assert words in message and message.endswith('load_from=run/iter_4.pth')


@pytest.mark.parametrize(
    ('options', 'words'),
    [
        ({'optim_wrapper.optimizer.lr': 0.5}, 'optim_wrapper.optimizer.lr was 0.0008, and is now 0.5'),
        ({'train_cfg.max_iters': 20}, 'train_cfg.max_iters was 8, and is now 20'),
        ({'recipe.image_size': 96}, 'recipe.image_size was 128, and is now 96'),
        ({'classes': ['dog', 'cat']}, 'its classes were cat, dog, and are now dog, cat'),
        ({'train_dataloader.batch_size': 1}, 'trained on 2 images a step'),
        ({'model.roi_head.bbox_roi_extractor.gate': None}, 'gate was (not set), and is now None'),
        ({'optim_wrapper.clip_grad': None}, 'optim_wrapper.clip_grad'),
        ({'randomness.seed': 1}, 'randomness.seed was 0'),
    ],
)
def test_u1_other_settings_are_refused_with_nothing_written(copied, options, words):
    assert words in refusal(options=copied.options | options)


def test_u1_another_config_is_refused(copied):
    assert 'trained with regionlets-demo, not roialign-small' in refusal(config='roialign-small')
    Path('child.py').write_text(CHILD + 'optim_wrapper = dict(optimizer=dict(weight_decay=0.5))')
    assert 'weight_decay was 0.05, and is now 0.5' in refusal(config='child.py')
    own = Path('run/config.py')
    own.write_text(own.read_text().replace('lr=0.0008', 'lr=0.1'))
    assert 'lr was 0.0008, and is now 0.1' in refusal(None, config=own)


def test_u1_best_weights_alone_hold_a_new_start_to_their_plan(copied):
    Path('run/iter_4.pth').unlink()
    tiny.write_pairs('data', 2, seed=1)
    assert refusal(options=copied.options).endswith('load_from=run/best.pth')


def test_u1_mmdetections_tool_is_refused_in_the_same_way(copied):
    cfg = zoo_config('regionlets-demo')
    cfg.merge_from_dict({'data_root': 'data', 'work_dir': 'run', 'resume': True, 'optim_wrapper.optimizer.lr': 0.5})
    before = tiny.snapshot(Path())
    with pytest.raises(UserError, match=r'lr was 0\.0008, and is now 0\.5'):
        RegionletsRunner.from_cfg(cfg)
    assert tiny.snapshot(Path()) == before


def test_u1_l7_the_refusals_command_goes_on_and_validates_on_nothing_that_was_trained_on(copied, monkeypatch):
    Path('run').rename('my run')
    tiny.write_pairs('data', 6, seed=1)
    # A splitter that now holds out the first five of the old images, and one new one.
    monkeypatch.setattr(arranging, 'divide', lambda all, *_: splits.Division(all[5:-1], all[:5] + all[-1:], False))
    options = copied.options | {'train_cfg.max_iters': 1, 'optim_wrapper.optimizer.lr': 0.0}
    words = shlex.split(refusal(options=options, work_dir='my run').partition('in a new run: ')[2])
    with tiny.watching_images() as loaded:
        assert words[0] == 'regionlets' and main(words[1:]) == 0
    name = 'roi_head.bbox_head.fc_cls.weight'
    new = Path('work_dirs/regionlets-demo')
    assert torch.equal(tiny.weights(new / 'iter_1.pth')[name], tiny.weights('my run/iter_4.pth')[name])
    assert loaded['scored'] and not loaded['scored'] & copied.train
    stored = {role: text.split() for role, text in json.loads((new / 'plan.json').read_text())['splits'].items()}
    assert (len(stored['val']), len(stored['train']) + len(stored['val'])) == (len(loaded['scored']), 16)


def test_u1_l7_a_run_keeps_its_plan_and_split_through_a_move_and_a_new_splitter(copied, monkeypatch):
    moved = tiny.renamed_copy('data', 'moved')
    monkeypatch.setattr(arranging, 'divide', lambda all, *_: splits.Division(all[5:], all[:5], False))
    before = load_config('run/config.py')
    with tiny.watching_images() as loaded:  # The settings of the first start are left out, and hold.
        run = resume(moved, {'train_cfg.val_interval': 2, 'fuse_layers': False}, work_dir=None, resume='run')
    assert (loaded['train'], loaded['scored']) == (copied.train, copied.val)
    assert [row['step'] for row in run_folder.read_history(run.work_dir) if 'metrics' in row] == [3, 6, 8]
    after, last = load_config('run/config.py'), read_checkpoint('run/iter_8.pth')
    assert (after.model, after.optim_wrapper) == (before.model, before.optim_wrapper)
    assert (after.train_cfg.val_interval, after.data_root) == (2, str(moved.resolve()))
    assert [last['meta'][key] for key in ('cfg', 'plan')] == [
        Path('run', n).read_text() for n in ('config.py', 'plan.json')
    ]
    assert open_weights('run/iter_8.pth', None, None, None).cfg.fuse_layers is False  # U8


def planned(checkpoint, cfg, processes=1, options=None):
    return resume_plan(checkpoint, 'file', make_request(cfg, options), Data(), Machine(processes)).cfg


def with_stored(stopped, changes=None, **plan):
    """The stopped run's checkpoint, as if its config or its plan had been another."""
    checkpoint = read_checkpoint(stopped.run / 'iter_4.pth')
    meta = checkpoint['meta']
    cfg = Config.fromstring(meta['cfg'], '.py')
    cfg.merge_from_dict(changes or {})
    meta.update(cfg=Config(cfg.to_dict(), format_python_code=False).pretty_text)
    meta.update(plan=json.dumps(json.loads(meta['plan']) | plan))
    return checkpoint


def test_u1_what_a_release_changes_in_its_own_configs_does_not_stop_a_run(stopped):
    older = {'model.type': 'FasterRCNN', 'model.test_cfg.rcnn.score_thr': 0.25, 'optim_wrapper.clip_grad.max_norm': 3}
    cfg = planned(with_stored(stopped, older), zoo_config('regionlets-demo'))
    assert (cfg.model.type, cfg.model.test_cfg.rcnn.score_thr, cfg.optim_wrapper.clip_grad.max_norm) == (
        *older.values(),
    )


def test_u1_a_line_that_left_the_users_file_is_a_change(stopped):
    key = 'optim_wrapper.clip_grad.max_norm'
    checkpoint = with_stored(stopped, {key: 3}, asked={key: 3}, from_files=[key])
    Path('child.py').write_text(CHILD)
    with pytest.raises(UserError, match='max_norm was 3, and is now 10'):
        planned(checkpoint, load_config('child.py'))


def test_u1_other_processes_share_the_same_total_batch(stopped):
    checkpoint, cfg = read_checkpoint(stopped.run / 'iter_4.pth'), load_config(stopped.run / 'config.py')
    assert planned(checkpoint, zoo_config('regionlets-demo'), 2).train_dataloader.batch_size == 1
    assert planned(checkpoint, cfg, 2, {'train_dataloader.batch_size': 1}).train_dataloader.batch_size == 1
    for config, processes in ((cfg, 2), (zoo_config('regionlets-demo'), 3)):
        with pytest.raises(UserError, match='trained on 2 images a step'):
            planned(checkpoint, config, processes)


@pytest.mark.parametrize(
    'changes',
    [
        {'custom_hooks': [dict(type='os.mkdir', path='ran')]},
        {'model.neck.init_cfg': dict(type='Pretrained', checkpoint='other.pth')},
        {'model.test_cfg.rpn.nms.type': 'print'},
    ],
)
def test_r6_resuming_runs_no_code_that_only_the_checkpoint_names(stopped, changes):
    with pytest.raises(UserError, match='names a file or code that your config does not'):
        planned(with_stored(stopped, changes), zoo_config('regionlets-demo'))


STRIPPED = {
    'no meta': lambda content: {key: content[key] for key in content if key != 'meta'},
    'meta is None': lambda content: content | {'meta': None},
    'odd meta': lambda content: content | {'meta': dict(dataset_meta=None, cfg=7)},
    'bare weights': lambda content: content['state_dict'],
}


@pytest.mark.parametrize('kind', STRIPPED)
def test_u9_a_checkpoint_without_meta_gets_one_line_and_works_with_a_config(stopped, kind, capsys):
    Path('bare').mkdir()
    torch.save(STRIPPED[kind](read_checkpoint(stopped.run / 'iter_4.pth')), file := 'bare/iter_4.pth')
    image = str(stopped.data / '0-0.png')
    commands = {
        ('train', 'regionlets-demo', '--data', str(stopped.data), '--resume', file): f'load_from={file}',
        ('predict', file, image): 'pass --config',
        ('test', file): 'pass --config',
        ('publish', 'bare'): 'holds no config',
    }
    assert [main(words) for words in commands] == [1] * 4
    lines = capsys.readouterr().err.splitlines()
    assert all(words in line for words, line in zip(commands.values(), lines, strict=True))
    whole, bare = (
        mmdet_regionlets.Predictor(each, config=stopped.run / 'config.py')
        for each in (stopped.run / 'iter_4.pth', file)
    )
    assert bare(image, min_score=0) == whole(image, min_score=0) != []


@pytest.mark.parametrize('content', [{}, {'state_dict': None}, {'model': {'a': torch.ones(1)}}, [torch.ones(1)]])
def test_u9_a_file_without_weights_gets_one_line(content):
    torch.save(content, 'odd.pth')
    with pytest.raises(UserError, match='odd.pth holds no weights'):
        mmdet_regionlets.Predictor('odd.pth')
