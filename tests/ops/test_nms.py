import math

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mmdet_regionlets import ops

from .cases import random_rois


@given(
    st.sampled_from([0, 1, 31, 32, 33, 500]), st.sampled_from([0.0, 0.3, 0.7, 1.0]), st.booleans(), st.integers(0, 999)
)
def test_nms_equals_torchvision(count, threshold, whole_pixels, seed):
    torch.manual_seed(seed)
    boxes, scores = random_rois(count, 1, 20, 12)[:, 1:], torch.rand(count).double()
    boxes = boxes.round() if whole_pixels else boxes  # Brings empty boxes, and overlaps right at the threshold.
    assert ops.nms(boxes, scores, threshold).tolist() == torchvision.ops.nms(boxes, scores, threshold).tolist()


def soft_nms_by_loops(boxes, scores, method, floor):
    overlaps, left, expected = torchvision.ops.box_iou(boxes, boxes).tolist(), dict(enumerate(scores.tolist())), {}
    while left:
        best = max(left, key=left.get)
        expected[best] = left.pop(best)
        for i, iou in ((i, overlaps[best][i]) for i in left):
            hard = {'naive': 0, 'linear': 1 - iou}.get(method) if iou >= 0.3 else 1
            left[i] *= math.exp(-(iou**2) / 0.5) if method == 'gaussian' else hard
        left = {i: score for i, score in left.items() if score >= floor}
    return expected


@pytest.mark.parametrize('method', ['naive', 'linear', 'gaussian'])
def test_soft_nms_equals_a_plain_loop(method):
    boxes, scores = random_rois(60, 1, 50, 40)[:, 1:], torch.rand(60).double()
    expected = soft_nms_by_loops(boxes, scores, method, 0.05)
    keep, decayed = ops.soft_nms(boxes, scores, 0.3, 0.5, 0.05, method)
    assert keep.tolist() == list(expected)
    assert_close(decayed.tolist(), list(expected.values()))
