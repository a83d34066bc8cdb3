"""Each operator as its definition reads, sharing no code with the package."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import roi_align


def regionlets_by_loops(
    feature_map: Tensor, points: Tensor, gate: str | None, weight: Tensor, bias: Tensor, pool: str
) -> Tensor:
    """One ``(C, H, W)`` map and ``(K, P, 2)`` points, by equation 1 of Deep Regionlets."""
    channels, height, width = feature_map.shape
    out = []
    for region in points.tolist():
        values = feature_map.new_zeros(len(region), channels)
        for p, (x, y) in enumerate(region):
            for row in range(height):
                for column in range(width):
                    values[p] += feature_map[:, row, column] * max(0, 1 - abs(x - column)) * max(0, 1 - abs(y - row))
        if gate == 'spatial':
            values = values / (1 + torch.exp(-(weight @ values + bias[:, None])))
        elif gate == 'channel':
            values = values / (1 + torch.exp(-(values @ weight.T + bias)))
        out.append(values.amax(0) if pool == 'max' else values.mean(0))
    return torch.stack(out)


def regionlets_by_grid_sample(batch: Tensor, points: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The spatial gate and the maximum, for one image."""
    grid = (points + 0.5) * 2 / points.new_tensor([batch.shape[3], batch.shape[2]]) - 1
    values = F.grid_sample(batch, grid.flatten(0, 1)[None], align_corners=False)[0]
    return (values * F.linear(values, weight, bias).sigmoid()).max(2).values.T.unflatten(0, points.shape[:2])


def naive_gaussian(
    batch: Tensor, rois: Tensor, stride: float, size: Sequence[int], gamma: Sequence[float], normalize: bool
) -> Tensor:
    """Every bin is a product with the whole map."""
    ys = (torch.arange(batch.shape[2], dtype=batch.dtype)[:, None] + 0.5) * stride
    xs = (torch.arange(batch.shape[3], dtype=batch.dtype)[None] + 0.5) * stride
    bins = []
    for image, x1, y1, x2, y2 in rois.tolist():
        width, height = (x2 - x1) / size[1], (y2 - y1) / size[0]
        delta_x, delta_y = max(abs(width), stride / 2), max(abs(height), stride / 2)
        for i in range(size[0]):
            for j in range(size[1]):
                exponent = (xs - x1 - (j + 0.5) * width) ** 2 / (gamma[0] * delta_x**2)
                exponent = exponent + (ys - y1 - (i + 0.5) * height) ** 2 / (gamma[1] * delta_y**2)
                bell = torch.exp(exponent.min() - exponent) if normalize else torch.exp(-exponent)
                bins.append((batch[int(image)] * (bell / bell.sum() if normalize else bell)).sum((1, 2)))
    return torch.stack(bins).unflatten(0, (len(rois), *size)).movedim(3, 1)


def bank_filters(scales: Sequence[float], ratios: Sequence[float], gamma: Sequence[float], normalize: bool) -> Tensor:
    """7x7 filters; a square one has a standard deviation of ``scale / 7`` cells."""
    filters = []
    for ratio in ratios:
        for scale in scales:
            variance_x, variance_y = gamma[0] * (scale / 7) ** 2 / ratio, gamma[1] * (scale / 7) ** 2 * ratio
            rows = [
                [math.exp(-x * x / 2 / variance_x - y * y / 2 / variance_y) for x in range(-3, 4)] for y in range(-3, 4)
            ]
            bell = torch.tensor(rows, dtype=torch.float64)
            filters.append(bell / bell.sum() if normalize else bell)
    return torch.stack(filters)


def gaussian_bank(
    batch: Tensor, rois: Tensor, stride: float, size: Sequence[int], filters: Tensor, mixture: Tensor
) -> Tensor:
    """Filter the map with each filter, RoIAlign each result, and mix."""
    channels, out = batch.shape[1], batch.new_zeros(())
    for bell, share in zip(filters.to(batch), mixture.T, strict=True):
        filtered = F.conv2d(batch, bell.expand(channels, 1, 7, 7), padding=3, groups=channels)
        out = out + share[:, None, None, None] * roi_align(filtered, rois, size, 1 / stride, 0, aligned=True)
    return out


def four_way_irnn(batch: Tensor) -> Tensor:
    """One step at a time."""
    sweeps = []
    for axis, order in ((3, 1), (3, -1), (2, 1), (2, -1)):
        states = [batch.new_zeros(())]
        for line in batch.unbind(axis)[::order]:
            states.append((states[-1] + line).relu())
        sweeps.append(torch.stack(states[1:][::order], axis))
    return torch.cat(sweeps, 1)
