"""From one image, in any form that users hold it in, to the pixels that the network is given."""

import io
import os
from typing import Any, BinaryIO

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ..annotations.contrast import to_colour_bytes
from ..annotations.images import decode_pixels, pixels_of, read_pixels
from ..annotations.records import BadFile
from ..errors import UserError
from ..paths import StrPath
from .video import is_video

ImageLike = StrPath | bytes | bytearray | memoryview | BinaryIO | np.ndarray | Tensor | Image.Image

_ROUNDING = 0.002  # Half a step of 8 bits. Resizing in floats may overshoot 0 and 1 by less than that.


def is_single(value: Any) -> bool:
    """Whether ``value`` is meant as one image or file, and not as several."""
    if isinstance(value, np.ndarray | Tensor):
        return value.ndim != 4
    return isinstance(value, str | bytes | bytearray | memoryview | io.IOBase) or not hasattr(value, '__iter__')


def to_pixels(image: ImageLike) -> np.ndarray:
    """``(H, W, 3)`` uint8 BGR, turned as a viewer shows it. Arrays are BGR, and tensors RGB."""
    if isinstance(image, Tensor):
        image = _array_of(image)
    if isinstance(image, np.ndarray):
        channels = image.shape[2] if image.ndim == 3 else 1
        if image.ndim not in (2, 3) or channels > 4 or not image.size or image.dtype.kind not in 'buif':
            raise UserError(
                f'an image array holds numbers, as (H, W) or (H, W, 1 to 4), not {image.dtype} {image.shape}'
            )
        return np.ascontiguousarray(to_colour_bytes(image))
    name: Any = image
    try:
        if isinstance(image, str | os.PathLike):
            if is_video(image):
                raise BadFile('it is a video; give it to predict, or to Predictor.stream')
            return read_pixels(image)
        if isinstance(image, Image.Image):
            name = getattr(image, 'filename', '') or 'a PIL image'
            return pixels_of(image)
        content = image.read() if isinstance(image, io.IOBase) else image
        if isinstance(content, bytes | bytearray | memoryview):
            name = f'{len(content)} bytes'
            return decode_pixels(io.BytesIO(content))
    except BadFile as error:
        raise UserError(f'{name}: {error}') from error
    raise UserError(f'an image is a path, bytes, an array, a tensor or a PIL image, not {type(image).__name__}')


def secured(image: ImageLike) -> ImageLike:
    """The image in a form that another thread may read later, when the caller has reused or closed what it gave."""
    if isinstance(image, str | os.PathLike | bytes):
        return image
    if isinstance(image, bytearray | memoryview):
        return bytes(image)
    return image.copy() if isinstance(image, np.ndarray) else to_pixels(image)


def _array_of(tensor: Tensor) -> np.ndarray:
    """A new array from a tensor as torchvision has them. Any other could be read in several ways, and is refused."""
    shape = tuple(tensor.shape)
    if tensor.ndim == 3 and shape[2] <= 4:
        raise UserError(
            f'a tensor of the shape {shape} seems to have its channels last; '
            'give RGB as tensor.permute(2, 0, 1), or BGR as tensor.numpy()'
        )
    if not tensor.numel() or not (tensor.ndim == 2 or (tensor.ndim == 3 and shape[0] in (1, 3, 4))):
        raise UserError(f'an image tensor has the shape (H, W) or (1, 3 or 4, H, W), not {shape}')
    planes = tensor.detach().reshape(-1, *shape[-2:])
    if planes.is_floating_point():
        least, most = planes.min().item(), planes.max().item()
        if not (least >= -_ROUNDING and most <= 1 + _ROUNDING):
            raise UserError(
                f'an image tensor of floats goes from 0 to 1, and this one from {least:g} to {most:g}; '
                'give it before any normalisation, or as uint8'
            )
        planes = (planes.float().clamp(0, 1) * 255).round().to(torch.uint8)
    elif planes.dtype != torch.uint8:
        raise UserError(f'an image tensor holds uint8, or floats from 0 to 1, not {planes.dtype}; convert it')
    order = [2, 1, 0, 3][: len(planes)] if len(planes) > 1 else [0]
    return torch.stack([planes[channel] for channel in order], dim=2).cpu().numpy()
