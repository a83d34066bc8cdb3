"""Each operator against its peers: python -m benchmarks.operators [--sweep] [--only NAME ...]

Needs no MMDetection. Compiled mmcv joins the peers where it is installed.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import chain

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor

from devtools import literal
from mmdet_regionlets import ops
from mmdet_regionlets.ops.intervals import interval_targets, likeliest_interval
from mmdet_regionlets.ops.position_sensitive import deformable_part_pool, deformable_ps_pool, ps_roi_align
from mmdet_regionlets.ops.recurrence import four_way_irnn
from mmdet_regionlets.ops.regions import grid_points, grid_transforms, region_points

from .measure import CONTEST_HEADER, contest, hardware, print_header, print_row
from .peers import compiled_mmcv, deformable_by_grid_sample, dense_gaussian, random_rois

STRIDE, SIZE = 16, (7, 7)
# RoIs, channels, height, width.
MAIN, SWEEP = (300, 256, 38, 63), [(1, 64, 38, 63), (30, 2048, 25, 33), (5000, 64, 100, 168)]

Contest = tuple[str, dict[str, Callable[[], Tensor]], list[Tensor]]
"""A name, the contenders with ours first, and the tensors that get gradients."""


def contests(count: int, channels: int, height: int, width: int, device: str) -> Iterator[Contest]:
    def learned(*shape: int, scale: float = 1.0) -> Tensor:
        return (scale * torch.randn(*shape, device=device)).requires_grad_()

    plain = learned(1, channels, height, width)  # Each contender gets the layout that it reads fastest.
    last = plain.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    rois = random_rois(count, width * STRIDE, height * STRIDE, device)
    first, boxes = rois[:, 0].long(), ops.to_cell_coordinates(rois[:, 1:], STRIDE)
    sources, maps, mmcv = ops.Sources([last], first, first), [plain, last], compiled_mmcv()

    theta = grid_transforms(4, 4, boxes)[:, :2] + 0.05 * torch.randn(count, 16, 2, 3, device=device)
    points = region_points(boxes, theta, grid_points(4, 4, boxes)).contiguous().requires_grad_()
    gate = learned(16, 16, scale=0.2), learned(16)
    contenders = {
        'ours': lambda: ops.regionlet_pool(sources, points, 'spatial', *gate),
        'grid_sample': lambda: literal.regionlets_by_grid_sample(plain, points, *gate),
    }
    if device != 'cpu':
        compiled = torch.compile(literal.regionlets_by_grid_sample, dynamic=False)
        contenders['compiled grid_sample'] = lambda: compiled(plain, points, *gate)
    yield 'regionlets', contenders, [*maps, points, *gate]

    aligners = {'torchvision': lambda: torchvision.ops.roi_align(plain, rois, SIZE, 1 / STRIDE, 0, True)}
    if mmcv:
        aligners['mmcv'] = lambda: mmcv.roi_align(plain, rois, SIZE, 1 / STRIDE)
    yield 'roi-align', {'ours': lambda: ops.roi_align(sources, boxes, SIZE), **aligners}, maps

    moves = learned(count, *SIZE, 2, scale=0.05)
    contenders = {
        'ours': lambda: ops.deformable_roi_pool(sources, boxes, moves, 4),
        'grid_sample': lambda: deformable_by_grid_sample(plain, boxes, moves),
    }
    if mmcv and device != 'cpu':  # It has no CPU kernel.
        planes = moves.detach().movedim(3, 1).contiguous()
        contenders['mmcv'] = lambda: mmcv.deform_roi_pool(plain, rois, planes, SIZE, 1 / STRIDE, 4, 1.0)
    yield 'deformable-pool', contenders, [*maps, moves]

    if mmcv:
        from mmdet_regionlets.models import RegionletRoIExtractor

        extractor = RegionletRoIExtractor(channels, [STRIDE]).to(device)
        contenders = {'ours': lambda: extractor([plain], rois), "mmcv's RoIAlign": aligners['mmcv']}
        yield 'whole-extractor', contenders, [*maps, *extractor.parameters()]

    filters = literal.bank_filters((4, 8, 16, 32), (0.5, 1, 2), (1, 1), True).to(plain)
    mixture = learned(count, 12)
    contenders = {
        'ours': lambda: ops.gaussian_bank_pool(sources, boxes, SIZE, filters, mixture),
        'literal': lambda: literal.gaussian_bank(plain, rois, STRIDE, SIZE, filters, mixture),
    }
    yield 'gaussian-bank', contenders, [*maps, mixture]

    contenders = {
        'ours': lambda: ops.gaussian_pool(sources, boxes, SIZE, (1, 1), True),
        'dense products': lambda: dense_gaussian(last, boxes),
    }
    yield 'gaussian-naive', contenders, maps

    crowd, scores = rois[:, 1:].repeat(20, 1) + 8 * torch.randn(20 * count, 4, device=device), torch.rand(20 * count)
    crowd, scores = crowd[:12000], scores[:12000].to(device)
    contenders = {
        'ours': lambda: ops.nms(crowd, scores, 0.7),
        'torchvision': lambda: torchvision.ops.nms(crowd, scores, 0.7),
    }
    if mmcv:
        contenders['mmcv'] = lambda: mmcv.nms(crowd, scores, 0.7)[1]
    yield 'nms', contenders, []

    offsets, weight, geometry = learned(1, 18, height, width), learned(256, channels, 3, 3), [(1, 1), (2, 2), (2, 2)]
    contenders = {
        'ours': lambda: ops.deformable_conv(last, offsets, weight, *geometry),
        'torchvision': lambda: torchvision.ops.deform_conv2d(plain, offsets, weight, None, *geometry),
    }
    yield 'deformable-conv', contenders, [*maps, offsets, weight]


def comparison_contests(count: int, channels: int, height: int, width: int, device: str) -> Iterator[Contest]:
    """The operators of the comparison detectors, for 20 classes. Only the first has a compiled peer."""
    rois = random_rois(count, width * STRIDE, height * STRIDE, device)
    first, boxes = rois[:, 0].long(), ops.to_cell_coordinates(rois[:, 1:], STRIDE)
    plain = torch.randn(1, 49 * 25, height, width, device=device, requires_grad=True)
    last = plain.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    sources, maps = ops.Sources([last], first, first), [plain, last]

    def theirs(rois: Tensor) -> Tensor:
        return torchvision.ops.ps_roi_align(plain, rois, SIZE, 1 / STRIDE, 0)

    yield (
        'ps-roi-align',
        {'ours': lambda: ps_roi_align(sources, boxes, SIZE), 'torchvision': lambda: theirs(rois)},
        maps,
    )

    shifts, part = [-1, -0.5, 0, 0.5, 1], (rois[:, 3:] - rois[:, 1:3]) / 7
    tried = torch.cartesian_prod(*[rois.new_tensor(shifts)] * 2)
    moved, costs = rois + F.pad((tried[:, None] * part).repeat(1, 1, 2), (1, 0)), 0.3 * tried.square().sum(1)
    contenders = {
        'ours': lambda: deformable_part_pool(sources, boxes, SIZE, 21, shifts, 0.3)[0],
        'torchvision': lambda: (theirs(moved.flatten(0, 1)).view(25, -1) - costs[:, None]).max(0).values,
    }
    yield 'part-pool', contenders, maps

    moves = (0.05 * torch.randn(count, 49, 25, 2, device=device)).requires_grad_()
    contenders = {
        'ours': lambda: deformable_ps_pool(sources, boxes, SIZE, moves, 4),
        'torchvision, bins fixed': lambda: torchvision.ops.ps_roi_align(plain, rois, SIZE, 1 / STRIDE, 4),
    }
    yield 'deformable-ps-pool', contenders, [*maps, moves]

    states = torch.randn(1, height, width, channels, device=device).movedim(3, 1).requires_grad_()
    yield 'irnn', {'ours': lambda: four_way_irnn(states), 'loop': lambda: literal.four_way_irnn(states)}, [states]

    logits, ends = torch.randn(count, 2, 3, 28, device=device), torch.combinations(torch.arange(29, device=device))
    table = interval_targets(ends / 28, 28).flatten(1).T.float()
    contenders = {
        'ours': lambda: likeliest_interval(logits),
        'all intervals': lambda: ends[(logits.flatten(2) @ table).argmax(2)] / 28,
    }
    yield 'interval', contenders, []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--sweep', action='store_true', help='other sizes, in place of the main one')
    parser.add_argument('--only', nargs='+', metavar='NAME')
    parser.add_argument('--device', default='cpu')
    parser.add_argument('--seconds', type=float, default=3, help='for each row')
    args = parser.parse_args()
    torch.manual_seed(0)
    # Waking a GPU's autograd thread can take longer than an operator, and a detector pays for it once a step.
    torch.autograd.set_multithreading_enabled(False)
    print(hardware(args.device))
    print_header('operator', 'RoIs, map', *CONTEST_HEADER)
    for shape in SWEEP if args.sweep else [MAIN]:
        for name, contenders, inputs in chain(contests(*shape, args.device), comparison_contests(*shape, args.device)):
            for cells in contest(contenders, inputs, args.seconds) if name in (args.only or [name]) else []:
                print_row(name, '{}, {}x{}x{}'.format(*shape), *cells)


if __name__ == '__main__':
    main()
