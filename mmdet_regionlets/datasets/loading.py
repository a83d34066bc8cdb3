"""The steps that put this package's decoder into a pipeline, and let images of any shape pass through it."""

import copy
from typing import Any

import cv2
import numpy as np
from mmcv.image import rescale_size
from mmcv.transforms import LoadImageFromFile
from mmdet.datasets.transforms import Resize

from ..annotations.images import read_pixels
from ..annotations.records import BadFile
from ..errors import UserError


class DecodeImage(LoadImageFromFile):
    """``LoadImageFromFile`` with the decoder that `check` and `predict` use."""

    def transform(self, results: dict) -> dict | None:
        if self.color_type == 'unchanged':  # The config asks for the stored samples.
            return super().transform(results)
        try:
            pixels = read_pixels(results['img_path'])
        except BadFile as error:
            if self.ignore_empty:
                return None
            raise UserError(f'{results["img_path"]}: {error}') from error
        if self.color_type.startswith('grayscale'):
            pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
        results['img'] = pixels.astype(np.float32) if self.to_float32 else pixels
        results['img_shape'] = results['ori_shape'] = pixels.shape[:2]
        return results


class ResizeAnyShape(Resize):
    """``Resize``, but a side that would be rounded to nothing keeps one pixel."""

    def _resize_img(self, results: dict) -> None:
        size = results['scale']
        if self.keep_ratio and results.get('img') is not None:
            size = rescale_size(results['img'].shape[1::-1], size)
        if min(size) > 0:
            super()._resize_img(results)
            return
        results['scale'] = max(size[0], 1), max(size[1], 1)
        Resize(results['scale'], backend=self.backend, interpolation=self.interpolation)._resize_img(results)


_REPLACEMENTS = {'LoadImageFromFile': DecodeImage, 'Resize': ResizeAnyShape}


def with_own_decoder(pipeline: Any) -> Any:
    """A copy of a pipeline of dicts or callables, with `DecodeImage` and `ResizeAnyShape` for the stock steps."""
    if isinstance(pipeline, list | tuple):
        return type(pipeline)(map(with_own_decoder, pipeline))
    if type(pipeline) in (LoadImageFromFile, Resize):
        step = copy.copy(pipeline)
        step.__class__ = _REPLACEMENTS[type(pipeline).__name__]
        return step
    if not isinstance(pipeline, dict):
        return pipeline
    step = dict(pipeline)
    if 'transforms' in step:  # A wrapper, such as RandomChoice or TestTimeAug.
        step['transforms'] = with_own_decoder(step['transforms'])
    kind = _name(step.get('type'))
    if kind in _REPLACEMENTS:
        step['type'] = _REPLACEMENTS[kind]
    elif kind in ('RandomResize', 'RandomChoiceResize') and _name(step.get('resize_type', 'Resize')) == 'Resize':
        step['resize_type'] = ResizeAnyShape
    return step


def _name(kind: Any) -> str:
    """The name of a stock step's type, which is a string or a class. A user's own class has none."""
    if isinstance(kind, str):
        return kind.removeprefix('mmdet.')
    return kind.__name__ if getattr(kind, '__module__', '').startswith(('mmcv.', 'mmdet.')) else ''
