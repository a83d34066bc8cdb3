"""The comparison detectors' targets, losses and decoding, against values worked out on paper."""

import math

import pytest
import torch
from mmengine.config import ConfigDict
from mmengine.structures import InstanceData
from torch.testing import assert_close

from mmdet_regionlets import UserError
from mmdet_regionlets.comparisons.locnet import vote
from mmdet_regionlets.ops.intervals import interval_targets

from ..support import build, proposed, sample, shake, zoo_config

LOG2 = math.log(2)


def fcn(kind='RFCNHead', rois=128, **settings):
    model = zoo_config('r-fcn_r101-dc5_60k_voc0712').model
    model.roi_head.bbox_head.update({'type': kind, 'in_channels': 8, 'num_classes': 2, 'roi_feat_size': 2, **settings})
    model.train_cfg.rcnn.sampler.num = rois
    return build(**model.roi_head, train_cfg=model.train_cfg.rcnn, test_cfg=model.test_cfg.rcnn)


def locnet(**settings):
    model = zoo_config('locnet_vgg16_60k_voc0712').model
    model.roi_head.bbox_roi_extractor.out_channels = 8
    model.roi_head.bbox_head.update(in_channels=8, num_classes=2, trunk=dict(type='FCTrunk', out_channels=8))
    model.roi_head.update(channels=4, **settings)
    return build(**model.roi_head, train_cfg=model.train_cfg.rcnn, test_cfg=model.test_cfg.rcnn)


def fixed(layer, values):
    layer.weight.data.zero_()
    layer.bias.data = torch.as_tensor(values).float().flatten()


@pytest.mark.parametrize(
    ('kind', 'settings'), [('RFCNHead', {}), ('DeformableRFCNHead', {}), ('DPFCNHead', dict(deformation_cost=0.1))]
)
def test_the_bins_vote_by_their_mean(kind, settings):
    """Bin ``k`` holds ``7k`` to ``7k + 6`` everywhere, so no part gains by moving."""
    head = fcn(kind, **settings)
    fixed(head.bbox_head.values, range(4 * 7))
    scores, deltas = head([torch.randn(1, 8, 12, 12)], proposed([[70, 60, 110, 120]]))
    assert_close(scores, torch.tensor([[10.5, 11.5, 12.5]]))
    assert_close(deltas.view(-1, 4), torch.tensor([13.5, 14.5, 15.5, 16.5]).expand(1 + (kind == 'DPFCNHead'), 4))


def test_each_class_of_deformable_r_fcn_has_its_own_offsets():
    """On a ramp along x, an offset of 1 adds a tenth of the box's 4 cells."""
    head, ramp = fcn('DeformableRFCNHead'), torch.arange(12.0).expand(1, 8, 12, 12)
    head.bbox_head.values.weight.data.fill_(1 / 8)
    fixed(head.bbox_head.offsets, [[1, 0, -2, 0, 0, 5, 3, 0]] * 4)
    scores, deltas = head([ramp], proposed([[64, 64, 128, 128]]))
    assert_close(torch.cat([scores, deltas], 1), 5.5 + 0.4 * torch.tensor([[1, -2, 0, 3, 3, 3, 3]]))


def test_dp_fcn_scales_the_deltas_by_a_network_of_the_displacements():
    """On a ramp along x each part moves right by its side of 2 cells, which gains 2 and costs 0.3."""
    head, ramp = fcn('DPFCNHead', hidden_channels=1), torch.arange(12.0).expand(1, 8, 12, 12)
    head.bbox_head.values.weight.data.fill_(1 / 8)
    first, _, last = head.bbox_head.refinement
    first.weight.data, last.weight.data = torch.tensor([[1.0, 9] * 4]), torch.ones(4, 1)
    first.bias.data.zero_()
    scores, deltas = head([ramp], proposed([[64, 64, 128, 128]]))
    assert_close(scores, torch.tensor([[7.2, 7.2, 5.5]]))
    assert_close(deltas, torch.full((1, 8), 7.5 * (4 + 1)))


def test_hard_examples_are_ranked_by_both_losses():
    """The scores are 1/4, 1/4 and 1/2 everywhere: background costs log 2, and an object log 4 and its box loss."""
    head = fcn(rois=2)
    fixed(head.bbox_head.values, [[0, 0, LOG2, 0, 0, 0, 0]] * 4)
    boxes = [[80, 30, 100, 50], [25, 20, 75, 70], [20, 20, 70, 70], [30, 20, 80, 70], [21, 20, 71, 70]]
    losses = head.loss([torch.randn(1, 8, 6, 8)], proposed(boxes), [sample([[20, 20, 70, 70]])])
    assert losses['loss_cls'].item() == pytest.approx(2 * LOG2)
    assert losses['loss_bbox'].item() == pytest.approx((0.5 + 1.5) / 2)  # Targets of 1 and 2.


