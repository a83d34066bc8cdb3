"""Every extractor, as a module, from tiny to large inputs: python -m benchmarks.extractors [--only NAME ...]

Each peer is the same module with the same weights, on torchvision and PyTorch's own operators, a level at
a time. With compiled mmcv, MMDetection's own extractor joins RoIAlign's peers.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import roi_align

from devtools import literal
from devtools.building import build, shake
from mmdet_regionlets.ops.regions import grid_points, grid_transforms, region_points

from .measure import CONTEST_HEADER, contest, hardware, print_header, print_row
from .peers import compiled_mmcv, deformable_by_grid_sample, dense_gaussian, random_rois

HEIGHT, WIDTH, ONE, PYRAMID = 608, 800, [16], [8, 16, 32]
CASES = [(1, 64, ONE), (1, 2048, PYRAMID), (20, 256, PYRAMID), (100, 2048, ONE), (1000, 256, PYRAMID), (5000, 64, ONE)]


def aligned(_: Any, batch: Tensor, rois: Tensor, stride: int) -> Tensor:
    return roi_align(batch, rois, 7, 1 / stride, 0, True)


def predicted(network: Any, *place: Any) -> Tensor:
    x = aligned(None, *place).movedim(1, -1).flatten(1)
    for layer in network.hidden:
        x = layer(x).relu_()
    return network.last(x)


def regionlets(module: Any, batch: Tensor, rois: Tensor, stride: int) -> Tensor:
    change = module.step * predicted(module.selection, batch, rois, stride).view(-1, 16, 2, 3)
    theta = (grid_transforms(4, 4, rois)[:, :2] + change).clamp(-1, 1)
    points = region_points(rois[:, 1:] / stride - 0.5, theta, grid_points(4, 4, rois))
    pooled = literal.regionlets_by_grid_sample(batch, points, module.gate_fc.weight, module.gate_fc.bias)
    return pooled.transpose(1, 2).unflatten(2, (4, 4))


def deformable(module: Any, batch: Tensor, rois: Tensor, stride: int) -> Tensor:
    offsets = 0.1 * predicted(module.offsets, batch, rois, stride).view(-1, 7, 7, 2)
    return deformable_by_grid_sample(batch, rois[:, 1:] / stride - 0.5, offsets)


def naive(_: Any, batch: Tensor, rois: Tensor, stride: int) -> Tensor:
    return dense_gaussian(batch, rois[:, 1:] / stride - 0.5)


FILTERS = literal.bank_filters((4, 8, 16, 32), (0.5, 1, 2), (1, 1), True).float()


def bank(module: Any, batch: Tensor, rois: Tensor, stride: int) -> Tensor:
    mixture = predicted(module.indicator, batch, rois, stride).softmax(1)
    return literal.gaussian_bank(batch, rois, stride, (7, 7), FILTERS, mixture)


PEERS = {
    'RoIAlignExtractor': ('torchvision', aligned),
    'RegionletRoIExtractor': ('grid_sample', regionlets),
    'DeformableRoIExtractor': ('grid_sample', deformable),
    'GaussianRoIExtractor': ('dense products', naive),
    'GaussianBankRoIExtractor': ('literal', bank),
}


def by_level(pool: Callable[..., Tensor], module: Any, maps: list[Tensor], rois: Tensor) -> Tensor:
    if len(maps) == 1:
        return pool(module, maps[0], rois, module.featmap_strides[0])
    levels = torch.log2((rois[:, 3:] - rois[:, 1:3]).prod(1).sqrt() / 56 + 1e-6).floor().clamp(0, len(maps) - 1)
    out = maps[0].new_zeros(len(rois), module.out_channels, *module.output_size)
    for level, (batch, stride) in enumerate(zip(maps, module.featmap_strides, strict=True)):
        if len(own := torch.where(levels == level)[0]):
            out[own] = pool(module, batch, rois[own], stride)
    return out


def compare(name: str, count: int, channels: int, strides: list[int], seconds: float) -> None:
    settings = dict(out_channels=channels, featmap_strides=strides)
    module, (peer, pool) = shake(build(type=name, **settings)), PEERS[name]
    rois = random_rois(count, WIDTH, HEIGHT)
    # Each contender gets the layout that its detector has.
    plain = [torch.randn(1, channels, HEIGHT // stride, WIDTH // stride).requires_grad_() for stride in strides]
    last = [level.detach().contiguous(memory_format=torch.channels_last).requires_grad_() for level in plain]
    contenders = {'ours': lambda: module(last, rois), peer: lambda: by_level(pool, module, plain, rois)}
    if pool is aligned and compiled_mmcv():
        stock = build(type='SingleRoIExtractor', roi_layer=dict(type='RoIAlign', output_size=7), **settings)
        contenders['mmcv'] = lambda: stock(plain, rois)
    with torch.no_grad():
        torch.testing.assert_close(module(last, rois[:20]), by_level(pool, module, plain, rois[:20]), atol=1e-3, rtol=0)
    for cells in contest(contenders, [*plain, *last, *module.parameters()], seconds, memory=False):
        print_row(name, f'{count}, {channels}, {len(strides)}', *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('--only', nargs='+', choices=PEERS, default=list(PEERS))
    parser.add_argument('--seconds', type=float, default=0.5, help='for each row')
    args = parser.parse_args()
    torch.manual_seed(0)
    print(hardware())
    print_header('extractor', 'RoIs, channels, levels', *CONTEST_HEADER[:-1])
    for name in args.only:
        for case in CASES:
            compare(name, *case, args.seconds)


if __name__ == '__main__':
    main()
