"""PyTorch's own tools work on a fused model and through every RoI extractor, in float32."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils.flop_counter import FlopCounterMode

from mmdet_regionlets.runtime.fusion import accelerate

from ..ops.cases import random_rois
from ..support import build, shake, without_pretrained, zoo_config
from .test_acceleration import assert_near, resnets, with_statistics

WIDTH = dict(out_channels=6, featmap_strides=[8, 16])
EXTRACTORS = {
    'regionlets': dict(type='RegionletRoIExtractor', hidden_channels=8, **WIDTH),
    'channel gate': dict(
        type='RegionletRoIExtractor', hidden_channels=8, transform='projective', gate='channel', pool='avg', **WIDTH
    ),
    'roi-align': dict(type='RoIAlignExtractor', **WIDTH),
    'naive': dict(type='GaussianRoIExtractor', **WIDTH),
    'bank': dict(type='GaussianBankRoIExtractor', hidden_channels=8, **WIDTH),
    'global bank': dict(type='GaussianBankRoIExtractor', indicator='global', **WIDTH),
    'deformable': dict(type='DeformableRoIExtractor', hidden_channels=[8], **WIDTH),
    'skip pooling': dict(type='SkipPoolExtractor', in_channels=[6, 6], **WIDTH),
}


class Pooling(nn.Module):
    """An extractor as a function of one map, from which it makes a pyramid."""

    def __init__(self, kind):
        super().__init__()
        self.extractor, self.rois = shake(build(**EXTRACTORS[kind])), random_rois(7, 2, 200, 160).float()

    def forward(self, x):
        return self.extractor([x, x[..., ::2, ::2]], self.rois)


class Classifier(nn.Module):
    def __init__(self, backbone):
        super().__init__()
        self.backbone, self.fc = backbone, nn.Linear(128, 5)

    def forward(self, x):
        return self.fc(self.backbone(x)[-1].mean((2, 3)))


def classifiers(kind='basic'):
    """The plain model and the fused one. On `images`, most 3x3 convolutions of the second are Winograd's."""
    plain = Classifier(resnets(kind)[0])
    return plain.train(), accelerate(copy.deepcopy(plain)).train()


def images():
    return torch.randn(2, 3, 96, 130)


@pytest.fixture(params=['fused layers', *EXTRACTORS])
def case(request):
    """A model, and an input for it."""
    if request.param in EXTRACTORS:
        return accelerate(Pooling(request.param)), torch.randn(2, 6, 20, 25)
    return classifiers()[1], images()


def learning(model):
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


def assert_all_near(ours, theirs, rounding=2e-3):
    """As one vector. In float32, rounding moves a few values across a ReLU's kink."""
    assert_near(*(torch.cat([each.flatten().double() for each in side]) for side in (ours, theirs)), rounding)


def test_func_grad_and_vjp_equal_an_ordinary_backward_pass(case):
    model, x = case

    def loss(x, parameters):
        return torch.func.functional_call(model, parameters, x).square().sum()

    parameters = learning(model)
    expected = torch.autograd.grad(loss(x.requires_grad_(), parameters), [x, *parameters.values()])
    by_vjp = torch.func.vjp(loss, x, parameters)[1](torch.ones(()))
    for of_x, of_parameters in (torch.func.grad(loss, (0, 1))(x, parameters), by_vjp):
        assert_all_near([of_x, *of_parameters.values()], expected)


def test_jacrev_and_forward_mode_equal_an_ordinary_backward_pass(case):
    (model, x), tangent = case, torch.randn_like(case[1])

    def outputs(x):
        return model(x).flatten()[:3]

    expected = torch.autograd.functional.jacobian(outputs, x)
    assert_all_near([torch.func.jacrev(outputs)(x)], [expected])
    with forward_ad.dual_level():
        derivative = forward_ad.unpack_dual(outputs(forward_ad.make_dual(x, tangent))).tangent
    for ours in (derivative, torch.func.jvp(outputs, (x,), (tangent,))[1]):
        assert_all_near([ours], [expected.flatten(1) @ tangent.flatten()])


