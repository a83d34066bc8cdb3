import copy
import pickle

import pytest
import torch
import torchvision
from mmdet.models.task_modules import DeltaXYWHBBoxCoder
from mmengine.structures import InstanceData
from torch.testing import assert_close

from mmdet_regionlets import UserError
from mmdet_regionlets.compat.pretrained import load_from_hub

from ..support import build, sample, without_pretrained, zoo_config

RESNET = 'hf://timm/resnet18.tv_in1k'
CLS_EXTRACTORS = [None, 'GaussianRoIExtractor', 'GaussianBankRoIExtractor', 'RegionletRoIExtractor']


def decoupled_head(cls_extractor, trunk):
    model = without_pretrained(zoo_config('decoupled_r18-c4_30e_voc0712').model)
    model.roi_head.bbox_head.trunk = trunk or model.roi_head.bbox_head.trunk
    if cls_extractor:
        model.roi_head.cls_roi_extractor = dict(type=cls_extractor, out_channels=256, featmap_strides=[16])
    return build(**model.roi_head, train_cfg=model.train_cfg.rcnn, test_cfg=model.test_cfg.rcnn)


def losses_of(head, proposals, truth):
    maps = [torch.randn(1, 256, 6, 8, requires_grad=True)]
    return head.loss(maps, [InstanceData(bboxes=torch.tensor(proposals).float().view(-1, 4))], [sample(truth)])


@pytest.mark.parametrize('trunk', [None, dict(type='FCTrunk', out_channels=8)])
@pytest.mark.parametrize('cls_extractor', CLS_EXTRACTORS)
def test_each_loss_reaches_its_own_branch_alone(cls_extractor, trunk):
    head = decoupled_head(cls_extractor, trunk)
    losses = losses_of(head, [[10, 10, 60, 70], [70, 5, 120, 30]], [[12, 8, 64, 66]])
    trainable = {name: parameter for name, parameter in head.named_parameters() if parameter.requires_grad}

    def reached(loss):
        gradients = torch.autograd.grad(losses[loss], list(trainable.values()), allow_unused=True, retain_graph=True)
        return {name for name, gradient in zip(trainable, gradients, strict=True) if gradient is not None}

    assert reached('loss_cls') == {name for name in trainable if 'cls' in name}
    assert reached('loss_bbox') == {name for name in trainable if 'cls' not in name}


@pytest.mark.parametrize('proposals', [[], [[70, 5, 120, 30]]])
@pytest.mark.parametrize('cls_extractor', CLS_EXTRACTORS)
def test_m4_no_objects_and_no_rois_still_reach_every_parameter(cls_extractor, proposals):
    head = decoupled_head(cls_extractor, None)
    sum(value for key, value in losses_of(head, proposals, []).items() if 'loss' in key).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in head.parameters() if p.requires_grad)


def test_both_resnet_trunks_start_from_imagenet_without_sharing():
    head = build(**zoo_config('decoupled_r18-c4_30e_voc0712').model.roi_head.bbox_head)
    head.init_weights()
    resnet = torchvision.models.resnet18().eval()
    resnet.load_state_dict(load_from_hub(RESNET))
    x = torch.randn(2, 256, 7, 7)
    for trunk in (head.train().trunk, head.cls_trunk):  # In training mode, batch norm stays frozen.
        assert_close(trunk(x), resnet.layer4(x).mean((2, 3)), atol=1e-4, rtol=1e-4)
    assert not {p.data_ptr() for p in head.trunk.parameters()} & {p.data_ptr() for p in head.cls_trunk.parameters()}


def test_vgg_and_both_of_its_trunks_start_from_imagenet():
    model = zoo_config('faster-rcnn_vgg16_30e_voc0712').model
    backbone, head = build(**model.backbone), build(**{**model.roi_head.bbox_head, 'type': 'DecoupledBBoxHead'}).eval()
    backbone.init_weights()
    head.init_weights()
    stored = load_from_hub('hf://timm/vgg16.tv_in1k')
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs['D'])[:-1]
    features.load_state_dict({key.removeprefix('features.'): stored[key] for key in stored if 'features' in key})
    image = torch.randn(1, 3, 112, 112)
    expected = features(image)
    (x,) = backbone(image)
    assert_close(x, expected)
    for layer in ('fc1', 'fc2'):
        expected = torch.conv2d(
            expected, stored[f'pre_logits.{layer}.weight'], stored[f'pre_logits.{layer}.bias']
        ).relu()
    for trunk in (head.trunk, head.cls_trunk):
        assert_close(trunk(x), expected.flatten(1), atol=1e-4, rtol=1e-4)
    assert head.trunk.fc1.weight.data_ptr() != head.cls_trunk.fc1.weight.data_ptr()
    assert [conv.weight.requires_grad for conv in backbone.features if hasattr(conv, 'weight')] == [False] * 4 + [
        True
    ] * 9


def test_a_pretrained_tensor_that_fails_to_load_is_an_error():
    backbone = build(type='ResNet', depth=34, init_cfg=dict(type='Pretrained', checkpoint=RESNET))
    with pytest.raises(UserError, match=r'layer1\.2\.conv1\.weight'):
        backbone.init_weights()


def test_multi_kernel_head_starts_as_its_trunk_and_then_learns():
    settings = dict(in_channels=8, num_classes=3, trunk=dict(type='FCTrunk', out_channels=16))
    head, plain = build(type='MultiKernelBBoxHead', **settings), build(type='TrunkBBoxHead', **settings)
    head.init_weights()
    assert not plain.load_state_dict(head.state_dict(), strict=False).missing_keys
    x = torch.randn(4, 8, 7, 7)
    assert_close(head(x), plain(x))
    assert [branch.kernel_size for branch in head.branches] == [(3, 3), (5, 5), (7, 7)]
    optimizer = torch.optim.SGD(head.parameters(), lr=1)
    for _ in range(2):
        head(x)[0].square().sum().backward()
        optimizer.step()
    assert all(branch.weight.grad.any() for branch in head.branches)


