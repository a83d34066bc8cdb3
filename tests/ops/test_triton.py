"""The Triton kernels: on a GPU where there is one, and else in Triton's interpreter."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchvision
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from devtools import literal
from mmdet_regionlets import ops
from mmdet_regionlets.ops import backends
from mmdet_regionlets.ops.roi_align import align_windows

from .cases import LAYOUTS, assert_same_with_gradients, leaf, one_level, operators, random_rois
from .test_nms import soft_nms_by_loops
from .test_regionlet_pool import BOTH, SETTINGS, case, run
from .test_separable_pool import windows

pytest.importorskip('triton')
pytestmark = pytest.mark.filterwarnings('ignore::RuntimeWarning')  # The interpreter's NumPy, on masked lanes.

DEVICE = 'cuda' if torch.cuda.is_available() else 'cpu'
SEEDS = st.integers(0, 999)
SIZES = st.tuples(st.integers(1, 3), st.integers(1, 3))
MAPS = st.tuples(st.sampled_from([1, 5, 260]), st.integers(1, 12), st.integers(1, 20))
few = settings(max_examples=30 if DEVICE == 'cuda' else 8)
each_mode = pytest.mark.parametrize('deterministic', [False, True])


@pytest.fixture(autouse=True, scope='module')
def triton_everywhere():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(backends.BACKENDS, 'cpu', 'cuda')
        yield


def in_the_checkout(*arguments, **environment):
    options = dict(cwd=Path(__file__).parents[2], env={**os.environ, **environment}, capture_output=True, text=True)
    return subprocess.run([sys.executable, *arguments], **options)


def be_deterministic(deterministic):
    torch.use_deterministic_algorithms(deterministic, warn_only=True)  # The peers have no such mode.


@each_mode
@pytest.mark.parametrize(('gate', 'pool'), SETTINGS)
def test_regionlets_equal_the_reference(gate, pool, deterministic):
    be_deterministic(deterministic)
    sources, points, layer = case(gate, channels=70, density=(3, 5), rois=3, device=DEVICE)
    outputs = (run(function, sources, points, layer, gate, pool) for function in BOTH)
    assert_same_with_gradients(*outputs, [*sources.maps, points, *layer])


@few
@given(
    st.sampled_from(SETTINGS),
    st.sampled_from([1, 7, 33]),
    st.tuples(st.integers(1, 6), st.integers(1, 6)),
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3),
    st.sampled_from(LAYOUTS),
    SEEDS,
)
def test_regionlets_of_any_shape(settings, channels, density, sizes, layout, seed):
    torch.manual_seed(seed)
    sources, points, layer = case(settings[0], channels, density, 2, sizes, layout, DEVICE)
    outputs = (run(function, sources, points, layer, *settings) for function in BOTH)
    assert_same_with_gradients(*outputs, [*sources.maps, points, *layer])


@few
@given(
    st.tuples(st.sampled_from([1, 5, 67]), st.integers(1, 9), st.integers(1, 40)),
    st.tuples(st.integers(1, 2), st.sampled_from([1, 3, 17])),
    st.tuples(st.integers(1, 3), st.sampled_from([1, 4, 70])),
    st.integers(1, 2),
    st.booleans(),
    SEEDS,
)
def test_separable_pool_equals_the_reference(shape, bins, lengths, terms, deterministic, seed):
    torch.manual_seed(seed)
    be_deterministic(deterministic)
    maps = [leaf(2, *shape, device=DEVICE), leaf(2, shape[0], 3, 2, device=DEVICE)]
    sources = ops.Sources(maps, *torch.tensor([[0, 1], [1, 0]], device=DEVICE))
    y, x = (windows(2, terms, *axis) for axis in zip(bins, lengths, strict=True))
    y, x = (ops.Windows(*(tensor.to(DEVICE) for tensor in axis)) for axis in (y, x))
    outputs = (function(sources, y, x) for function in (ops.separable_pool, ops.separable_pool_reference))
    assert_same_with_gradients(*outputs, [*maps, y.weights, x.weights])


def test_the_deterministic_backward_does_not_depend_on_the_order_of_rois():
    batch, points = leaf(1, 16, 2, 2, device=DEVICE, dtype=torch.float32), torch.rand(8, 1, 4, 2, device=DEVICE)
    first, grad = torch.zeros(8, dtype=torch.long, device=DEVICE), torch.randn(8, 1, 16, device=DEVICE)

    def gradient(order):
        out = ops.regionlet_pool(ops.Sources([batch], first, first), points[order], pool='avg')
        return torch.autograd.grad(out, batch, grad[order])[0]

    orders = torch.arange(8), torch.randperm(8)
    assert not torch.equal(*map(gradient, orders))
    be_deterministic(True)
    assert torch.equal(*map(gradient, orders))


@each_mode
@pytest.mark.parametrize('value', [float('inf'), float('nan')])
def test_an_overflow_reaches_the_gradient_for_the_loss_scaler(value, deterministic):
    be_deterministic(deterministic)
    batch = leaf(2, 6, 7, 20, device=DEVICE, dtype=torch.float16)
    for name in ('regionlets', 'roi-align'):
        out = operators(batch)[name][0]()
        assert not torch.autograd.grad(out, batch, torch.full_like(out, value))[0].isfinite().all()


def test_wild_points_read_zero_and_a_nan_in_the_map_stays():
    first = torch.zeros(1, dtype=torch.long, device=DEVICE)
    sources = ops.Sources([torch.tensor([[[[1, 1, 1, float('nan')]]]], device=DEVICE)], first, first)
    wild = torch.tensor([float('nan'), float('inf'), -1e30, 1e30], device=DEVICE).view(1, 4, 1, 1).expand(1, 4, 1, 2)
    assert not ops.regionlet_pool(sources, wild).any()
    assert ops.regionlet_pool(sources, torch.tensor([[[[0.0, 0], [3, 0], [0, 0]]]], device=DEVICE)).isnan().all()


@each_mode
def test_no_rois_give_zero_gradients(deterministic):
    be_deterministic(deterministic)
    batch = leaf(1, 3, 4, 5, device=DEVICE)
    sources, boxes = one_level(batch, torch.zeros(0, 5), 1)
    out = ops.roi_align(sources, boxes, (2, 2)) + ops.deformable_roi_pool(
        sources, boxes, boxes.new_zeros(0, 2, 2, 2), 1
    )
    assert out.shape == (0, 3, 2, 2) and not torch.autograd.grad(out.sum(), batch)[0].any()


def test_a_roi_of_an_unknown_image_is_refused():
    """In a process of its own, since a failed assertion ends all CUDA work."""
    code = 'from tests.ops.cases import *; ops.backends.BACKENDS["cpu"] = "cuda"; '
    code += f'sources = one_level(leaf(1, 3, 4, 5, device="{DEVICE}"), torch.tensor([[1.0, 0, 0, 2, 2]]), 1); '
    done = in_the_checkout('-c', code + 'ops.roi_align(*sources, (2, 2)).sum().item()')
    assert done.returncode and 'an image that the maps lack' in done.stderr


@few
@given(MAPS, SIZES, st.integers(0, 3), st.sampled_from([0.3, 20]), st.booleans(), SEEDS)
def test_roi_align_equals_torchvision_as_a_kernel_and_as_windows(shape, size, sampling_ratio, overhang, mode, seed):
    torch.manual_seed(seed)
    be_deterministic(mode)
    batch, rois = leaf(2, *shape), random_rois(3, 2, 4 * shape[2], 4 * shape[1], overhang)
    rois[0, 3:], rois[1, 1:] = rois[0, 1:3], rois[1, [3, 4, 1, 2]]  # An empty box and an inverted one.
    expected = torchvision.ops.roi_align(batch, rois, size, 1 / 4, sampling_ratio, aligned=True)
    sources, boxes = one_level(batch.to(DEVICE), rois, 4)
    assert_same_with_gradients(ops.roi_align(sources, boxes, size, sampling_ratio).cpu(), expected, [batch])
    windows = align_windows(sources, boxes, size, sampling_ratio)
    assert_close(ops.separable_pool_reference(sources, *windows).cpu(), expected)


@few
@given(MAPS, SIZES, st.sampled_from([(1, 1), (0.25, 2)]), st.booleans(), SEEDS)
def test_naive_pooling_equals_its_literal_form(shape, size, gamma, normalize, seed):
    torch.manual_seed(seed)
    batch, rois = leaf(2, *shape), random_rois(2, 2, 8 * shape[2], 8 * shape[1])
    actual = ops.gaussian_pool(*one_level(batch.to(DEVICE), rois, 8), size, gamma, normalize)
    assert_close(actual.cpu(), literal.naive_gaussian(batch, rois, 8, size, gamma, normalize))


@pytest.mark.parametrize('dtype', [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize(('strides', 'scale'), [([16], 1), ([4, 8, 12, 32], 1.5)])
def test_rois_are_located_as_by_the_reference(dtype, strides, scale):
    maps, rois = [torch.zeros(3, 1, 2, 2, dtype=dtype)] * len(strides), random_rois(70, 3, 900, 500).to(dtype)
    rois[0, 1], rois[1, 4], rois[2, 3] = float('nan'), float('inf'), torch.finfo(dtype).max
    rois[3, 1:], rois[4, 1:] = torch.tensor([[0, 0, 112, 112], [90, 9, 3, 400]])  # At a level's edge; inverted.
    sources, boxes = ops.locate([each.to(DEVICE) for each in maps], rois.to(DEVICE), strides, 56, scale)
    with backends.references_only():
        expected = ops.locate(maps, rois, strides, 56, scale)
    assert_close((*sources[1:], boxes), (*expected[0][1:], expected[1]), check_device=False)
    assert len(sources.levels.unique()) == len(strides)


@few
@given(st.sampled_from([1, 63, 64, 65, 300, 513]), st.sampled_from([0.0, 0.3, 0.5, 1.0]), st.booleans(), SEEDS)
def test_nms_equals_torchvision(count, threshold, whole_pixels, seed):
    torch.manual_seed(seed)
    boxes, scores = random_rois(count, 1, 20, 12)[:, 1:].float(), torch.rand(count)
    boxes = boxes.round() if whole_pixels else boxes
    expected = torchvision.ops.nms(boxes.double(), scores.double(), threshold)
    assert ops.nms(boxes.double().to(DEVICE), scores.to(DEVICE), threshold).tolist() == expected.tolist()
    if threshold != 0.3:  # Which float32 rounds up, and torchvision's CPU kernel does not.
        expected = torchvision.ops.nms(boxes, scores, threshold)
        assert ops.nms(boxes.to(DEVICE), scores.to(DEVICE), threshold).tolist() == expected.tolist()


def test_nms_of_a_chain_keeps_every_other_box():
    boxes = torch.arange(600.0, device=DEVICE)[:, None] * torch.tensor([1, 0, 1, 0], device=DEVICE)
    boxes[:, 2:] += 2
    assert ops.nms(boxes, -boxes[:, 0], 0.2).tolist() == list(range(0, 600, 2))


@pytest.mark.parametrize(
    ('method', 'count', 'floor'), [('naive', 1100, 0.9), ('linear', 30, 0.05), ('gaussian', 30, 0.05)]
)
def test_soft_nms_equals_a_plain_loop(method, count, floor):
    boxes, scores = random_rois(count, 1, 50, 40)[:, 1:], torch.rand(count).double()
    keep, decayed = ops.soft_nms(boxes.to(DEVICE), scores.to(DEVICE), 0.3, 0.5, floor, method)
    expected = soft_nms_by_loops(boxes, scores, method, floor)
    assert keep.tolist() == list(expected)
    assert_close(decayed.tolist(), list(expected.values()))


@pytest.mark.parametrize('name', ['roi-align', 'position-sensitive', 'regionlets'])
def test_a_gradient_of_a_gradient_equals_the_references(name):
    batch = leaf(2, 6, 7, 20, device=DEVICE)
    function, others = operators(batch)[name]

    def twice():
        (grad,) = torch.autograd.grad(function().square().sum(), batch, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), [batch, *others])

    ours = twice()
    be_deterministic(True)  # Or the reference is torchvision's operator, which has no second derivative.
    with backends.references_only():
        assert_close(ours, twice())


def test_the_programs_of_make_gpu_need_only_pytorch_torchvision_and_triton():
    absent = 'numba', 'pytest', 'hypothesis', 'mmdet', 'mmcv', 'mmengine'
    code = f'import runpy, sys; sys.modules.update(dict.fromkeys({absent})); '
    code += "runpy.run_module(sys.argv.pop(1), run_name='__main__')"
    done = in_the_checkout('-c', code, 'unittest', 'tests.ops.test_device', '-k', 'nms')
    assert done.returncode == 0 and 'Ran 1 test' in done.stderr, done.stderr[-3000:]
    done = in_the_checkout('-c', code, 'benchmarks.operators', '--help')
    assert done.returncode == 0 and '--sweep' in done.stdout, done.stderr[-3000:]


@pytest.mark.parametrize('architecture', [80, 90])
def test_every_kernel_compiles(architecture, tmp_path):
    environment = dict(TRITON_INTERPRET='0', TRITON_CACHE_DIR=str(tmp_path))
    done = in_the_checkout('-m', 'tests.ops.compile_kernels', str(architecture), **environment)
    assert done.returncode == 0, done.stderr[-3000:]
    compiled = [line.split() for line in done.stdout.splitlines()]
    names = '_locate _windows _bins _forward _backward _pool _note_rivals _settle _decay '
    names += '_fold _unfold _finish _unfinish'
    assert {name for name, *_ in compiled} == set(names.split())
    assert all(int(shared) <= 64 * 1024 and int(size) > 0 for _, shared, size in compiled)


def test_without_a_c_compiler_a_gpu_gets_the_references():
    code = 'from tests.ops.cases import *; assert "cuda" not in ops.backends.BACKENDS; '
    code += f'[f().sum().backward() for f, _ in operators(leaf(2, 6, 7, 20, device="{DEVICE}")).values()]'
    done = in_the_checkout('-c', code, PATH='', CC='')
    assert done.returncode == 0, done.stderr[-3000:]
