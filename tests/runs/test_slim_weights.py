"""Published weights that refer to the Hub for their trunks, and the zoo that comes with the package."""

import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import pytest
import timm
import torch
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from mmdet.apis import DetInferencer, inference_detector, init_detector
from safetensors.torch import save_file
from torch import nn
from torch.testing import assert_close

import mmdet_regionlets
from mmdet_regionlets import Predictor, UserError
from mmdet_regionlets.cli import main
from mmdet_regionlets.engine.checkpoints import load_weights, read_checkpoint, write_checkpoint
from mmdet_regionlets.engine.slim_weights import _halved, slimmed
from mmdet_regionlets.models import TimmTrunk
from mmdet_regionlets.zoo import index

from ..hub_server import own_hub
from ..support import IN_PROCESS, shake
from . import tiny

VIT, RESNET = 'test_vit.r160_in1k', 'test_resnet.r160_in1k'
OLD, NEW = 'a' * 40, 'b' * 40
CONFIG = f"""
_base_ = 'mmdet_regionlets::recipes/regionlets-dino-small.py'
recipe = dict(image_size=96)
feature_cache = None
model = dict(
    backbone=dict(
        fine=dict(name={RESNET!r}, revision={OLD!r}),
        coarse=dict(name={VIT!r}, revision=None, out_indices=(0, 1), zoom=1.0, learning=['blocks.1']),
    ),
    neck=dict(standardise=False),  # Its statistics would move in a run whose rate is 0.
)
"""


@pytest.fixture(scope='module')
def world(shapes, tmp_path_factory):
    """A run on two tiny trunks, published after the Hub's newest commit has changed."""
    base = tmp_path_factory.mktemp('slim')
    torch.manual_seed(0)
    for name in (VIT, RESNET):
        for commit in (OLD, NEW):
            (folder := base / 'hub/timm' / name / commit).mkdir(parents=True)
            save_file(shake(timm.create_model(name)).state_dict(), folder / 'model.safetensors')
    (config := base / 'tiny.py').write_text(CONFIG)
    with own_hub(base / 'hub', base / 'cache', OLD) as hub:
        run = tiny.train(shapes, 2, config=config, work_dir=base / 'run')
        write_checkpoint(
            {**(whole := read_checkpoint(run.weights)), 'meta': {**whole['meta'], 'min_score': 0.42}}, run.weights
        )
        hub.main = NEW
        TimmTrunk(VIT, (0,)).init_weights()
        entry = mmdet_regionlets.publish(run.work_dir, base / 'zoo', name='tiny-voc')
    image = cv2.imread(str(shapes / 'val/0000.png'))
    file, published = (base / 'zoo' / entry[key] for key in ('Weights', 'Config'))
    return SimpleNamespace(base=base, run=run, whole=whole, config=config, file=file, published=published, image=image)


@pytest.fixture(autouse=True)
def hub(world, tmp_path, monkeypatch):
    """Another machine: its cache is empty, and its package ships those weights."""
    monkeypatch.setattr(index, 'SHIPPED', world.base / 'zoo')
    with own_hub(world.base / 'hub', tmp_path / 'hub-cache', NEW) as hub:
        yield hub


def assert_has_the_runs_weights(model, world):
    for name, tensor in model.state_dict().items():
        exact = name.startswith('backbone.') and '.blocks.1.' not in name
        assert_close(tensor, world.whole['state_dict'][name], rtol=0 if exact else 2**-11, atol=0 if exact else 1e-7)


def test_the_file_holds_what_learned_and_names_the_commits_that_were_used(world):
    content = torch.load(world.file, weights_only=True)
    state = content['state_dict']
    for part, name in (('fine', RESNET), ('coarse', VIT)):
        assert state[f'backbone.{part}.hub_weights'] == dict(name=name, repository=f'timm/{name}', revision=OLD)
    kept = {name for name in state if '.model.' in name}
    assert kept == {name for name in world.whole['state_dict'] if '.model.blocks.1.' in name} != set()
    assert (content['meta']['regionlets_format'], content['meta']['min_score']) == (3, 0.42)
    learned = sum(value.numel() for value in state.values() if isinstance(value, torch.Tensor))
    assert world.file.stat().st_size < 2 * learned + 150_000
    assert not any(os.fsencode(world.base.parent) in path.read_bytes() for path in world.file.parent.iterdir())


def test_it_loads_by_name_builds_each_trunk_once_and_then_needs_no_network(world, hub, monkeypatch):
    assert_has_the_runs_weights(Predictor('tiny-voc').model, world)
    hub.requests.clear()
    built, create = [], timm.create_model
    monkeypatch.setattr(
        timm, 'create_model', lambda *args, **kwargs: built.append(create(*args, **kwargs)) or built[-1]
    )
    assert_has_the_runs_weights(Predictor(world.file).model, world)
    assert len(built) == 2 and not hub.requests


