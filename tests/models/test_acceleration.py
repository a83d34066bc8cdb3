"""The fast paths change no result beyond rounding, and nothing that is stored."""

import copy
import pickle

import pytest
import torch
from mmengine.optim import build_optim_wrapper
from torch import nn

from mmdet_regionlets.runtime.fusion import accelerate

from ..ops.cases import random_rois
from ..support import build, sample, without_pretrained, zoo_config

FROZEN = dict(type='BN', requires_grad=False)
RESNETS = {
    'basic': dict(depth=18, frozen_stages=1, norm_cfg=FROZEN),
    'dilated': dict(depth=50, base_channels=32, strides=(1, 2), dilations=(1, 2), norm_cfg=FROZEN),
    'learning scale': dict(depth=18, frozen_stages=0),
    'learning statistics': dict(depth=18, norm_eval=False),
    'group norm': dict(depth=18, norm_cfg=dict(type='GN', num_groups=2)),
    'pooled shortcut': dict(depth=18, avg_down=True, deep_stem=True),
    'deformable': dict(depth=50, base_channels=8, dcn=dict(type='DeformableConv'), stage_with_dcn=(False, True)),
}


def with_statistics(model):
    for norm in (module for module in model.modules() if isinstance(module, nn.BatchNorm2d)):
        for tensor, low in ((norm.weight, 0.4), (norm.running_var, 0.5), (norm.bias, -0.2), (norm.running_mean, -0.2)):
            tensor.data.uniform_(low, low + 0.5)
    return model


def resnets(kind='basic', **options):
    shape = dict(num_stages=2, strides=(1, 2), dilations=(1, 1), out_indices=(0, 1))
    plain = with_statistics(build(type='ResNet', **{**shape, **RESNETS[kind]}))
    return plain, accelerate(copy.deepcopy(plain), **options)


def assert_near(ours, theirs, rounding=1e-5):
    assert ours.shape == theirs.shape and (ours - theirs).norm() <= rounding * theirs.norm()


def assert_same_maps(fast, plain, size=(96, 130)):
    images = torch.randn(2, 3, *size)
    with torch.no_grad():
        for ours, theirs in zip(fast(images), plain(images), strict=True):
            assert_near(ours, theirs)


@pytest.mark.parametrize('kind', RESNETS)
def test_values_gradients_and_statistics_are_the_plain_models(kind):
    """In float64, where no rounding moves a value across a ReLU's kink; tests/ops covers the float32 gradients."""
    plain, fast = resnets(kind)
    for mode in (True, False):
        plain.train(mode), fast.train(mode)
        assert_same_maps(fast, plain)
    images = torch.randn(2, 3, 40, 50).double()
    for model in (plain, fast):
        model.double().train()
        model(images)[-1].square().sum().backward()
    for ours, theirs in zip(fast.parameters(), plain.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None) == (not theirs.requires_grad)
        if theirs.requires_grad:
            assert_near(ours.grad, theirs.grad, 1e-4)
    for ours, theirs in zip(fast.buffers(), plain.buffers(), strict=True):
        assert_near(ours.double(), theirs.double())


def test_frozen_norms_do_not_run(monkeypatch):
    _, fast = resnets()
    monkeypatch.delattr(nn.functional, 'batch_norm')
    fast.eval()
    with torch.inference_mode():
        assert fast(torch.randn(1, 3, 96, 130))[0].is_contiguous(memory_format=torch.channels_last)


def _load(model):
    model.load_state_dict({name: value * 0.9 for name, value in model.state_dict().items()})


def _write_through_data(model):
    for tensor in (*model.parameters(), *model.buffers()):
        tensor.data.copy_(tensor * 0.9)
    model.eval()


def _replace(model):
    model.layer2[0].conv2.weight = nn.Parameter(model.layer2[0].conv2.weight * 2)


def _step(model):
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    model.train()
    for parameter in learning:
        parameter.grad = parameter.detach().clone()
    torch.optim.SGD(learning, 0.1, fused=True).step()
    model.eval()


def _step_in_eval_mode(model):
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    model(torch.ones(1, 3, 32, 32))
    for parameter in learning:
        parameter.grad = parameter.detach().clone()
    torch.optim.SGD(learning, 0.1, fused=True).step()


@pytest.mark.parametrize('change', [_load, _write_through_data, _replace, _step, _step_in_eval_mode])
def test_kept_weights_follow_every_change(change):
    plain, fast = resnets()
    plain.eval(), fast.eval()
    assert_same_maps(fast, plain)
    change(plain), change(fast)
    assert_same_maps(fast, plain)
    assert_same_maps(fast, plain, (33, 47))


def test_hooks_see_what_they_see_in_the_plain_model():
    seen, images = [{}, {}], torch.randn(1, 3, 32, 32)
    for model, own in zip(resnets(), seen, strict=True):
        for name in ('layer1.0.conv1', 'layer2.0.bn2', 'layer2.0.downsample'):
            model.get_submodule(name).register_forward_hook(lambda *call, o=own, n=name: o.update({n: call[2] + 0}))
        model.eval()
        model(images)
    assert len(seen[0]) == 3
    for name, theirs in seen[0].items():
        assert_near(seen[1][name], theirs)


def test_a_used_model_can_be_copied_and_pickled():
    plain, fast = resnets()
    plain.eval(), fast.eval()
    assert_same_maps(fast, plain)
    for twin in (copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert_same_maps(twin, plain)


def test_stock_heads_get_contiguous_maps():
    plain, fast = resnets(channels_last=False)
    assert all(level.is_contiguous() for level in fast(torch.randn(1, 3, 32, 48)))
    assert_same_maps(fast, plain)


def test_mmcvs_operators_work_in_a_channels_last_model():
    layer = dict(type='RoIAlign', output_size=3, sampling_ratio=2)
    plain = build(type='SingleRoIExtractor', roi_layer=layer, out_channels=5, featmap_strides=[4])
    batch, rois = torch.randn(2, 5, 7, 9), random_rois(6, 2, 36, 28).float()
    fast = accelerate(copy.deepcopy(plain))
    assert_near(fast([batch.contiguous(memory_format=torch.channels_last)], rois), plain([batch], rois))


def test_weights_trained_on_the_fast_paths_load_into_the_plain_model():
    cfg = zoo_config('regionlets-small')
    fast, plain = (build(**without_pretrained(cfg.model)) for _ in range(2))
    accelerate(with_statistics(fast)).train()
    image = torch.randint(255, (3, 192, 256)).byte()

    def batch():
        return dict(inputs=[image], data_samples=[sample([[20, 30, 120, 150]], (192, 256))])

    fast.train_step(batch(), build_optim_wrapper(fast, dict(optimizer=dict(type='SGD', lr=0.01))))
    torch.save(fast.state_dict(), 'weights.pth')
    plain.load_state_dict(torch.load('weights.pth'))
    with torch.no_grad():
        ours, theirs = (model.eval().test_step(batch())[0].pred_instances[:10] for model in (fast, plain))
    assert ours.labels.tolist() == theirs.labels.tolist() and len(ours) == 10
    assert_near(ours.bboxes, theirs.bboxes)
    assert_near(ours.scores, theirs.scores)