@pytest.mark.parametrize('amp', [False, True])
@pytest.mark.parametrize('proposals', [[], [[70, 5, 120, 30], [10, 10, 60, 70], [0, 0, 9, 9]]])
@pytest.mark.parametrize('truth', [[], [[12, 8, 64, 66]]])
@pytest.mark.parametrize('kind', ['RFCNHead', 'DeformableRFCNHead', 'DPFCNHead', 'LocNet'])
def test_every_parameter_gets_a_gradient(kind, amp, proposals, truth):
    head, maps = locnet() if kind == 'LocNet' else fcn(kind, rois=2), [torch.randn(1, 8, 6, 8)]
    with torch.autocast('cpu', torch.bfloat16, enabled=amp):
        losses = head.loss(maps, proposed(proposals), [sample(truth)])
        with torch.no_grad():
            (found,) = head.predict(maps, proposed(proposals), [sample(truth)])
    sum(value for key, value in losses.items() if 'loss' in key).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in head.parameters())
    assert bool(len(found)) == bool(proposals) and found.bboxes.dtype == torch.float32


def test_locnet_reads_a_box_off_its_search_region():
    """The region is 20 to 100 by 20 to 60. Class 0 takes its second quarter in x and its lower half in y."""
    head = locnet(search_scale=2, cells=4, iterations=1).eval()
    fixed(head.bbox_head.fc_cls, [20, 0, 0])
    for layer, ends in zip(head.localiser.axes, [[0.25, 0.5], [0.5, 1]], strict=True):
        fixed(layer, 9 * (2 * interval_targets(torch.tensor([ends, [0, 1]]), 4) - 1))
    maps, truth = [torch.randn(1, 8, 6, 8)], sample([[40, 40, 60, 60]])
    truth.set_metainfo(dict(scale_factor=(2, 4)))
    (found,) = head.predict(maps, proposed([[40, 30, 80, 50]]), [truth], rescale=True)
    assert_close(found.bboxes, torch.tensor([[20.0, 10, 30, 15]]))
    head.train_iou = 0.1
    assert head.loss(maps, proposed([[40, 30, 80, 50]]), [truth])['loss_locnet'] < 0.002


def test_locnets_loss_weighs_a_border_as_much_as_the_other_cells():
    head = locnet(loss_weight=3)
    for layer in head.localiser.axes:
        fixed(layer, [[0] * 28, [30] * 28, [30] * 28] * 2)
    losses = head.loss([torch.randn(1, 8, 6, 8)], proposed([[10, 10, 60, 70]]), [sample([[12, 8, 64, 66]])])
    assert losses['loss_locnet'].item() == pytest.approx(LOG2 + 15 + 15)


def test_boxes_vote_within_their_class():
    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 14], [0, 0, 10, 12], [0, 0, 10, 30]])
    voted = vote(boxes, torch.tensor([0.6, 0.2, 0.9, 0.5]), torch.tensor([0, 0, 1, 0]), torch.tensor([0]))
    assert_close(voted, torch.tensor([[0.0, 0, 10, 11]]))


def test_skip_pooling_ignores_each_maps_magnitude():
    module = build(type='SkipPoolExtractor', in_channels=[2, 1], featmap_strides=[4, 16], out_channels=3, output_size=1)
    module.reduce.weight.data, module.scale.data = torch.eye(3)[..., None, None], torch.tensor([1.0, 1, 5])
    module.reduce.bias.data.zero_()
    maps = torch.tensor([100.0, 700]).view(1, 2, 1, 1).expand(1, 2, 16, 16), torch.full((1, 1, 4, 4), 0.01)
    assert_close(module(maps, torch.tensor([[0.0, 10, 10, 50, 40]])).flatten(), torch.tensor([0.2, 1.4, 5]))


def test_ions_context_sees_the_whole_map_after_two_layers():
    neck, last = build(type='IONContextNeck', in_channels=1, channels=1), torch.rand(1, 1, 5, 7, requires_grad=True)
    for parameter in neck.parameters():
        parameter.data.fill_(0.1)
    context, same = neck([last])
    assert same is last and torch.autograd.grad(context[0, 0, 1, 2], last)[0].all()


def test_dssd_carries_the_coarsest_map_to_the_finest_on_odd_sides():
    settings = dict(in_channels=(4, 6), out_channels=(4, 6, 8), level_strides=(2,), level_paddings=(1,))
    neck = build(type='DSSDNeck', **settings, l2_norm_scale=None, deconvolution_channels=8, prediction_channels=16)
    maps = torch.randn(1, 4, 9, 12), torch.randn(1, 6, 5, 6)
    outputs = shake(neck).eval()(maps)
    assert [each.shape[1:] for each in outputs] == [(16, 9, 12), (16, 5, 6), (16, 3, 3)]
    assert torch.autograd.grad(outputs[0].sum(), neck.extra_layers[0][0].conv.weight)[0].any()
    module = neck.deconvolutions[0]
    for norm, shift in ((module.top.bn, [2, -3, -1, 0] * 2), (module.lateral[1].bn, [5, -2, 4, 1] * 2)):
        fixed(norm, shift)
    assert module(torch.randn(1, 8, 5, 6), maps[0])[0, :4, 3, 7].tolist() == [10, 6, 0, 0]