def test_double_backward_equals_func_grad_twice(case):
    """The first runs the kernels and then recomputes; the second runs only the plain modules and the references."""
    (model, x), parameters = case, learning(case[0])

    def loss(x, parameters):
        return torch.func.functional_call(model, parameters, x).square().sum()

    def penalty(x, parameters):
        return torch.func.grad(loss)(x, parameters).square().sum()

    of_x, of_parameters = torch.func.grad(penalty, (0, 1))(x, parameters)
    (first,) = torch.autograd.grad(loss(x.requires_grad_(), parameters), x, create_graph=True)
    second = torch.autograd.grad(first.square().sum(), [x, *parameters.values()])
    assert_all_near(second, [of_x, *of_parameters.values()])


@pytest.mark.parametrize('kind', EXTRACTORS)
def test_m3_double_backward_with_no_rois_is_zero(kind):
    model, x = Pooling(kind), torch.randn(2, 6, 20, 25, requires_grad=True)
    model.rois = model.rois[:0]
    (first,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
    assert not first.any() and not torch.autograd.grad(first.square().sum(), x)[0].any()


def test_vmap_gives_each_images_own_gradients():
    (plain, fast), batch = classifiers(), images()

    def loss(parameters, image):
        return torch.func.functional_call(fast, parameters, image[None]).square().sum()

    found = torch.func.vmap(torch.func.grad(loss), (None, 0))(learning(fast), batch)
    for index, image in enumerate(batch):
        expected = torch.autograd.grad(plain(image[None]).square().sum(), [*learning(plain).values()])
        assert_all_near([each[index] for each in found.values()], expected)


def counted(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_flop_counts()


@pytest.mark.parametrize('device', ['cpu', 'meta'])
@pytest.mark.parametrize('kind', ['basic', 'learning scale'])
def test_flops_are_the_plain_models_in_every_module(kind, device):
    models, x = [model.to(device) for model in classifiers(kind)], images().to(device)
    plain, fast = (counted(lambda model=model: model(x).sum().backward()) for model in models)
    assert fast == plain
    assert fast['Classifier.backbone.conv1'][torch.ops.aten.convolution] == 2 * (2 * 64 * 48 * 65) * (3 * 7 * 7)


def test_flops_of_a_backward_pass_whose_forward_pass_was_not_watched():
    plain, fast = (counted(model(images()).sum().backward)['Global'] for model in classifiers())
    assert sum(fast.values()) == sum(plain.values()) > 0


def test_a_whole_fused_detector_is_counted_compiled_and_runs_without_values():
    plain = with_statistics(build(**without_pretrained(zoo_config('regionlets-small').model))).eval()
    fast, x, rois = accelerate(copy.deepcopy(plain)), torch.randn(1, 3, 64, 96), random_rois(5, 1, 96, 64).float()

    def outputs(model, x=x, rois=rois):
        maps, head = model.extract_feat(x), model.roi_head
        scores, deltas = model.rpn_head(maps)
        pooled = head.bbox_roi_extractor(maps[: head.bbox_roi_extractor.num_inputs], rois)
        return [*scores, *deltas, *head.bbox_head(pooled)]

    assert counted(lambda: outputs(fast))['Global'] == counted(lambda: outputs(plain))['Global']
    expected = outputs(plain)
    torch.compiler.reset()
    with torch.no_grad():
        assert_all_near(torch.compile(outputs, fullgraph=True, backend='eager')(fast), expected, 1e-5)
    empty = outputs(fast.to('meta'), x.to('meta'), rois.to('meta'))
    assert [each.shape for each in empty] == [each.shape for each in expected]


def test_a_compiled_fused_model_has_the_plain_models_gradients():
    (plain, fast), x = classifiers(), images()
    compiled = torch.compile(fast, fullgraph=True, backend='aot_eager')
    pairs = (compiled, fast), (plain, plain)
    assert_all_near(*(torch.autograd.grad(run(x).square().sum(), [*learning(own).values()]) for run, own in pairs))