def test_mmdetection_loads_it_with_either_config_and_by_name(world):
    best = Predictor(world.file)(world.image, min_score=0)[0]
    for config in (world.published, world.run.work_dir / 'config.py'):
        model = init_detector(str(config), str(world.file), palette='random', device='cpu')
        assert_has_the_runs_weights(model, world)
        assert inference_detector(model, world.image).pred_instances.scores.max() == pytest.approx(
            best['score'], abs=1e-4
        )
    for arguments in (dict(weights=str(world.file)), dict(model='tiny-voc', scope='mmdet_regionlets')):
        inferencer = DetInferencer(**arguments, device='cpu', palette='random', show_progress=False)
        assert_has_the_runs_weights(inferencer.model, world)
        assert max(inferencer(world.image)['predictions'][0]['scores']) == pytest.approx(best['score'], abs=1e-4)


def test_without_the_hub_every_loader_fails(world, shapes, monkeypatch):
    monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
    for load in (
        lambda: Predictor('tiny-voc'),
        lambda: mmdet_regionlets.test('tiny-voc', shapes),
        lambda: mmdet_regionlets.export('tiny-voc'),
        lambda: init_detector(str(world.run.work_dir / 'config.py'), str(world.file), device='cpu'),
        lambda: DetInferencer(weights=str(world.file), device='cpu'),
    ):
        with pytest.raises(UserError, match=f'cannot get timm/{RESNET}@{OLD}'):
            load()


def test_shipped_weights_are_tested_by_name_on_other_data(devkit_shapes, capsys):
    assert main(['test', 'tiny-voc', '--data', str(devkit_shapes / 'VOC2007')]) == 0
    assert 'VOC2007 test' in capsys.readouterr().out
    assert main(['train', 'tiny-voc']) == 1 and 'load_from=tiny-voc' in capsys.readouterr().err


def test_a_run_starts_from_a_name_and_goes_on_under_another_install(world, shapes, monkeypatch):
    monkeypatch.setattr(index, 'SHIPPED', shutil.copytree(world.base / 'zoo', Path('first').resolve()))
    more = {'load_from': 'tiny-voc', 'optim_wrapper.optimizer.lr': 0.0, **IN_PROCESS}
    with tiny.stopped_in_step(1):
        tiny.train(shapes, 2, more, config=world.config, work_dir='run')
    monkeypatch.setattr(index, 'SHIPPED', Path('first').rename('second').resolve())
    resumed = tiny.train(shapes, 2, more, config=world.config, work_dir='run', resume=True)
    repeated = mmdet_regionlets.train('run/config.py', work_dir='again')
    for run in (resumed, repeated):  # The config's own trunk is the Hub's newest, and the file's takes its place.
        assert_has_the_runs_weights(SimpleNamespace(state_dict=lambda run=run: tiny.weights(run.weights)), world)
    assert read_checkpoint('tiny-voc')['meta']['min_score'] == 0.42  # As MMDetection's tools reach it.


def trunk_of(name=RESNET, **settings):
    return nn.ModuleDict(dict(backbone=TimmTrunk(name, (1,), **settings)))


def test_frozen_tensors_that_are_not_the_hubs_stay_in_the_file(monkeypatch):
    (model := trunk_of()).backbone.init_weights()
    model.backbone.model.bn1.running_mean += 1
    state, notes = slimmed(model.state_dict(), model)
    assert [name for name in state if '.model.' in name] == ['backbone.model.bn1.running_mean']
    assert state['backbone.hub_weights']['revision'] == NEW and notes[0].startswith('1 frozen tensors')
    (other := trunk_of(revision=OLD, preload=True)).load_state_dict(state)
    assert_close(other.state_dict(), model.state_dict(), rtol=0, atol=0)
    with pytest.raises(UserError, match=f'their trunk is {RESNET}, not {VIT}'):
        load_weights(trunk_of(VIT), dict(state_dict=state), 'file')
    with pytest.raises(UserError, match='by repository and commit'):
        trunk_of().load_state_dict(
            {**state, 'backbone.hub_weights': {**state['backbone.hub_weights'], 'revision': 'main'}}
        )
    monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
    state, notes = slimmed(model.state_dict(), trunk_of(revision='c' * 40))
    assert state.keys() == model.state_dict().keys() and 'stays in the file' in notes[0]


@given(exponent=st.integers(-12, 7), seed=st.integers(0, 99))
def test_fp16_is_used_only_where_it_merely_rounds(exponent, seed):
    weight = torch.randn(8, 16, generator=torch.Generator().manual_seed(seed)) * 10.0**exponent
    stored = _halved(weight)
    assert (stored.double() - weight).abs().max() <= 2e-3 * weight.abs().max()
    assert stored.dtype == torch.float16 or not -3 <= exponent <= 3
    assert _halved(weight[0]).dtype == torch.float32
