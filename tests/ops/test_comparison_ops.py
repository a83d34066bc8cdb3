"""The operators of R-FCN, DP-FCN, ION and LocNet, against torchvision and scalar loops."""

import itertools
import math

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from devtools import literal
from mmdet_regionlets.ops.intervals import interval_targets, likeliest_interval
from mmdet_regionlets.ops.position_sensitive import deformable_part_pool, deformable_ps_pool, ps_roi_align
from mmdet_regionlets.ops.recurrence import four_way_irnn, four_way_irnn_reference

from .cases import LAYOUTS, assert_same_with_gradients, leaf, one_level, random_rois
from .marks import DEVICES

pytestmark = pytest.mark.parametrize('device', DEVICES)


@pytest.mark.parametrize('layout', LAYOUTS)
@given(size=st.integers(1, 4), depth=st.sampled_from([1, 5, 34]), count=st.integers(0, 6))
def test_ps_roi_align_equals_torchvision(device, layout, size, depth, count):
    batch, rois = leaf(2, size * size * depth, 9, 14, layout=layout, device=device), random_rois(count, 2, 56, 36)
    actual = ps_roi_align(*one_level(batch, rois, 4), (size, size))
    by_value = batch.unflatten(1, (-1, depth)).transpose(1, 2).flatten(1, 2)
    expected = torchvision.ops.ps_roi_align(by_value, rois.to(device), size, 1 / 4, 0).flatten(2).transpose(1, 2)
    assert_same_with_gradients(actual, expected, [batch])


def bin_of(roi, size, index, dx=0.0, dy=0.0):
    """The box of a bin, moved by so many of its sides."""
    (row, column), (image, left, top, right, bottom) = divmod(index, size[1]), roi.tolist()
    width, height = (right - left) / size[1], (bottom - top) / size[0]
    x, y = left + (column + dx) * width, top + (row + dy) * height
    return [image, x, y, x + width, y + height]


def test_part_pooling_equals_a_search_by_loops(device):
    size, shifts, cost, classes = (2, 3), [-1.0, 0.0, 0.5], 0.3, 2
    batch, rois = leaf(2, 6 * 5, 9, 14, device=device), random_rois(4, 2, 56, 36, overhang=0)
    scores, moves, others = deformable_part_pool(*one_level(batch, rois, 4), size, classes, shifts, cost)
    expected, tried = [], [*itertools.product(shifts, shifts)]
    for (r, roi), k, c in itertools.product(enumerate(rois), range(6), range(classes)):
        boxes = batch.new_tensor([bin_of(roi, size, k, *move) for move in tried])
        pooled = torchvision.ops.roi_align(batch[:, 5 * k : 5 * k + 5], boxes, 1, 1 / 4, 0, True).flatten(1)
        values = [each[c] - cost * (dx * dx + dy * dy) for each, (dx, dy) in zip(pooled, tried, strict=True)]
        best = max(range(len(tried)), key=values.__getitem__)
        assert moves[r, k, c].tolist() == [*tried[best]]
        expected.append(torch.cat([values[best][None], pooled[best, classes:]]))
    assert moves.any()
    assert_same_with_gradients(torch.cat([scores[..., None], others], 3).flatten(0, 2), torch.stack(expected), [batch])


@pytest.mark.parametrize('groups', [1, 2, 4])
def test_deformable_pooling_equals_a_scalar_loop(device, groups):
    """Many samples fall off the map, where they must not read the next image."""
    size, batch, rois = (2, 3), leaf(3, 6 * 4, 5, 8, device=device), random_rois(5, 3, 32, 20)
    offsets = leaf(5, 6, groups, 2, device=device)
    actual, expected = deformable_ps_pool(*one_level(batch, rois, 4), size, offsets / 3, 2), []

    def read(plane, x, y):
        corners = itertools.product(*([math.floor(v.item()), math.floor(v.item()) + 1] for v in (y, x)))
        taps = [plane[i, j] * (1 - abs(y - i)) * (1 - abs(x - j)) for i, j in corners if 0 <= i < 5 and 0 <= j < 8]
        return sum(taps, 0 * x)

    for (r, roi), k, d in itertools.product(enumerate(rois), range(6), range(4)):
        image, left, top, right, bottom = bin_of(roi, size, k)
        dx, dy = offsets[r, k, d * groups // 4] / 3 * (roi[3:] - roi[1:3]).to(device)
        places = [(left + a * (right - left), top + b * (bottom - top)) for a in (0.25, 0.75) for b in (0.25, 0.75)]
        plane = batch[int(image), 4 * k + d]
        expected.append(sum(read(plane, (x + dx) / 4 - 0.5, (y + dy) / 4 - 0.5) for x, y in places) / 4)
    assert_same_with_gradients(actual.flatten(), torch.stack(expected), [batch, offsets])


def test_channels_that_do_not_divide_among_the_bins_are_refused(device):
    with pytest.raises(ValueError, match='2x2 bins'):
        ps_roi_align(*one_level(leaf(1, 6, 4, 4, device=device), random_rois(1, 1, 9, 9), 4), (2, 2))


@pytest.mark.parametrize('layout', LAYOUTS)
@pytest.mark.parametrize('sweeps', [four_way_irnn, four_way_irnn_reference])
@given(channels=st.sampled_from([1, 3, 37]), height=st.integers(1, 6), width=st.integers(1, 6))
def test_the_sweeps_equal_the_recurrence(device, layout, sweeps, channels, height, width):
    batch = leaf(2, channels, height, width, layout=layout, device=device)
    assert_same_with_gradients(sweeps(batch), literal.four_way_irnn(batch), [batch])


def test_the_sweeps_compile(device):
    batch = leaf(2, 3, 4, 5, device=device)
    compiled = torch.compile(four_way_irnn, fullgraph=True, backend='aot_eager')
    assert_same_with_gradients(compiled(batch), literal.four_way_irnn(batch), [batch])


@given(cells=st.integers(1, 9))
def test_the_likeliest_interval_is_the_best_of_all(device, cells):
    logits = 2 * leaf(4, 3, cells, device=device).detach()
    for own, found in zip(logits, likeliest_interval(logits), strict=True):

        def likelihood(ends, own=own):
            truths = [(ends[0] <= i < ends[1], i == ends[0], i == ends[1] - 1) for i in range(cells)]
            return torch.where(own.new_tensor(truths).T > 0, own.sigmoid(), 1 - own.sigmoid()).prod()

        best = max(itertools.combinations(range(cells + 1), 2), key=likelihood)
        assert_close(found * cells, found.new_tensor(best))


def test_interval_targets_worked_out_on_paper(device):
    """An interval from 1.2 to 3.7 cells, one that overhangs, and one thinner than a cell."""
    ends = torch.tensor([[1.2, 3.7], [-3, 9], [2.1, 2.2]], device=device) / 5
    texts = [[''.join(map(str, row)) for row in each] for each in interval_targets(ends, 5).int().tolist()]
    assert texts == [['01110', '01000', '00010'], ['11111', '10000', '00001'], ['00100'] * 3]
