"""The kernels around a recorded convolution, against PyTorch's convolution and batch norm."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from mmdet_regionlets.ops import backends
from mmdet_regionlets.ops.convolution import Geometry, convolve
from mmdet_regionlets.ops.folding import Norm, fold_at_once

pytest.importorskip('triton')
DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
SAME = Geometry((1, 1), (1, 1), (1, 1), 1)


@pytest.fixture(autouse=True)
def recorded(monkeypatch):
    monkeypatch.setitem(backends.BACKENDS, DEVICE, 'cuda')
    with backends.recording(), torch.backends.cudnn.flags(allow_tf32=False):
        yield


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ('inputs', 'biased', 'norm_learns', 'relu'),
    [(3, True, True, True), (120, False, True, False), (4, False, False, True)],
)
def test_a_recorded_unit_equals_its_layers(inputs, biased, norm_learns, relu, layout):
    def random(*shape, learns=True):
        values = torch.randn(shape, device=DEVICE)
        return (values.contiguous(memory_format=layout) if len(shape) == 4 else values).requires_grad_(learns)

    x, weight, bias, residual = (
        random(2, inputs, 3, 4),
        random(5, inputs, 3, 3),
        random(5) if biased else None,
        random(2, 5, 3, 4),
    )
    norm = Norm(
        random(5, learns=norm_learns),
        random(5, learns=norm_learns),
        random(5, learns=False),
        random(5, learns=False).exp(),
    )
    found = convolve(x, *fold_at_once(weight, bias, norm, 0.1, torch.float32), SAME, residual, relu)
    expected = F.batch_norm(F.conv2d(x, weight, bias, padding=1), *norm[2:], *norm[:2], eps=0.1) + residual
    expected, grad = expected.relu() if relu else expected, torch.randn_like(found)
    leaves = [each for each in (x, weight, bias, residual, *norm) if each is not None and each.requires_grad]
    assert_close(*((out, torch.autograd.grad(out, leaves, grad)) for out in (found, expected)), rtol=1e-4, atol=2e-4)


def test_the_relu_lets_nan_through():
    x = torch.tensor([torch.nan, -1, 2], device=DEVICE).view(3, 1, 1, 1)
    found = convolve(x, x.new_ones(1, 1, 3, 3), x.new_ones(1) / 2, SAME, None, True)
    assert_close(found.flatten().tolist(), [torch.nan, 0.0, 2.5], equal_nan=True)
