"""The image files that `predict` writes: pictures of the detections, and the images of a labelled set."""

import io
import os
from pathlib import Path

import cv2
import numpy as np

from ..annotations.images import read_kind
from .sources import Item

_LONGEST_JPEG_SIDE = 65500


def as_jpeg(pixels: np.ndarray, quality: int) -> bytes:
    """With colour at full resolution, which thin lines need. An image too long for the format is shrunk."""
    if (excess := max(pixels.shape) / _LONGEST_JPEG_SIDE) > 1:
        size = [max(1, int(side / excess)) for side in pixels.shape[1::-1]]
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    full_colour = cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444
    return cv2.imencode('.jpg', pixels, [cv2.IMWRITE_JPEG_QUALITY, quality, *full_colour])[1].tobytes()


def file_to_label(item: Item, pixels: np.ndarray) -> tuple[str, bytes]:
    """The suffix and the content of a file that every tool shows as ``pixels``.

    That is the item's own file if it is a plain JPEG or PNG. Tools disagree about all others, most of all about EXIF's
    orientation, so those are saved anew: as JPEG if they have been compressed with loss already.
    """
    is_lossy = item.moment is not None
    if isinstance(item.image, str | os.PathLike | bytes):
        content = item.image if isinstance(item.image, bytes) else Path(item.image).read_bytes()
        kind, is_plain = read_kind(io.BytesIO(content))
        if is_plain and kind == 'PNG':
            return '.png', content
        if is_plain and kind == 'JPEG':
            return ('.jpeg' if item.name.endswith('.jpeg') else '.jpg'), content
        is_lossy = kind == 'JPEG'
    return ('.jpg', as_jpeg(pixels, 95)) if is_lossy else ('.png', cv2.imencode('.png', pixels)[1].tobytes())
