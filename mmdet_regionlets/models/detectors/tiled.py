"""The detector for small objects in large images, which predicts tile by tile; see docs/tiles.md."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import cv2
import numpy as np
import torch
from mmdet.models import DetDataPreprocessor
from mmdet.models.utils import samplelist_boxtype2tensor
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor

from ...detection.tiles import Found, Tile, Tiling
from ...errors import UserError
from .fixed_shape import FixedShapeFasterRCNN, Inputs
from .preprocessing import CanvasPreprocessor


def tiling_of(settings: Any) -> Tiling:
    """A config's ``model.tiles``, checked."""
    if not isinstance(settings, Mapping) or settings.keys() != {*Tiling._fields}:
        raise UserError(f'model.tiles has {", ".join(Tiling._fields)}; to have them chosen, set recipe.tiles=True')
    side, zoom, overlap, levels = tiling = Tiling(**settings)
    if not all(type(count) is int for count in (side, overlap, levels)) or not 32 <= overlap <= side / 2 or levels < 1:
        raise UserError('model.tiles takes whole numbers: an overlap from 32 to half of the side, and levels from 1')
    if type(zoom) not in (int, float) or not 0 < zoom <= 4:
        raise UserError(f'model.tiles.zoom is above 0 and at most 4, not {zoom!r}')
    return tiling


def resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Shrinking averages the pixels, where the usual interpolation would skip over small objects."""
    if size == pixels.shape[1::-1]:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR)


@MODELS.register_module()
class TiledFasterRCNN(FixedShapeFasterRCNN):
    """``test_step`` and ``val_step`` take images at their own size. Training and the weights are the parent's.

    Each detection also has ``tiles``: the number of its tile, in the order of `cut`.

    Args:
        tiles: The fields of `Tiling`.

    Attributes:
        cached_batch: If set, it takes the preprocessor's place for a tile's pixels and sample, and gives maps.
    """

    def __init__(self, *args: Any, tiles: Mapping[str, Any], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.tiling = tiling_of(tiles)
        self.cached_batch: Callable[[Tensor, Any], dict[str, Any]] | None = None
        if type(self) is TiledFasterRCNN and type(self.data_preprocessor) is DetDataPreprocessor:
            self.data_preprocessor.__class__ = CanvasPreprocessor

    def cut(self, pixels: np.ndarray) -> Iterator[tuple[Tile, np.ndarray]]:
        """The tiles of an ``(H, W, C)`` image, with their pixels."""
        for level in self.tiling.levels_of(pixels.shape[1::-1]):
            scaled = resized(pixels, level.size)
            for tile in self.tiling.tiles_of(level):
                left, top, right, bottom = tile.window
                yield tile, scaled[top:bottom, left:right]

    def detect_tile(self, pixels: np.ndarray) -> Found:
        shape = pixels.shape[:2]
        sample = DetDataSample(metainfo=dict(img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0)))
        image = torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1).contiguous()
        if self.cached_batch:
            batch = self.cached_batch(image, sample)
        else:
            batch = self.data_preprocessor(dict(inputs=[image], data_samples=[sample]), False)
        found = self(**batch, mode='predict')[0].pred_instances.detach().cpu()
        return Found(found.bboxes.double().numpy(), found.scores.double().numpy(), found.labels.numpy().copy())

    def test_step(self, data: Any) -> list[Any]:
        samples = data['data_samples']
        samplelist_boxtype2tensor(samples)
        for image, sample in zip(data['inputs'], samples, strict=True):
            tiles, found = [], []
            for tile, pixels in self.cut(image.permute(1, 2, 0).cpu().numpy()):
                tiles.append(tile)
                found.append(self.detect_tile(pixels))
            (boxes, scores, labels), sources = self.tiling.merge(tiles, found)
            boxes = boxes / np.tile(sample.get('scale_factor') or (1, 1), 2)  # The user's pipeline may resize.
            columns = dict(bboxes=boxes.astype('f'), scores=scores.astype('f'), labels=labels, tiles=sources)
            tensors = {name: torch.from_numpy(column) for name, column in columns.items()}
            sample.pred_instances = InstanceData(**tensors).to(self.data_preprocessor.device)
        return list(samples)

    def val_step(self, data: Any) -> list[Any]:
        return self.test_step(data)

    def predict(self, batch_inputs: Inputs, batch_data_samples: list[Any], rescale: bool = True) -> list[Any]:
        if any(max(sample.img_shape[:2]) > self.tiling.side for sample in batch_data_samples):
            raise UserError(f'predict takes one tile, of up to {self.tiling.side} pixels; give images to test_step')
        return super().predict(batch_inputs, batch_data_samples, rescale)
