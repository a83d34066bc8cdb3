"""``mmcv.ops`` gives the same results whether mmcv is compiled or this package stands in."""

import sys
from pathlib import Path

import mmcv.ops
import pytest
import torch
import torchvision
from torch.testing import assert_close

from mmdet_regionlets import ops
from mmdet_regionlets.compat import mmcv_ext

from ..ops.cases import assert_same_with_gradients, leaf, random_rois
from ..support import command

COMPILED = not sys.modules['mmcv._ext'].__file__.endswith('.py')


@pytest.mark.parametrize('aligned', [True, False])
@pytest.mark.parametrize('sampling_ratio', [0, 2])
def test_roi_align(aligned, sampling_ratio):
    batch, rois = leaf(2, 5, 9, 13), random_rois(20, 2, 52, 36)
    expected = torchvision.ops.roi_align(batch, rois, (3, 4), 0.25, sampling_ratio, aligned)
    actual = mmcv.ops.RoIAlign((3, 4), 0.25, sampling_ratio, aligned=aligned)(batch, rois)
    assert_same_with_gradients(actual, expected, [batch])


@pytest.mark.parametrize('offset', [0, 1])
def test_nms(offset):
    boxes, scores = random_rois(200, 1, 30, 20)[:, 1:].float(), torch.rand(200)
    expected = torchvision.ops.nms(boxes + torch.tensor([0, 0, offset, offset]), scores, 0.4)
    assert mmcv.ops.nms(boxes, scores, 0.4, offset)[1].tolist() == expected.tolist()


@pytest.mark.parametrize('method', ['naive', 'linear', 'gaussian'])
def test_soft_nms(method):
    boxes, scores = random_rois(80, 1, 300, 200)[:, 1:].float(), torch.rand(80)
    found, keep = mmcv.ops.soft_nms(boxes, scores, 0.3, 0.5, 0.01, method)
    expected, decayed = ops.soft_nms(boxes, scores, 0.3, 0.5, 0.01, method)
    assert keep.tolist() == expected.tolist()
    assert_close(found, torch.cat([boxes[keep], decayed[:, None]], 1))


def test_an_operator_that_is_not_supplied_is_named():
    with pytest.raises(NotImplementedError, match='carafe_forward needs compiled mmcv'):
        mmcv_ext.carafe_forward()


def test_compiled_mmcv_wins_where_it_is_installed():
    assert any(Path(mmcv.__file__).parent.glob('_ext*.so')) == COMPILED


def test_the_start_up_hook_imports_nothing():
    loaded = command(sys.executable, '-c', 'import sys; print(*sys.modules)').stdout.split()
    assert not {'torch', 'mmcv', 'mmdet_regionlets', '_regionlets_boot'} & set(loaded)
