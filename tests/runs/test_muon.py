"""The optimizer against an SVD and against PyTorch's AdamW."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from mmdet_regionlets.engine import muon
from mmdet_regionlets.engine.muon import MuonAdamW, orthogonalised


@pytest.mark.parametrize('halves', [False, True])
@given(
    rows=st.integers(2, 40), columns=st.integers(2, 40), size=st.sampled_from([1e-6, 1, 1e4]), seed=st.integers(0, 99)
)
def test_every_direction_gets_about_the_same_length(halves, rows, columns, size, seed):
    torch.manual_seed(seed)
    left, values, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(muon, 'has_bfloat16', lambda: halves)
        found = orthogonalised(left * torch.logspace(0, -1.3, len(values)) * size @ right)
    assert (left.T @ found.float() @ right.T).diagonal().sub(1).abs().max() < 0.6
    assert torch.linalg.svdvals(found.float()).max() < 1.6


def steps(optimizer, weights, count, seed=0):
    torch.manual_seed(seed)
    for _ in range(count):
        for weight in weights:
            weight.grad = torch.randn(weight.shape)
        optimizer.step()


def test_biases_thin_layers_and_marked_groups_take_adamws_steps():
    ours = [torch.randn(shape, requires_grad=True) for shape in ((50,), (5, 64), (40, 40, 40), (64, 64))]
    theirs = copy.deepcopy(ours)
    steps(MuonAdamW([dict(params=ours[:3]), dict(params=ours[3:], muon=False)], 0.01, 0.3), ours, 5)
    steps(torch.optim.AdamW(theirs, 0.01, weight_decay=0.3), theirs, 5)
    assert_close(ours, theirs)


@pytest.mark.parametrize('layout', [torch.contiguous_format, torch.channels_last])
def test_a_convolution_steps_against_the_polar_factor_of_its_gradient(layout):
    weight = torch.zeros(32, 16, 3, 3).to(memory_format=layout).requires_grad_()
    steps(MuonAdamW([weight], 0.01), [weight], 1)
    left, _, right = torch.linalg.svd(weight.grad.flatten(1), full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (left @ right).flatten(), 0) > 0.9
    assert weight.square().mean().sqrt().item() == pytest.approx(0.4 * 0.01, rel=0.25)


def test_a_stored_state_goes_on_as_if_never_stopped():
    weights = [torch.randn(shape, requires_grad=True) for shape in ((7,), (32, 48))]
    steps(first := MuonAdamW(weights, 0.01, 0.1), weights, 2)
    others = copy.deepcopy(weights)
    (second := MuonAdamW(others, 1.0)).load_state_dict(copy.deepcopy(first.state_dict()))
    steps(first, weights, 2, seed=1)
    steps(second, others, 2, seed=1)
    assert_close(others, weights, rtol=0, atol=0)