def test_darknet19_has_the_papers_layers():
    module = build(type='Darknet19')
    convolutions = [(m.out_channels, m.kernel_size[0]) for m in module.modules() if isinstance(m, torch.nn.Conv2d)]
    widths = [32, 64, 128, 64, 128, 256, 128, 256, 512, 256, 512, 256, 512, 1024, 512, 1024, 512, 1024]
    assert convolutions == [*zip(widths, map(int, '333133133131331313'), strict=True)]
    assert [each.shape[1:] for each in module(torch.zeros(1, 3, 64, 96))] == [(512, 4, 6), (1024, 2, 3)]


def yolo(**settings):
    test_cfg = ConfigDict(score_thr=0.3, nms_pre=100, nms=dict(type='nms', iou_threshold=0.45), max_per_img=10)
    settings = dict(num_classes=2, in_channels=1, anchors=[(1, 2), (2, 1)], test_cfg=test_cfg) | settings
    return build(type='YOLOv2Head', **settings)


def test_yolo_assigns_by_cell_and_shape():
    """Two wide objects share a cell, so the later one gets its wide anchor. The tall one has the other."""
    boxes = 32 * torch.tensor([[1, 1, 4, 2], [0.25, 1.5, 4.25, 2], [2, 0.5, 3, 2.5]])
    own, index, place, log_size = yolo().assign(boxes, 3, 5)
    assert (own.tolist(), index.tolist()) == ([1, 2], [(5 + 2) * 2 + 1, (5 + 2) * 2])
    assert_close(place, torch.tensor([[0.25, 0.75], [0.5, 0.5]]))
    assert_close(log_size, torch.tensor([[LOG2, -LOG2], [0, 0]]))


def test_yolo_decodes_a_prediction():
    outputs = torch.full((1, 14, 3, 4), -9.0)
    outputs[0, 7:, 1, 2] = torch.tensor([0, math.log(3), -LOG2, LOG2, math.log(4), 0, math.log(3)])
    (found,) = yolo().predict_by_feat([outputs], [dict(img_shape=(80, 128), scale_factor=(2, 1))], rescale=True)
    assert_close(found.bboxes, torch.tensor([[32.0, 24, 48, 80]]))
    assert (found.labels.tolist(), found.scores.tolist()) == ([1], [pytest.approx(0.8 * 0.75)])


def test_yolos_loss_worked_out_on_paper():
    """All logits are 0 on 1x4 cells. The object is 3.2 cells wide, and its prediction 2: an IoU of 0.625."""
    head, outputs = yolo(anchors=[(2, 1)], prior_images=1), [torch.zeros(1, 7, 1, 4)]
    truth = [sample([[-3.2, 0, 99.2, 32]]).gt_instances]
    early, late = (head.loss_by_feat(outputs, truth, [{}]) for _ in range(2))
    box = (2 - 0.8) * (2 * LOG2 + math.log(1.6) ** 2 / 2)
    expected = dict(loss_object=(5 + 3) * LOG2, loss_bbox=box, loss_cls=LOG2)
    assert {key: value.item() for key, value in late.items()} == pytest.approx(expected)
    assert (early['loss_bbox'] - late['loss_bbox']).item() == pytest.approx(0.01 * 3 * 2 * LOG2, rel=1e-4)

    def objectness(truth, *crowds):
        leaf = outputs[0].clone().requires_grad_()
        return torch.autograd.grad(head.loss_by_feat([leaf], truth, [{}], *crowds)['loss_object'], leaf)[0][0, 4, 0]

    assert_close(objectness(truth), torch.tensor([0.5, 5 * (0.5 - 0.625), 0.5, 0.5]))
    crowd = InstanceData(bboxes=torch.tensor([[90.0, 0, 160, 32]]))
    assert objectness([sample([]).gt_instances], [crowd]).tolist() == [0.5, 0.5, 0.5, 0]
    head.ignore_iou = 0.4  # The neighbours' IoU is 1.6 / 3.6.
    assert (objectness(truth) != 0).tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    ('make', 'message'),
    [
        (lambda: fcn('TrunkBBoxHead'), 'RFCNHead'),
        (lambda: fcn()([torch.zeros(1, 3, 4, 4)], proposed([])), 'in_channels'),
        (lambda: fcn('DPFCNHead', shifts=[1]), 'shifts'),
        (lambda: locnet(iterations=0), 'iteration'),
        (lambda: yolo(anchors=[1, 2]), 'anchors'),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises(UserError, match=message):
        make()
