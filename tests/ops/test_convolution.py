import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from mmdet_regionlets.ops.convolution import Geometry, convolve
from mmdet_regionlets.ops.cpu import winograd

from .cases import LAYOUTS, leaf


def check(x, weight, geometry, with_bias, with_residual, relu, rounding=1e-5):
    """Values and all gradients, against float64. Twice, the second time from packed weights."""
    shape = F.conv2d(x, weight, None, *geometry).shape
    bias = leaf(len(weight), dtype=x.dtype) if with_bias else None
    residual = leaf(*shape, dtype=x.dtype) if with_residual else None
    inputs, grad, packed = [each for each in (x, weight, bias, residual) if each is not None], torch.randn(shape), {}
    for store in (None, packed, packed):
        out = convolve(x, weight, bias, geometry, residual, relu, store)
        exact = F.conv2d(x.double(), weight.double(), bias.double() if with_bias else None, *geometry)
        exact = exact + residual if with_residual else exact
        assert not relu or (out - exact.relu()).abs().max() <= rounding * exact.abs().max()
        exact = exact * (out > 0) if relu else exact  # Rounding may move a value across the kink.
        pairs = zip(*([y, *torch.autograd.grad(y, inputs, grad.to(x).to(y))] for y in (out, exact)), strict=True)
        for ours, theirs in pairs:
            assert ours.shape == theirs.shape and (ours - theirs).abs().max() <= rounding * theirs.abs().max()
    return packed


FLAGS = st.tuples(st.booleans(), st.booleans(), st.booleans())


@given(
    st.tuples(st.integers(2, 3), st.sampled_from([64, 96]), st.integers(22, 30), st.integers(22, 30)),
    st.sampled_from([64, 160]),
    st.integers(1, 3),
    FLAGS,
    st.sampled_from(LAYOUTS),
)
def test_winograd_equals_the_direct_form(shape, outputs, dilation, flags, layout):
    x, weight = (leaf(*own, layout=layout, dtype=torch.float32) for own in (shape, (outputs, shape[1], 3, 3)))
    assert winograd.pays(x, weight, dilation)
    check(x, weight, Geometry((1, 1), (dilation,) * 2, (dilation,) * 2, 1), *flags)


def test_winograd_in_several_chunks(monkeypatch):
    monkeypatch.setattr(winograd, '_CHUNK', 1)
    x, weight = leaf(150, 64, 7, 7, dtype=torch.float32), leaf(64, 64, 3, 3, dtype=torch.float32)
    assert len(list(winograd._chunks(x, 64, 1))) == 3
    check(x, weight, Geometry((1, 1), (1, 1), (1, 1), 1), True, True, True)


PAIRS = st.tuples(st.integers(1, 2), st.integers(1, 2))


@pytest.mark.parametrize(('dtype', 'rounding'), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2), (torch.float64, 1e-12)])
@given(
    size=st.sampled_from([1, 3]), stride=PAIRS, dilation=PAIRS, groups=st.integers(1, 2), flags=FLAGS,
    shape=st.sampled_from([(2, 6, 7, 9), (1, 2, 1, 1), (1, 64, 1, 5)]),
)  # fmt: skip
def test_other_convolutions(dtype, rounding, size, stride, dilation, groups, flags, shape):
    x, weight = leaf(*shape, dtype=dtype), leaf(4, shape[1] // groups, size, size, dtype=dtype)
    padding = tuple(gap * (size // 2) for gap in dilation)
    check(x, weight, Geometry(stride, padding, dilation, groups), *flags, rounding)


@pytest.mark.parametrize('size', [1, 3])
def test_a_nan_weight_is_not_hidden_in_training(size):
    weight = torch.full((64, 64, size, size), torch.nan, requires_grad=True)
    geometry = Geometry((1, 1), (size // 2,) * 2, (1, 1), 1)
    assert convolve(torch.ones(1, 64, 24, 24), weight, None, geometry, relu=True).isnan().all()


def test_shapes_that_do_not_fit_are_refused():
    x, weight, geometry = torch.ones(1, 64, 24, 24), torch.ones(64, 64, 3, 3), Geometry((1, 1), (1, 1), (1, 1), 1)
    for arguments in ((x[:, :32], weight, None, geometry), (x, weight, None, geometry, x[..., 1:])):
        with pytest.raises((ValueError, RuntimeError)):
            convolve(*arguments)
