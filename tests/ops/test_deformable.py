import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

from mmdet_regionlets import ops

from .cases import LAYOUTS, assert_same_with_gradients, leaf, one_level, random_rois

PAIRS = st.tuples(st.integers(1, 2), st.integers(1, 3))


@given(PAIRS, PAIRS, PAIRS, PAIRS, st.sampled_from(LAYOUTS), st.integers(0, 999))
def test_convolution_equals_torchvision(kernel, stride, padding, dilation, layout, seed):
    torch.manual_seed(seed)
    x, weight = leaf(2, 5, 7, 9, layout=layout), leaf(4, 5, *kernel)
    size = torch.nn.functional.conv2d(x, weight, None, stride, padding, dilation).shape[2:]
    offsets = leaf(2, 2 * kernel[0] * kernel[1], *size)
    expected = torchvision.ops.deform_conv2d(x, offsets, weight, None, stride, padding, dilation)
    actual = ops.deformable_conv(x, offsets, weight, stride, padding, dilation)
    assert_same_with_gradients(actual, expected, [x, offsets, weight])


def test_pooling_equals_roi_align_of_each_moved_bin():
    batch, rois, offsets = leaf(2, 5, 9, 12), random_rois(4, 2, 48, 36), 0.2 * torch.randn(4, 2, 3, 2).double()
    margin = torch.nn.functional.pad(batch, (30,) * 4)  # So that RoIAlign too reads zero off the map.
    bins = []
    for (image, x1, y1, x2, y2), moves in zip(rois.tolist(), offsets.tolist(), strict=True):
        for i in range(2):
            for j in range(3):
                x, y = 120 + x1 + (x2 - x1) * (j / 3 + moves[i][j][0]), 120 + y1 + (y2 - y1) * (i / 2 + moves[i][j][1])
                bins.append([image, x, y, x + (x2 - x1) / 3, y + (y2 - y1) / 2])
    expected = torchvision.ops.roi_align(margin, rois.new_tensor(bins), 1, 1 / 4, 3, aligned=True)
    sources, boxes = one_level(batch, rois, 4)
    actual = ops.deformable_roi_pool(sources, boxes, offsets, 3)
    assert_same_with_gradients(actual, expected.view(4, 2, 3, 5).movedim(3, 1), [batch])
    assert torch.autograd.gradcheck(lambda o: ops.deformable_roi_pool(sources, boxes, o, 2), offsets.requires_grad_())
