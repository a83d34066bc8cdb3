"""From MMDetection's data samples, one for each image, to the padded tensors of `detection`, and back."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ...detection.structures import Detections, Frames, Proposals, Truth


def few_counts(count: int, least: int) -> int:
    """``least`` times the first power of four that holds ``count``."""
    while least < count:
        least *= 4
    return least


def few_sizes(images: Tensor, value: float, divisor: int) -> Tensor:
    """A batch padded further, so that each side has at most 16 lengths in an octave."""
    margins: list[int] = []
    for side in (images.shape[3], images.shape[2]):
        step = divisor * math.ceil(max(32, 2 ** (side.bit_length() - 5)) / divisor)
        margins += 0, -side % step
    return F.pad(images, margins, value=value) if any(margins) else images


def _stacked(parts: list[Tensor], length: int, value: float) -> Tensor:
    stacked = pad_sequence(parts, batch_first=True, padding_value=value)
    if stacked.shape[1] == length:
        return stacked
    return F.pad(stacked, (0, 0) * (stacked.ndim - 2) + (0, length - stacked.shape[1]), value=value)


def geometry_type(inputs: Tensor | Sequence[Tensor]) -> tuple[torch.dtype, torch.device]:
    """That of the boxes which go with a batch of images, or with its maps."""
    first = inputs if isinstance(inputs, Tensor) else inputs[0]
    return torch.promote_types(first.dtype, torch.float32), first.device


def frames_of(samples: Sequence[Any], rescale: bool, dtype: torch.dtype, device: torch.device) -> Frames:
    rows = []
    for sample in samples:
        factors = [1 / factor for factor in sample.scale_factor] if rescale else [1, 1]
        rows.append([sample.img_shape[1::-1], sample.get('pad_shape', sample.img_shape)[1::-1], factors])
    return Frames(*torch.tensor(rows, dtype=dtype).to(device, non_blocking=True).unbind(1))


def truth_of(samples: Sequence[Any], dtype: torch.dtype, device: torch.device, few_shapes: bool) -> Truth:
    """With ``few_shapes``, the numbers of objects and of crowds are rounded up."""
    boxes = [get_box_tensor(sample.gt_instances.bboxes) for sample in samples]
    crowds = [
        get_box_tensor(sample.ignored_instances.bboxes) if 'ignored_instances' in sample else own[:0]
        for sample, own in zip(samples, boxes, strict=True)
    ]
    most_objects, most_crowds = max(1, *map(len, boxes)), max(map(len, crowds))
    if few_shapes:
        most_objects, most_crowds = few_counts(most_objects, 16), few_counts(most_crowds, 4)
    labels = [sample.gt_instances.labels for sample in samples]
    return Truth(
        _stacked(boxes, most_objects, 0).to(device, dtype, non_blocking=True),
        _stacked(labels, most_objects, -1).to(device, torch.int64, non_blocking=True),
        _stacked(crowds, most_crowds, 0).to(device, dtype, non_blocking=True),
    )


def proposals_of(
    proposals: Sequence[InstanceData], dtype: torch.dtype, device: torch.device, few_shapes: bool
) -> Proposals:
    """Each image's boxes, and their scores if they have any."""
    boxes = [get_box_tensor(each.bboxes) for each in proposals]
    scores = [
        each.get('scores', own.new_ones(len(own))).clamp(min=0) for each, own in zip(proposals, boxes, strict=True)
    ]
    most = max(1, *map(len, boxes))
    most += -most % 32 if few_shapes else 0
    parts = _stacked(boxes, most, 0), _stacked(scores, most, -1)
    return Proposals(*(part.to(device, dtype, non_blocking=True) for part in parts))


def instances_of(found: Detections) -> list[InstanceData]:
    """Each image's detections without the padding. This is the one place where a prediction waits for the device."""
    counts = (found.scores >= 0).sum(1).tolist()
    return [
        InstanceData(bboxes=boxes[:count], scores=scores[:count], labels=labels[:count])
        for boxes, scores, labels, count in zip(*found, counts, strict=True)
    ]
