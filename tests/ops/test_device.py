"""Every Triton operator against its reference. These run under plain unittest too, for GPU machines that have only
PyTorch, torchvision and Triton. With no GPU, they need TRITON_INTERPRET=1."""

import importlib.util
import itertools
import unittest
from unittest import mock

import torch
import torchvision
from torch.testing import assert_close

from mmdet_regionlets import ops
from mmdet_regionlets.ops import backends

from .cases import NAMES, assert_same_with_gradients, leaf, one_level, operators, random_rois

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
needs_gpu = unittest.skipUnless(DEVICE == 'cuda', 'no GPU')


def with_gradients(name, batch):
    function, others = operators(batch.requires_grad_())[name]
    out = function()
    grad = (torch.arange(out.numel()) % 5 - 2).view(out.shape).to(out)
    return out, *torch.autograd.grad(out, [batch, *others], grad)


@unittest.skipUnless(importlib.util.find_spec('triton'), 'no Triton')
@mock.patch.dict(backends.BACKENDS, cpu='cuda')
class Kernels(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.addCleanup(torch.use_deterministic_algorithms, False)

    def test_each_operator_in_each_precision_equals_the_reference_in_float64(self):
        for name, dtype in itertools.product(NAMES, [torch.float32, torch.float16, torch.bfloat16]):
            with self.subTest(name=name, dtype=str(dtype)):
                batch = torch.randn(2, 6, 7, 20).to(dtype)
                actual = with_gradients(name, batch.to(DEVICE).clone())
                assert actual[0].dtype == actual[1].dtype == dtype
                with backends.references_only():
                    expected = with_gradients(name, batch.double())
                for ours, exact in zip(actual, expected, strict=True):
                    rounding = max(2 * torch.finfo(dtype).eps, 1e-5)
                    assert_close(ours.cpu().double(), exact, rtol=0, atol=rounding * exact.abs().max().item())

    def test_a_detectors_sizes_in_both_modes(self):
        count, channels = (300, 256) if DEVICE == 'cuda' else (1, 3)
        batch, rois = leaf(2, channels, 38, 63, device=DEVICE), random_rois(count, 2, 1000, 600)
        sources, boxes = one_level(batch, rois, 16)
        points, *gate = (leaf(*shape, device=DEVICE) for shape in [(count, 16, 16, 2), (16, 16), (16,)])
        for deterministic in (False, True):
            torch.use_deterministic_algorithms(deterministic, warn_only=True)
            functions = ops.regionlet_pool, ops.regionlet_pool_reference
            outputs = (function(sources, 20 + 9 * points, 'spatial', *gate) for function in functions)
            assert_same_with_gradients(*outputs, [batch, points, *gate], atol=1e-8, rtol=0)
            expected = torchvision.ops.roi_align(batch.cpu(), rois, 7, 1 / 16, 0, True).to(DEVICE)
            assert_same_with_gradients(ops.roi_align(sources, boxes, (7, 7)), expected, [batch], atol=1e-8, rtol=0)

    def test_nms_equals_torchvision(self):
        count = 6000 if DEVICE == 'cuda' else 100
        boxes, scores = random_rois(count, 1, 1000, 600)[:, 1:], torch.rand(count).double()
        expected = torchvision.ops.nms(boxes, scores, 0.5).tolist()
        assert ops.nms(boxes.to(DEVICE), scores.to(DEVICE), 0.5).tolist() == expected
        assert ops.soft_nms(boxes.to(DEVICE), scores.to(DEVICE), 0.5, 0.5, 1e-12, 'naive')[0].tolist() == expected

    @needs_gpu
    def test_no_operator_waits_for_the_gpu(self):
        self.addCleanup(torch.cuda.set_sync_debug_mode, 'default')
        functions = operators(leaf(2, 6, 7, 20, device=DEVICE, dtype=torch.float32))
        for mode in ('default', 'error'):  # The first round compiles.
            torch.cuda.set_sync_debug_mode(mode)
            for function, _ in functions.values():
                function().sum().backward()
