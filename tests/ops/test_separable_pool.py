import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from devtools import literal
from mmdet_regionlets import ops
from mmdet_regionlets.ops.roi_align import roi_align_torchvision

from .cases import LAYOUTS, assert_same_with_gradients, leaf, one_level, random_rois
from .marks import DEVICES

BOTH = [ops.separable_pool, ops.separable_pool_reference]
SIZES = st.tuples(st.integers(1, 7), st.integers(1, 7))
MAPS = st.tuples(st.sampled_from([1, 5, 32, 67]), st.integers(1, 30), st.integers(1, 30))
SEEDS = st.integers(0, 999)


def windows(rois, terms, bins, length):
    weights = torch.randn(rois, terms, bins, length, dtype=torch.float64)
    return ops.Windows(torch.randint(-5, 7, (rois, bins)), (weights * (weights > -0.5)).requires_grad_())


@given(MAPS, SIZES, SIZES, st.integers(1, 3), st.sampled_from(LAYOUTS), st.integers(1, 3), SEEDS)
def test_kernel_equals_reference_in_every_gradient(shape, bins, lengths, terms, layout, threads, seed):
    torch.manual_seed(seed)
    maps = [leaf(2, *shape, layout=layout), leaf(2, shape[0], 3, 2, layout=layout)]
    sources = ops.Sources(maps, torch.randint(2, (5,)), torch.randint(2, (5,)))
    y, x = (windows(5, terms, *axis) for axis in zip(bins, lengths, strict=True))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        assert_same_with_gradients(*(function(sources, y, x) for function in BOTH), [*maps, y.weights, x.weights])
    finally:
        torch.set_num_threads(before)


def test_gradcheck_and_opcheck():
    batch, y, x = leaf(2, 3, 4, 5), windows(3, 2, 2, 4), windows(3, 2, 3, 3)
    levels, images = torch.zeros(3, dtype=torch.long), torch.tensor([1, 0, 1])

    def pooled(batch, along_y, along_x):
        return ops.separable_pool(
            ops.Sources([batch], levels, images), y._replace(weights=along_y), x._replace(weights=along_x)
        )

    assert torch.autograd.gradcheck(pooled, (batch, y.weights, x.weights))
    results = torch.library.opcheck(torch.ops.mmdet_regionlets.separable_pool, ([batch], levels, images, *y, *x))
    assert set(results.values()) == {'SUCCESS'}


def test_windows_at_the_ends_of_int64_read_zero():
    sources, _ = one_level(leaf(1, 3, 4, 5), torch.zeros(2, 5), 1)
    wild = ops.Windows(torch.tensor([[-(2**63)], [2**63 - 1]]), torch.ones(2, 1, 1, 3))
    tame = wild._replace(starts=torch.zeros(2, 1, dtype=torch.long))
    assert not ops.separable_pool(sources, wild, tame).any() and not ops.separable_pool(sources, tame, wild).any()


@given(MAPS, SIZES, st.integers(0, 3), st.sampled_from([0.3, 20]), st.sampled_from(LAYOUTS), SEEDS)
def test_roi_align_equals_torchvision(shape, size, sampling_ratio, overhang, layout, seed):
    torch.manual_seed(seed)
    batch, rois = leaf(3, *shape, layout=layout), random_rois(5, 3, 4 * shape[2], 4 * shape[1], overhang)
    rois[0, 3:], rois[1, 1:] = rois[0, 1:3], rois[1, [3, 4, 1, 2]]  # An empty box and an inverted one.
    expected = torchvision.ops.roi_align(batch, rois, size, 1 / 4, sampling_ratio, aligned=True)
    for function in (ops.roi_align, roi_align_torchvision):
        assert_same_with_gradients(function(*one_level(batch, rois, 4), size, sampling_ratio), expected, [batch])


def test_roi_align_on_a_ramp():
    ramp = (10 * torch.arange(6.0)[:, None] + torch.arange(8.0))[None, None]
    out = ops.roi_align(*one_level(ramp, torch.tensor([[0, 3.0, 2, 11, 8]]), 2), (1, 2))
    assert_close(out.flatten(), torch.tensor([22.0, 24.0]))  # Bins centred on cells (y 2, x 2) and (y 2, x 4).


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('deterministic', [False, True])
def test_roi_align_on_each_device(device, deterministic):
    batch, rois = leaf(2, 5, 9, 6), random_rois(7, 2, 24, 36)
    expected = torchvision.ops.roi_align(batch, rois, (3, 4), 1 / 4, 0, aligned=True)
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    assert_same_with_gradients(ops.roi_align(*one_level(batch.to(device), rois, 4), (3, 4)).cpu(), expected, [batch])


@given(MAPS, SIZES, st.sampled_from([(1, 1), (0.25, 2)]), st.booleans(), st.sampled_from(LAYOUTS), SEEDS)
def test_naive_pooling_equals_its_literal_form(shape, size, gamma, normalize, layout, seed):
    torch.manual_seed(seed)
    batch, rois = leaf(2, *shape, layout=layout), random_rois(3, 2, 8 * shape[2], 8 * shape[1])
    actual = ops.gaussian_pool(*one_level(batch, rois, 8), size, gamma, normalize)
    assert_same_with_gradients(actual, literal.naive_gaussian(batch, rois, 8, size, gamma, normalize), [batch])


@given(MAPS, SIZES, st.sampled_from([(1, 1), (0.25, 2)]), st.booleans(), st.sampled_from(LAYOUTS), SEEDS)
def test_bank_equals_its_literal_form(shape, size, gamma, normalize, layout, seed):
    torch.manual_seed(seed)
    batch, rois = leaf(2, *shape, layout=layout), random_rois(4, 2, 8 * shape[2], 8 * shape[1])
    filters, mixture = literal.bank_filters((4, 16, 32), (0.5, 2), gamma, normalize), leaf(4, 6)
    actual = ops.gaussian_bank_pool(*one_level(batch, rois, 8), size, filters, mixture)
    assert_same_with_gradients(actual, literal.gaussian_bank(batch, rois, 8, size, filters, mixture), [batch, mixture])
