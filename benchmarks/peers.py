"""Poolings as one would write them on PyTorch's own operators, for one image. `devtools.literal` has the others."""

import importlib.util
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


def compiled_mmcv() -> Any:
    if importlib.util.find_spec('mmcv') and not str(importlib.util.find_spec('mmcv._ext').origin).endswith('.py'):
        return importlib.import_module('mmcv.ops')
    return None


def random_rois(count: int, width: int, height: int, device: str = 'cpu') -> Tensor:
    extent = torch.tensor([width, height], device=device)
    sides = 32 + torch.rand(count, 2, device=device) * (extent * 0.6 - 32)
    starts = torch.rand(count, 2, device=device) * (extent - sides)
    return F.pad(torch.cat([starts, starts + sides], 1), (1, 0))


def dense_gaussian(batch: Tensor, boxes: Tensor) -> Tensor:
    """The naive pooling to 7x7, as two dense products. ``boxes`` are in cell coordinates."""
    _, channels, height, width = batch.shape
    bins = (boxes[:, 2:] - boxes[:, :2]) / 7
    centres = boxes[:, :2, None] + bins[..., None] * (torch.arange(7).to(boxes) + 0.5)
    x, y = (
        (-(((torch.arange(size).to(boxes) - centres[:, i, :, None]) / bins[:, i, None, None].clamp(0.5)) ** 2))
        .softmax(2).clamp(1e-12)  # Denormal weights would slow this form unfairly.
        for i, size in enumerate((width, height))
    )  # fmt: skip
    return (x[:, None] @ (y @ batch[0].movedim(0, 2).flatten(1)).unflatten(2, (width, channels))).movedim(3, 1)


def deformable_by_grid_sample(batch: Tensor, boxes: Tensor, offsets: Tensor) -> Tensor:
    """Deformable pooling to 7x7, with 4x4 samples a bin."""
    steps = (torch.arange(28).to(boxes) + 0.5) / 28
    inside = torch.stack(torch.meshgrid(steps, steps, indexing='xy'), 2).view(7, 4, 7, 4, 2)
    inside = (inside + offsets[:, :, None, :, None]).flatten(1, 4)
    points = boxes[:, None, :2] + inside * (boxes[:, None, 2:] - boxes[:, None, :2])
    grid = (points + 0.5) * 2 / points.new_tensor([batch.shape[3], batch.shape[2]]) - 1
    values = F.grid_sample(batch, grid.view(1, -1, 28, 2), align_corners=False)
    return F.avg_pool2d(values, 4)[0].unflatten(1, (-1, 7)).transpose(0, 1)
