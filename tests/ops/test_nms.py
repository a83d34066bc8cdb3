import importlib.util
import math

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mmdet_regionlets import ops
from mmdet_regionlets.ops import backends
from mmdet_regionlets.ops.nms import soft_suppress, suppress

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


GROUPS = st.sampled_from([1, 40, 130]), st.sampled_from([1, 7, 999]), st.integers(0, 999)


def random_groups(size, seed):
    """Three groups: one with every box, one with about half, and one with none."""
    torch.manual_seed(seed)
    boxes, scores = random_rois(3 * size, 1, 20, 12)[:, 1:].view(3, size, 4), torch.rand(3, size).double()
    scores[1, torch.rand(size) < 0.5], scores[2], scores[1, 0] = -0.5, -1, math.nan
    return boxes, scores


def suppressed_by_loops(boxes, scores, most, method=None):
    expected = torch.full_like(scores, -1)
    for group, own in enumerate(scores):
        (present,) = torch.where(own >= 0)
        if method:
            kept = soft_nms_by_loops(boxes[group, present], own[present], method, 0.05)
        else:
            kept = {i: own[present[i]] for i in torchvision.ops.nms(boxes[group, present], own[present], 0.3).tolist()}
        for index in list(kept)[:most]:
            expected[group, present[index]] = kept[index]
    return expected


@given(*GROUPS, st.sampled_from(['cpu', 'cuda', None]))
def test_groups_are_suppressed_apart(size, most, seed, kernels):
    boxes, scores = random_groups(size, seed)
    device = 'cuda' if kernels == 'cuda' and torch.cuda.is_available() else 'cpu'
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(backends.BACKENDS, device, kernels if importlib.util.find_spec('triton') else None)
        found = suppress(boxes.to(device), scores.to(device), 0.3, most)
    assert torch.equal(found.cpu(), suppressed_by_loops(boxes, scores, most))


@pytest.mark.parametrize('kernels', ['cpu', 'cuda'])
@pytest.mark.parametrize(('method', 'most'), [('linear', 99), ('gaussian', 4)])
def test_groups_are_softly_suppressed_apart(method, most, kernels, monkeypatch):
    pytest.importorskip({'cpu': 'numba', 'cuda': 'triton'}[kernels])
    boxes, scores = random_groups(25, 0)
    device = 'cuda' if kernels == 'cuda' and torch.cuda.is_available() else 'cpu'
    monkeypatch.setitem(backends.BACKENDS, device, kernels)
    found = soft_suppress(boxes.to(device), scores.to(device), 0.3, most, 0.5, 0.05, method)
    assert_close(found.cpu(), suppressed_by_loops(boxes, scores, most, method))
