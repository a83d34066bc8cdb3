"""Second derivatives of the operators, and what ``FlopCounterMode`` counts for them."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from mmdet_regionlets import ops
from mmdet_regionlets.ops.convolution import Geometry, convolve
from mmdet_regionlets.ops.regions import bound

from .cases import NAMES, leaf, operators
from .test_regionlet_pool import SETTINGS, case, run


def assert_second_derivatives_are_right(function, inputs):
    """``create_graph`` changes no gradient, and the gradients' own equal finite differences."""
    grad = torch.randn_like(function())
    assert_close(*(torch.autograd.grad(function(), inputs, grad, create_graph=flag) for flag in (True, False)))
    assert torch.autograd.gradgradcheck(lambda *_: function(), inputs, fast_mode=True)


@pytest.mark.parametrize('name', NAMES)
def test_second_derivatives_of_every_operator(name):
    batch = leaf(2, 6, 7, 20)
    function, others = operators(batch)[name]
    assert_second_derivatives_are_right(function, [batch, *others])


@pytest.mark.parametrize(('gate', 'pool'), SETTINGS)
def test_second_derivatives_of_regionlets_whose_points_depend_on_the_map(gate, pool):
    sources, points, layer = case(gate)

    def function():
        return run(ops.regionlet_pool, sources, points + sources.maps[0][0, 0, 0, 0] / 9, layer, gate, pool)

    assert_second_derivatives_are_right(function, [*sources.maps, points, *layer])


@given(st.sampled_from([1, 3]), st.integers(1, 2), st.booleans())
def test_second_derivatives_of_a_float32_convolution(size, stride, relu):
    """With 3x3 and stride 1, the forward pass is Winograd's."""
    geometry = Geometry((stride,) * 2, (size // 2,) * 2, (1, 1), 1)
    shapes = (1, 64, 20, 24), (64, 64, size, size), (64,), (1, 64, 20 // stride, 24 // stride)
    inputs = x, weight, bias, residual = [leaf(*shape, dtype=torch.float32) for shape in shapes]
    out = convolve(x, weight, bias, geometry, residual, relu)
    exact = F.conv2d(x.double(), weight.double(), bias.double(), *geometry) + residual

    def twice(y):
        gradients = torch.autograd.grad(y.square().sum(), inputs, create_graph=True)
        return torch.autograd.grad(sum(each.square().sum() for each in gradients), inputs)

    for ours, theirs in zip(twice(out), twice(exact * (out > 0) if relu else exact), strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


def test_a_transform_keeps_the_gradient_that_leads_back_within_the_bound():
    values, signs = torch.tensor([2.0, 2, -2, -2, 0.5]), torch.tensor([1.0, -1, 1, -1, -1])
    assert torch.func.grad(lambda x: bound(x) @ signs)(values).tolist() == [1, 0, 0, -1, -1]


@pytest.mark.parametrize(('gate', 'products'), [(None, 4), ('spatial', 4 + 5)])
def test_the_regionlets_flops_worked_out_on_paper(gate, products):
    """2 RoIs of 3 regions of 5 regionlets in 6 channels are 180 values. Each has 4 taps, and 5 weights in the gate."""
    index = torch.zeros(2, dtype=torch.long)
    layer = [leaf(5, 5), leaf(5)] if gate else []
    with FlopCounterMode(display=False) as counter:
        out = ops.regionlet_pool(ops.Sources([leaf(1, 6, 7, 9)], index, index), leaf(2, 3, 5, 2), gate, *layer)
        assert counter.get_total_flops() == 2 * 180 * products
        out.sum().backward()
    assert counter.get_total_flops() == 3 * 2 * 180 * products
