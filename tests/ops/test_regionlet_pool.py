import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from devtools import literal
from mmdet_regionlets import ops
from mmdet_regionlets.ops.regions import bound, grid_points, grid_transforms, region_points

from .cases import EXACT, LAYOUTS, assert_same_with_gradients, leaf, random_rois
from .marks import DEVICES

SETTINGS = [(gate, pool) for gate in ('spatial', 'channel', None) for pool in ('max', 'avg')]
BOTH = [ops.regionlet_pool, ops.regionlet_pool_reference]


def case(
    gate, channels=5, density=(2, 3), rois=4, sizes=((5, 7), (3, 4)), layout=None, device='cpu', dtype=torch.float64
):
    """Rotated and sheared regions, partly off two levels of two images."""
    maps = [leaf(2, channels, *size, layout=layout, device=device, dtype=dtype) for size in sizes]
    boxes = random_rois(rois, 2, sizes[0][1], sizes[0][0]).to(maps[0])
    theta = grid_transforms(1, 2, boxes)[:, :2] + 0.4 * torch.randn(rois, 2, 2, 3).to(boxes)
    points = region_points(boxes[:, 1:], theta, grid_points(*density, boxes)).requires_grad_()
    width = points.shape[2] if gate == 'spatial' else channels
    layer = [leaf(*shape, device=device, dtype=dtype) for shape in ((width, width), (width,))] if gate else []
    sources = ops.Sources(maps, torch.randint(len(sizes), (rois,)).to(device), boxes[:, 0].long())
    return sources, points, layer


def run(function, sources, points, layer, gate, pool):
    return function(sources, points, gate, *(layer or (None, None)), pool)


@pytest.mark.parametrize('device', DEVICES)
@pytest.mark.parametrize('function', BOTH)
@pytest.mark.parametrize(('gate', 'pool'), SETTINGS)
def test_equals_scalar_loops(function, gate, pool, device):
    sources, points, layer = case(gate, device=device)
    expected = [
        literal.regionlets_by_loops(sources.maps[level][image], own, gate, *(layer or (None, None)), pool)
        for level, image, own in zip(sources.levels, sources.images, points, strict=True)
    ]
    assert_close(run(function, sources, points, layer, gate, pool), torch.stack(expected), **EXACT)


@given(
    st.sampled_from(SETTINGS),
    st.sampled_from([1, 7, 32, 33, 97]),
    st.tuples(st.integers(1, 5), st.integers(1, 6)),
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3),
    st.sampled_from(LAYOUTS),
    st.integers(1, 3),
    st.integers(0, 999),
)
def test_kernel_equals_reference_in_every_gradient(settings, channels, density, sizes, layout, threads, seed):
    torch.manual_seed(seed)
    sources, points, layer = case(settings[0], channels, density, 6, sizes, layout)
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        outputs = (run(function, sources, points, layer, *settings) for function in BOTH)
        assert_same_with_gradients(*outputs, [*sources.maps, points, *layer])
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize('layout', LAYOUTS)
@pytest.mark.parametrize('function', BOTH)
@pytest.mark.parametrize(('gate', 'pool'), SETTINGS)
def test_gradcheck(function, gate, pool, layout):
    sources, points, layer = case(gate, channels=3, density=(1, 3), rois=3, sizes=((3, 4),), layout=layout)

    def pooled(batch, points, *layer):
        return run(function, sources._replace(maps=[batch]), points, layer, gate, pool)

    assert torch.autograd.gradcheck(pooled, (*sources.maps, points, *layer))