@pytest.mark.parametrize('kind', ['TrunkBBoxHead', 'Shared2FCBBoxHead'])
def test_biased_loss_worked_out_on_paper(kind):
    """Row 1: t_w, t_h = 0.5 * 2, 0.25 * -2, so the bias is (2 + 1.5) / 2; smooth L1 is 0.125 + 0 + 1.5 + 1.5.
    Row 2: the sizes fit, so the bias is 1; smooth L1 is 2.5. Then: 2 * (1.75 * 3.125 + 2.5) / 4."""
    coder = dict(type='DeltaXYWHBBoxCoder', target_stds=[0.1, 0.1, 0.5, 0.25])
    loss = dict(type='ShapeBiasedSmoothL1Loss', beta=1.0, loss_weight=2.0)
    head = build(type=kind, in_channels=1, num_classes=1, bbox_coder=coder, loss_bbox=loss)
    target = torch.tensor([[0.5, 0, 2, -2], [3, 0, 0, 0], [9, 9, 9, 9], [0, 0, 0, 0]])
    labels, ones = torch.tensor([0, 0, 1, 1]), torch.ones(4, 4)
    assert head.loss(None, 0 * ones, None, labels, None, target, ones)['loss_bbox'].item() == pytest.approx(3.984375)


def test_biased_loss_alone_and_with_decoded_boxes():
    loss = build(type='ShapeBiasedSmoothL1Loss', beta=0.5, reduction='sum', target_stds=[1, 1, 0.2, 0.2])
    assert loss(torch.zeros(1, 4), torch.tensor([[0.25, 0, 5, 0]])).item() == pytest.approx(1.5 * (0.0625 + 4.75))
    with pytest.raises(UserError, match='reg_decoded_bbox'):
        build(
            type='TrunkBBoxHead', in_channels=1, reg_decoded_bbox=True, loss_bbox=dict(type='ShapeBiasedSmoothL1Loss')
        )


BIASED = dict(type='ShapeBiasedSmoothL1Loss', reduction='sum')


class OwnHead(torch.nn.Module):
    """A user's head, on none of MMDetection's classes, that sets its loss before its coder."""

    def __init__(self, std):
        super().__init__()
        self.loss_bbox = build(**BIASED)
        self.bbox_coder = DeltaXYWHBBoxCoder(target_means=[0, 0, 0, 1], target_stds=[1, 1, std, 1])

    def forward(self):
        """t_w, t_h = 2 std, 1; smooth L1 is 1.5. So the loss is 1.5 * (1.5 + std)."""
        return self.loss_bbox(torch.zeros(1, 4), torch.tensor([[0.0, 0, 2, 0]]))


def test_u8_biased_loss_in_a_head_that_sets_its_loss_before_its_coder():
    head = OwnHead(0.5)
    assert (head.loss_bbox.target_means, head.loss_bbox.target_stds) == ([0, 0, 0, 1], [1, 1, 0.5, 1])
    assert torch.compile(head, fullgraph=True, backend='eager')() == head() == 3
    assert [name for name, _ in head.named_modules()] == ['', 'loss_bbox']


def test_u8_biased_loss_follows_a_copy_a_new_coder_and_a_second_head():
    head, other = OwnHead(0.5), OwnHead(4.5)
    for twin in (copy.deepcopy(head), pickle.loads(pickle.dumps(head))):
        twin.bbox_coder = OwnHead(2.5).bbox_coder
        assert twin.loss_bbox.target_stds[2] == 2.5 and (twin(), head()) == (6, 3)
    for loss in (head.loss_bbox, copy.deepcopy(head.loss_bbox), build(**BIASED)):
        other.loss_bbox = loss
        assert (other(), head()) == (9, 3)


def test_biased_loss_of_no_boxes_or_no_weight_is_zero():
    loss = build(type='ShapeBiasedSmoothL1Loss', target_stds=[1, 1, 1, 1])
    for count in (0, 2):
        assert loss(torch.zeros(count, 4), torch.ones(count, 4), torch.zeros(count, 4)) == 0


def test_u8_biased_loss_never_guesses():
    head = OwnHead(0.5)
    del head.bbox_coder
    for call in (head, lambda: build(**BIASED)(torch.zeros(1, 4), torch.ones(1, 4))):
        with pytest.raises(UserError, match='target_stds'):
            call()


def test_the_rpn_reads_stage_4_and_the_head_stage_5():
    model = without_pretrained(zoo_config('regionlets_r101-dc5_60k_voc0712').model)
    model.backbone.depth = 50
    detector = build(**model).train()
    maps = detector.extract_feat(torch.randn(1, 3, 64, 96))
    assert [level.shape for level in maps] == [(1, 256, 4, 6), (1, 1024, 4, 6)]
    detector.rpn_head(maps)[0][0].sum().backward()
    reached = {name.split('.')[0] for name, p in detector.backbone.named_parameters() if p.grad is not None}
    assert reached == {'layer2', 'layer3'}


def test_m1_proposals_stay_in_float32():
    model = zoo_config('faster-rcnn_r18-c4_30e_voc0712').model
    rpn = build(**model.rpn_head, test_cfg=model.test_cfg.rpn)
    with torch.autocast('cpu', torch.bfloat16):
        boxes = rpn.predict([torch.randn(1, 256, 2, 80)], [sample([], (32, 1280))])[0].bboxes
    assert boxes.dtype == torch.float32 and (boxes[:, 0] != boxes[:, 0].bfloat16()).float().mean() > 0.5
