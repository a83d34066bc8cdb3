"""The ONNX forms of the RoI operators, in ONNX Runtime, against PyTorch on maps of sizes that the trace never saw."""

import math

import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.export import Dim

from mmdet_regionlets import ops
from mmdet_regionlets.deployment.graph import trace
from mmdet_regionlets.deployment.pooling import OnnxPooling
from mmdet_regionlets.ops.backends import references_only

ROIS, REGIONS, REGIONLETS, CHANNELS = 41, 5, 6, 96  # The regions fill one step of the loop, and part of another.
INPUTS = ['fine', 'coarse', 'levels', 'images', 'boxes', 'points', 'offsets']
REGIONLET_KINDS = [('spatial', 'max'), ('channel', 'avg'), (None, 'max'), (None, 'avg')]


class Poolings(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sizes = dict(spatial=REGIONLETS, channel=CHANNELS)
        self.gates = torch.nn.ModuleDict({gate: torch.nn.Linear(size, size) for gate, size in sizes.items()})
        self.mixture = torch.nn.Parameter(torch.rand(ROIS, 2))
        self.filters = torch.nn.Parameter(ops.gaussian_filters(torch.tensor([[1, 2], [3, 0.5]]), 7, True))
        self.kernel = torch.nn.Parameter(torch.randn(4, CHANNELS, 3, 3) / 30)

    def forward(self, fine, coarse, levels, images, boxes, points, offsets):
        sources = ops.Sources([fine, coarse], levels, images)
        with OnnxPooling():
            regionlets = [
                ops.regionlet_pool(sources, points, gate, *(self.gates[gate].parameters() if gate else ()), pool=pool)
                for gate, pool in REGIONLET_KINDS
            ]
            return (
                *regionlets,
                ops.roi_align(sources, boxes, (3, 4)),
                ops.gaussian_pool(sources, boxes, (4, 2), (1, 2), True),
                ops.gaussian_bank_pool(sources, boxes, (2, 3), self.filters, self.mixture),
                ops.deformable_conv(fine, offsets, self.kernel, (1, 1), (1, 1), (1, 1)),
            )


def inputs(fine, coarse):
    """Boxes and points lie on the maps, across their borders and off them."""
    reach = max(*fine, *coarse) + 4
    start, sides = torch.rand(ROIS, 2) * reach - 4, torch.rand(ROIS, 2) ** 3 * reach
    boxes = torch.cat([start, start + sides], 1)
    boxes[:3] = torch.tensor([[1, 1, 1, 1], [-1e7] * 4, [-30, -30, 60, 60]])
    points = torch.rand(ROIS, REGIONS, REGIONLETS, 2) * reach - 2
    points[0] = points[0].round()
    points[1, :4, 0, 0] = torch.tensor([math.nan, math.inf, -math.inf, 1e30])
    maps = [torch.randn(2, CHANNELS, *size) for size in (fine, coarse)]
    return *maps, *torch.randint(2, (2, ROIS)).clone(), boxes, points, torch.randn(2, 18, *fine)


@pytest.fixture(scope='module')
def exported():
    torch.manual_seed(0)
    module, sides = Poolings(), {2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    outputs = [f'pooled{index}' for index in range(len(REGIONLET_KINDS) + 4)]
    model = trace(module, inputs((13, 17), (7, 9)), (sides, sides, None, None, None, None, sides), INPUTS, outputs)
    assert [node.op_type for node in model.graph.node].count('Scan') == len(outputs)
    return module, onnxruntime.InferenceSession(model.SerializeToString())


SIZES = st.tuples(st.integers(1, 20), st.integers(1, 20))


@settings(max_examples=15)
@given(SIZES, SIZES, st.integers(0, 99))
def test_each_form_gives_what_the_reference_gives(exported, fine, coarse, seed):
    torch.manual_seed(seed)
    (module, session), tensors = exported, inputs(fine, coarse)
    found = session.run(None, {name: tensor.numpy() for name, tensor in zip(INPUTS, tensors, strict=True)})
    with torch.no_grad(), references_only():
        for ours, expected in zip(found, module(*tensors), strict=True):
            torch.testing.assert_close(torch.from_numpy(ours), expected, atol=1e-4, rtol=1e-4)
