"""RoIAlign with average pooling: on a CPU as 1-D weights for `separable_pool`, on CUDA a bin at a time."""

from typing import Any

import torch
import torchvision
from torch import Tensor

from .backends import backend, fuses_geometry, is_transformed, kernels, longest, numbers
from .dispatch import operator
from .separable_pool import Windows, separable_pool, whole_axes
from .sources import Sources


def roi_align(sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int = 0) -> Tensor:
    """``(R, C, *output_size)``, as torchvision's and mmcv's ``RoIAlign(aligned=True)``.

    Args:
        boxes: ``(R, 4)``, finite, in cell coordinates.
        sampling_ratio: Samples along a bin's side; 0 takes the side in cells, rounded up.
    """
    if backend(boxes) == 'cuda':
        return aligned_bins(sources, boxes, output_size, sampling_ratio, False).permute(0, 3, 1, 2)
    # torchvision's operator has no deterministic backward pass, and no rules for `torch.func`.
    if not (backend(boxes) or torch.are_deterministic_algorithms_enabled() or is_transformed()):
        return roi_align_torchvision(sources, boxes, output_size, sampling_ratio)
    return separable_pool(sources, *align_windows(sources, boxes, output_size, sampling_ratio))


def roi_align_torchvision(sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int) -> Tensor:
    """`roi_align` on torchvision's operator, which is ONNX's too. A RoI is an empty box on the other levels."""
    rois = torch.cat([sources.images[:, None].to(sources.dtype), boxes.detach().to(sources.dtype) + 0.5], 1)
    if len(maps := sources.widened()) == 1:
        return torchvision.ops.roi_align(maps[0], rois, output_size, 1.0, sampling_ratio, True).to(sources.maps[0])
    out = rois.new_zeros(())
    for level, batch in enumerate(maps):
        own = (sources.levels == level)[:, None]
        pooled = torchvision.ops.roi_align(batch, rois * own, output_size, 1.0, sampling_ratio, True)
        out = torch.where(own[..., None, None], pooled, out)
    return out.to(sources.maps[0])


def align_windows(
    sources: Sources, boxes: Tensor, output_size: tuple[int, int], sampling_ratio: int = 0
) -> tuple[Windows, Windows]:
    """RoIAlign's weights along y and x. Cells off the map have none.

    A bin's samples are evenly spaced, so the weight that they give to all cells from ``j`` on is an
    arithmetic series, and no sample is listed. Tensors are ``(R, y and x, bins, cells)``.
    """
    if fuses_geometry(boxes):
        return whole_axes(sources, boxes, output_size, 'align', sampling_ratio)
    start, end = boxes.detach().to(sources.dtype).view(-1, 2, 2, 1, 1).flip(2).unbind(1)
    size = sources.sizes().to(start)[..., None, None]
    extent = (end - start) / numbers(*output_size, start)[:, None, None]
    count = torch.full_like(extent, sampling_ratio) if sampling_ratio > 0 else extent.ceil().clamp(min=0)
    share = count.clamp(min=1).reciprocal()
    step = (extent * share).abs().clamp(min=1e-30)
    centre = start + extent * numbers(*[(i + 0.5,) for i in range(max(output_size))], start)
    reach = step * (count - 1) / 2
    lowest = centre - reach
    # Samples `begin` to `stop` count. One up to a cell off the map reads the border; one further out reads zero.
    begin = ((-1 - lowest) / step).ceil().clamp(min=0).minimum(count)
    stop = (count - ((centre + reach - size) / step).ceil().clamp(min=0)).maximum(begin)
    first = (lowest + begin * step).minimum(size - 1).clamp(min=0).floor()
    length = longest(extent.abs().minimum(size), sources.largest(0, 1)) + 3
    cell = first + torch.arange(length + 1, device=first.device)
    before = ((cell - lowest) / step).ceil().clamp(begin, stop)  # The samples before each cell.
    low, high = before[..., :-1], before[..., 1:]
    onward = stop - high + (high - low) * (lowest - cell[..., :-1] + step * (low + high - 1) / 2)
    onward = torch.cat([stop - begin, onward * (cell[..., 1:] < size)], 3) * share
    starts, weights = first[..., 0].long(), (onward[..., :-1] - onward[..., 1:])[:, :, None]
    y, x = (Windows(starts[:, axis, :bins], weights[:, axis, :, :bins]) for axis, bins in enumerate(output_size))
    return y, x


def aligned_bins(sources: Sources, boxes: Tensor, size: tuple[int, int], sampling_ratio: int, own: bool) -> Tensor:
    """``(R, rows, columns, C)``, on CUDA. With ``own``, each bin reads only its share of the channels."""
    sources.check_boxes(boxes)
    boxes = boxes.detach().to(sources.dtype)
    return _forward(list(sources.maps), sources.levels, sources.images, boxes, *size, sampling_ratio, own)


@operator('aligned_bins')
def _forward(
    maps: list[Tensor], levels: Tensor, images: Tensor, boxes: Tensor, rows: int, columns: int, samples: int, own: bool
) -> Tensor:
    return kernels('aligned_bins', boxes).forward(maps, levels, images, boxes, rows, columns, samples, own)


@operator('aligned_bins_backward')
def _backward(
    grad: Tensor, levels: Tensor, images: Tensor, boxes: Tensor, shapes: list[int], samples: int, own: bool
) -> list[Tensor]:
    """``shapes`` holds N, H, W and C of each map in turn."""
    return kernels('aligned_bins', boxes).backward(grad, levels, images, boxes, _in_fours(shapes), samples, own)


def _in_fours(shapes: list[int]) -> list[list[int]]:
    return [shapes[start : start + 4] for start in range(0, len(shapes), 4)]


@_forward.op.register_fake
def _(maps: list[Tensor], *rest: Any) -> Tensor:
    boxes, rows, columns, _, own = rest[2:]
    return maps[0].new_empty(boxes.shape[0], rows, columns, maps[0].shape[1] // (rows * columns if own else 1))


@_backward.op.register_fake
def _(grad: Tensor, levels: Tensor, images: Tensor, boxes: Tensor, shapes: list[int], *_: Any) -> list[Tensor]:
    return [grad.new_empty(shape) for shape in _in_fours(shapes)]


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.settings = [level.shape[axis] for level in inputs[0] for axis in (0, 2, 3, 1)], *inputs[6:]
    ctx.save_for_backward(*inputs[1:4])


def _differentiate(ctx: Any, grad: Tensor) -> tuple:
    return [level.movedim(-1, 1) for level in _backward(grad, *ctx.saved_tensors, *ctx.settings)], *[None] * 7


def _save_for_twice(ctx: Any, inputs: tuple, output: list[Tensor]) -> None:
    ctx.settings = *inputs[0].shape[1:3], *inputs[5:]
    ctx.save_for_backward(*inputs[1:4])


def _differentiate_twice(ctx: Any, grads: list[Tensor]) -> tuple:
    """The operator is linear, so it is the gradient of its own gradient."""
    return _forward([level.movedim(-1, 1) for level in grads], *ctx.saved_tensors, *ctx.settings), *[None] * 6


_forward.register_autograd(_differentiate, _save)
_backward.op.register_autograd(_differentiate_twice, setup_context=_save_for_twice)