def test_float32_equals_grid_sample():
    batch, weight, bias = leaf(1, 70, 9, 13, dtype=torch.float32), torch.randn(16, 16), torch.randn(16)
    points = (torch.rand(8, 4, 16, 2) * torch.tensor([16, 12]) - 2).requires_grad_()
    first = torch.zeros(8, dtype=torch.long)
    actual = ops.regionlet_pool(ops.Sources([batch], first, first), points, 'spatial', weight, bias)
    expected = literal.regionlets_by_grid_sample(batch, points, weight, bias)
    assert_same_with_gradients(actual, expected, [batch, points], atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize('dtype', [torch.float32, torch.float64])
def test_gate_is_the_sigmoid_over_its_whole_range(dtype):
    logits = torch.cat([torch.linspace(-50, 50, 4001), torch.tensor([-1e30, 1e30, -200, 200])]).to(dtype)
    first = torch.zeros(1, dtype=torch.long)
    sources = ops.Sources([torch.ones(1, len(logits), 1, 1, dtype=dtype)], first, first)
    no_mixing = torch.zeros(1, 1, dtype=dtype).expand(len(logits), len(logits))
    gates = ops.regionlet_pool(sources, torch.zeros(1, 1, 1, 2), 'channel', no_mixing, logits)
    assert_close(gates.flatten(), logits.sigmoid(), atol=4 * torch.finfo(dtype).eps, rtol=0)


@pytest.mark.parametrize('function', BOTH)
@pytest.mark.parametrize('value', [float('nan'), float('inf'), -float('inf'), 1e30, -1e30])
def test_wild_points_read_zero(function, value):
    sources, points, _ = case(None)
    wild = torch.full_like(points, value).requires_grad_()
    out = function(sources, wild)
    assert not out.any()
    assert not any(grad.any() for grad in torch.autograd.grad(out.sum(), [wild, *sources.maps]))


@pytest.mark.parametrize('pool', ['max', 'avg'])
def test_nan_in_the_map_reaches_the_output(pool):
    first = torch.zeros(1, dtype=torch.long)
    sources = ops.Sources([torch.tensor([1, 1, 1, float('nan')]).view(1, 1, 1, 4)], first, first)
    assert ops.regionlet_pool(sources, torch.tensor([[[[0.0, 0], [3, 0], [0, 0]]]]), pool=pool).isnan().all()


def test_bad_indices_and_shapes_are_refused():
    sources, points, layer = case('spatial')
    for bad in (sources._replace(images=sources.images + 2), sources._replace(levels=sources.levels - 2)):
        with pytest.raises(IndexError):
            ops.regionlet_pool(bad, points)
    with pytest.raises(ValueError, match='shapes'):
        ops.regionlet_pool(sources, points, 'channel', *layer)
    with pytest.raises(ValueError, match='one N and one C'):
        ops.regionlet_pool(sources._replace(maps=[sources.maps[0], sources.maps[1][:, :2]]), points)


def test_opcheck():
    sources, points, layer = case('spatial')
    arguments = list(sources.maps), sources.levels, sources.images, points, 'spatial', *layer, True, True
    assert set(torch.library.opcheck(torch.ops.mmdet_regionlets.regionlet_pool, arguments).values()) == {'SUCCESS'}


def test_grid_is_the_reports_with_y_down():
    assert_close(grid_transforms(3, 3, torch.ones(1))[0, :2], torch.tensor([[1, 0, -2], [0, 1, -2]]) / 3)
    assert_close(grid_transforms(2, 4, torch.ones(1))[6, :2], torch.tensor([[0.25, 0, 0.25], [0, 0.5, 0.5]]))


def test_points_worked_out_on_paper():
    box, corner = torch.tensor([[10.0, 20, 50, 40]]), torch.tensor([[1.0, -1]])
    quarter_turn = torch.tensor([[0, -0.5, 0.25], [0.5, 0, 0]])
    assert region_points(box, quarter_turn[None, None], corner).flatten().tolist() == [45, 35]
    for last_row, expected in (([0.5, -0.5, 1], [37.5, 32.5]), ([-1, 1, 1], [180, 80])):  # The second divides by -1.
        theta = torch.cat([quarter_turn, torch.tensor([last_row])])
        assert region_points(box, theta[None, None], corner).flatten().tolist() == expected


def test_a_value_past_the_bound_learns_only_its_way_back():
    values = torch.tensor([1.5, 1.5, -1.5, -1.5, 1.0, 0.3], requires_grad=True)
    bounded = bound(values)
    bounded.backward(torch.tensor([2.0, -2, 2, -2, 2, -2]))
    assert_close(bounded.detach(), torch.tensor([1, 1, -1, -1, 1, 0.3]))
    assert values.grad.tolist() == [2, 0, 0, -2, 2, -2]
