import math

import pytest
import torch
from mmengine.config import ConfigDict
from torch.testing import assert_close

from mmdet_regionlets import UserError

from ..support import build, proposed, sample, shake, zoo_config


def head_of(kind='TwoPassRoIHead', **settings):
    model = zoo_config('regionlets_r101-dc5_60k_voc0712').model
    model.roi_head.bbox_roi_extractor.update(out_channels=8, hidden_channels=8)
    model.roi_head.bbox_head.update(in_channels=8, trunk=dict(type='FCTrunk', out_channels=8))
    model.roi_head.update(type=kind, **settings)
    return build(**model.roi_head, train_cfg=model.train_cfg.rcnn, test_cfg=ConfigDict(model.test_cfg.rcnn))


def test_the_second_pass_is_the_standard_head_on_the_moved_boxes():
    """Deltas of (1, 0, 0, log 2 / 0.2) move a box right by a tenth of its width, and double its height."""
    head, plain, maps = shake(head_of()).eval(), head_of('StandardRoIHead').eval(), [torch.randn(2, 8, 6, 8)]
    head.first_pass.last.weight.data.zero_()
    head.first_pass.last.bias.data = torch.tensor([1, 0, 0, math.log(2) / 0.2])
    assert not plain.load_state_dict(head.state_dict(), strict=False).missing_keys
    given = proposed([[10, 30, 60, 50]], [[0, 40, 100, 60], [20, 20, 30, 30]])
    moved = proposed([[15, 20, 65, 60]], [[10, 30, 110, 70], [21, 15, 31, 35]])
    assert_close(head(maps, given), plain(maps, moved))
    samples = [sample([]), sample([])]
    for found, expected in zip(head.predict(maps, given, samples), plain.predict(maps, moved, samples), strict=True):
        assert len(found) > 0
        assert_close((found.bboxes, found.scores), (expected.bboxes, expected.scores), atol=1e-4, rtol=1e-4)


def test_the_first_loss_worked_out_on_paper():
    """The first proposal is off by a fifth of its width: a target of 2, which costs 1.5. The second has IoU 1/3."""
    head, boxes = head_of(), [[10, 10, 60, 70], [45, 10, 95, 70]]
    losses = head.loss([torch.randn(1, 8, 6, 8)], proposed(boxes), [sample([[20, 10, 70, 70]])])
    assert losses['loss_first'].item() == pytest.approx(1.5 / 128)


@pytest.mark.parametrize('amp', [False, True])
@pytest.mark.parametrize('proposals', [[], [[70, 5, 120, 30]], [[10, 10, 60, 70]]])
@pytest.mark.parametrize('truth', [[], [[12, 8, 64, 66]]])
def test_every_parameter_gets_a_gradient(amp, proposals, truth):
    head = head_of()
    with torch.autocast('cpu', torch.bfloat16, enabled=amp):
        losses = head.loss([torch.randn(1, 8, 6, 8)], proposed(proposals), [sample(truth)])
    sum(value for key, value in losses.items() if 'loss' in key).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in head.parameters())


def test_a_bad_overlap_is_named():
    with pytest.raises(UserError, match='first_iou'):
        head_of(first_iou=0)
