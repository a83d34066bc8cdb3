"""Inputs that hide no swapped axis, and comparisons that include every gradient."""

import torch
from torch.testing import assert_close

from mmdet_regionlets import ops
from mmdet_regionlets.ops.position_sensitive import deformable_part_pool, ps_roi_align

LAYOUTS = [torch.contiguous_format, torch.channels_last]
EXACT = dict(atol=1e-10, rtol=0)


def leaf(*shape, layout=None, device='cpu', dtype=torch.float64):
    tensor = torch.randn(*shape, dtype=dtype).to(device)
    return (tensor.contiguous(memory_format=layout) if layout else tensor).requires_grad_()


def random_rois(count, images, width, height, overhang=0.3):
    """Fractional boxes, of which many cross the image's border."""
    extent = torch.tensor([width, height], dtype=torch.float64)
    corners = (torch.rand(count, 2, 2, dtype=torch.float64) * (1 + 2 * overhang) - overhang) * extent
    return torch.cat([torch.randint(images, (count, 1)), corners.sort(1).values.flatten(1)], 1)


def one_level(batch, rois, stride):
    images = rois[:, 0].long().to(batch.device)
    sources = ops.Sources([batch], torch.zeros_like(images), images)
    return sources, ops.to_cell_coordinates(rois[:, 1:].to(batch.device, sources.dtype), stride)


def assert_same_with_gradients(actual, expected, inputs, **tolerance):
    tolerance = tolerance or EXACT
    assert_close(actual, expected, **tolerance)
    grad = torch.randn_like(expected)
    gradients = (torch.autograd.grad(out, inputs, grad, retain_graph=True) for out in (actual, expected))
    for ours, theirs in zip(*gradients, strict=True):
        assert_close(ours, theirs, **tolerance)


def operators(batch):
    """Each operator on one map, with the tensors that learn beside it."""
    sources, boxes = one_level(batch, torch.tensor([[1, -9.5, 3.25, 70, 21], [0, 11, 8.5, 23.75, 40]]), 4)
    generator = torch.Generator().manual_seed(0)
    shapes = (2, 2, 5, 2), (5, 5), (5,), (2, 2), (2, 1, 2, 2), (2, 4, 1, 2), (3, 6, 1, 2)
    tensors = [torch.rand(shape, generator=generator).to(boxes).requires_grad_() for shape in shapes]
    points, weight, bias, mixture, moves, offsets, kernel = tensors
    filters = ops.gaussian_filters(boxes.new_tensor([[1, 2], [3, 0.5]]), 3, True)
    return {
        'regionlets': (
            lambda: ops.regionlet_pool(sources, 6 * points, 'spatial', weight, bias),
            [points, weight, bias],
        ),
        'roi-align': (lambda: ops.roi_align(sources, boxes, (2, 3)), []),
        'naive': (lambda: ops.gaussian_pool(sources, boxes, (1, 3), (0.1, 1), True), []),
        'bank': (lambda: ops.gaussian_bank_pool(sources, boxes, (1, 3), filters, mixture), [mixture]),
        'deformable-pool': (lambda: ops.deformable_roi_pool(sources, boxes, moves / 5, 2), [moves]),
        'position-sensitive': (lambda: ps_roi_align(sources, boxes, (1, 2)), []),
        'parts': (lambda: deformable_part_pool(sources, boxes, (2, 1), 2, [0.0, 1.0], 0.3)[0], []),
        'deformable-conv': (
            lambda: ops.deformable_conv(batch, offsets, kernel.to(batch), (7, 10), (0, 0), (1, 1)),
            [offsets, kernel],
        ),
    }


NAMES = list(operators(torch.zeros(2, 6, 7, 20)))
