"""MMDetection's preprocessing in fewer steps. A GPU is idle until it ends."""

import copy
from typing import Any

import torch
from mmdet.models import DetDataPreprocessor
from mmdet.models.utils.misc import samplelist_boxtype2tensor
from torch import Tensor


class CanvasPreprocessor(DetDataPreprocessor):
    """Gives the same batch, but normalises each image straight into its place.

    The labels stay on the host. The detector pads those that it needs there, and copies them over at once.
    """

    def forward(self, data: dict, training: bool = False) -> dict:
        images, samples = data['inputs'], data.get('data_samples')
        if not (samples and self._enable_normalize and _are_colour_bytes(images)) or (training and self._edits_labels):
            return super().forward(data, training)
        padded_sizes = self._get_pad_shape(data)
        size = tuple(map(max, zip(*padded_sizes, strict=True)))
        canvas = torch.full((len(images), 3, *size), self.pad_value, dtype=torch.float32, device=self.device)
        for place, image in zip(canvas, images, strict=True):
            image = image.to(self.device, non_blocking=self._non_blocking)
            centred = (image.flip(0) if self._channel_conversion else image).float().sub_(self.mean)
            torch.div(centred, self.std, out=place[:, : image.shape[1], : image.shape[2]])
        samples = [*map(_shallow_copy, samples)]
        for sample, padded_size in zip(samples, padded_sizes, strict=True):
            sample.set_metainfo({'batch_input_shape': size, 'pad_shape': padded_size})
        if self.boxtype2tensor:
            samplelist_boxtype2tensor(samples)
        return {'inputs': canvas, 'data_samples': samples}

    @property
    def _edits_labels(self) -> bool:
        return bool(self.pad_mask or self.pad_seg or self.batch_augments)


def _shallow_copy(sample: Any) -> Any:
    """A sample whose fields can be set without changing the caller's. ``sample.new()`` would copy all their values."""
    copied = copy.copy(sample)
    vars(copied).update(_metainfo_fields={*sample._metainfo_fields}, _data_fields={*sample._data_fields})
    return copied


def _are_colour_bytes(images: Any) -> bool:
    return isinstance(images, list | tuple) and all(
        isinstance(image, Tensor) and image.dtype == torch.uint8 and image.ndim == 3 and len(image) == 3
        for image in images
    )
