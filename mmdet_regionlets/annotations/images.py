"""The one image decoder: an image's size and orientation, its pixels, and a thumbnail of them.

Pillow decodes every file but those with more than 8 bits in each of several channels. It would cut those to their
top 8 bits or refuse them, so OpenCV reads their samples.
"""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from .contrast import to_bytes, to_colour_bytes
from .records import BadFile

MAX_PIXELS = 170_000_000
THUMBNAIL_SIDE = 16

_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT, _TIFF_BITS, _TIFF_EXTRA_BANDS = 0x0112, 256, 257, 258, 338
_FORMATS = ('JPEG', 'PNG', 'WEBP', 'BMP', 'TIFF', 'GIF', 'PPM', 'AVIF')
_TIFF_STARTS = (b'II*\0', b'MM\0*')
_TOO_LARGE = f'it has more than {MAX_PIXELS // 10**6} megapixels; cut it into tiles or shrink it'
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError, LookupError, struct.error)
_JPEG_MARKER = re.compile(rb'\xff[^\x00\xd0-\xd7]')  # Any but those that belong inside a scan.
_JPEG_END = b'\xff\xd9'
_BAND_PIXELS = 1 << 19  # Pillow copies what it hands over twice, which costs least while that fits the cache.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Header(NamedTuple):
    raw_size: tuple[int, int]
    """Width and height of the pixels as they are stored."""
    orientation: int
    """EXIF's 1 to 8."""
    thumbnail: bytes | None = None
    """What `thumbnail` gives, where all pixels had to be decoded anyway."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a viewer shows the image."""
        return self.raw_size[::-1] if self.orientation > 4 else self.raw_size


def read_header(path: str) -> Header:
    """Raises `BadFile` for every file that `read_pixels` would refuse."""
    with _naming_the_fault(), open(path, 'rb') as file:
        image = _open(file)
        if image.format in ('JPEG', 'MPO'):
            return _jpeg_header(image, file)
        stored_turn = _orientation(image) if image.format == 'TIFF' else 1  # Decoding a TIFF applies and drops it.
        image = _decoded(image, file)
        raw_size = image.size[::-1] if stored_turn > 4 else image.size
        return Header(raw_size, max(stored_turn, _orientation(image)), _shrunk(image))


def read_pixels(path: str | os.PathLike[str]) -> np.ndarray:
    """``(H, W, 3)`` uint8 BGR, turned as a viewer shows it."""
    with _naming_the_fault(), open(path, 'rb') as file:
        return decode_pixels(file)


def decode_pixels(file: BinaryIO) -> np.ndarray:
    """What `read_pixels` gives, for an open file."""
    with _naming_the_fault():
        return _bgr(_decoded(_open(file), file))


def read_kind(file: BinaryIO) -> tuple[str, bool]:
    """Pillow's name for the format, and whether the image is plain: upright, opaque, and 8-bit grey or RGB."""
    with _naming_the_fault():
        image = _open(file)
        has_plain_samples = image.mode in ('L', 'RGB') and not (_has_deep_colour(image) or image.has_transparency_data)
        return 'JPEG' if image.format == 'MPO' else str(image.format), has_plain_samples and _orientation(image) == 1


def pixels_of(image: Any) -> np.ndarray:
    """What `read_pixels` gives for the file of a PIL image. Raises `BadFile` if that is damaged."""
    with _naming_the_fault():
        if image.format in ('PNG', 'TIFF', 'PPM') and image.tell() == 0:  # Pillow may lose something of these.
            if image.tile and image.fp:  # Opened, and not yet decoded.
                return _bgr(_decoded(_open(image.fp), image.fp))
            if _is_spoilt_copy_of_its_file(image):
                return read_pixels(image.filename)
        image.load()
        return _bgr(image)


def thumbnail(path: str) -> bytes:
    """The upright image in grey, squeezed to a square of ``THUMBNAIL_SIDE``, with a byte for each pixel."""
    with _naming_the_fault(), open(path, 'rb') as file:
        image = _open(file)
        image.draft('L', (THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        return _shrunk(_decoded(image, file))


def _shrunk(image: Image.Image) -> bytes:
    grey = image if image.mode == 'L' and not image.has_transparency_data else _plain(image).convert('L')
    return _turned(grey.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BOX), _orientation(image)).tobytes()


@contextmanager
def _naming_the_fault() -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise BadFile(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadFile(
            f'it is not an image in one of the formats {", ".join(_FORMATS)}; convert or remove it'
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise BadFile(f'cannot read it ({error.strerror})') from error
    except _DAMAGE as error:
        raise BadFile(f'the image is damaged ({error}); replace or remove it') from error


class _OtherTiff(Image.Image):
    """The tags of a TIFF whose samples Pillow does not know, such as three floats a pixel."""

    format = 'TIFF'

    def __init__(self, file: Any) -> None:
        super().__init__()
        file.seek(0)
        self.info['exif'] = file.read()
        tags = self.getexif()
        self._size = tags[_TIFF_WIDTH], tags[_TIFF_HEIGHT]


def _open(file: Any) -> Image.Image:
    image: Image.Image
    try:
        image = Image.open(file)
    except UnidentifiedImageError:
        file.seek(0)
        if file.read(4) not in _TIFF_STARTS:
            raise
        image = _OtherTiff(file)
    if image.format not in (*_FORMATS, 'MPO'):
        raise UnidentifiedImageError
    if image.width * image.height > MAX_PIXELS:
        raise BadFile(_TOO_LARGE)
    return image


def _jpeg_header(image: Any, file: Any) -> Header:
    """Decodes as little as proves that all would decode. ``file`` stands at the start of the first scan's data."""
    header, start = Header(image.size, _orientation(image)), file.tell()
    file.seek(0)
    content = file.read()
    marker = _JPEG_MARKER.search(content, start)
    # The file has one complete scan. A scan's data cannot make libjpeg fail, so only the tables before it are decoded.
    if marker and marker[0] == _JPEG_END:
        image.fp = io.BytesIO(content[:start] + _JPEG_END)
    image.draft(image.mode, (1, 1))
    image.load()
    return header


def _has_deep_colour(image: Any) -> bool:
    """Whether an opened image has several channels of more than 8 bits."""
    if isinstance(image, _OtherTiff):
        return True
    if image.mode not in ('RGB', 'RGBA'):
        return False
    if image.format == 'TIFF':
        return max(image.tag_v2.get(_TIFF_BITS, [1])) > 8
    if image.format == 'PPM':
        return image.tile[0][3][-1] == 65535
    return image.format == 'PNG' and ';16' in image.tile[0][3]


def _decoded(image: Image.Image, file: Any) -> Image.Image:
    """An opened image with its pixels. A TIFF is then upright; any other still has its orientation."""
    if not _has_deep_colour(image):
        image.load()
        return image
    import cv2  # Slow to import, and seldom needed by `check`.

    file.seek(0)
    samples = None
    with suppress(cv2.error):
        samples = cv2.imdecode(np.frombuffer(file.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None:
        raise BadFile('the image is damaged, or its samples are of a rare kind; save it as grey, RGB or RGBA')
    if image.format == 'TIFF' and samples.ndim == 3 and image.getexif().get(_TIFF_EXTRA_BANDS) == 0:
        samples = samples[..., :3]  # The fourth band is no opacity, but infrared or the like.
    decoded = Image.fromarray(to_colour_bytes(samples)[..., ::-1])
    if image.format != 'TIFF':
        decoded.getexif()[_ORIENTATION] = _orientation(image)
    return decoded


def _is_spoilt_copy_of_its_file(image: Any) -> bool:
    """Whether Pillow has decoded ``image`` wrongly, and nobody has changed it since.

    Besides cutting deep colour, it scrambles a grey TIFF with a quarter turn that was opened by name.
    """
    with suppress(*_DAMAGE):
        if os.path.isfile(image.filename):
            with Image.open(image.filename) as stored:
                at_risk = _has_deep_colour(stored) or (stored.format == 'TIFF' and _orientation(stored) > 4)
                return at_risk and stored.tobytes() == image.tobytes()
    return False


def _orientation(image: Image.Image) -> int:
    """From EXIF, XMP or AVIF's own boxes. Like viewers, this passes over EXIF that cannot be read."""
    with suppress(*_DAMAGE):
        if (orientation := image.getexif().get(_ORIENTATION)) in _TURNS:
            return int(orientation)
    return 1


def _turned(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


def _plain(image: Image.Image) -> Image.Image:
    """The image as RGB or grey, with 8 bits a channel."""
    if image.mode.startswith(('I', 'F')):
        return Image.fromarray(to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        image = image if image.mode == 'RGBA' else image.convert('RGBA')
        if image.getchannel('A').getextrema() != (255, 255):
            return Image.fromarray(to_colour_bytes(np.asarray(image)))
    return image if image.mode in ('RGB', 'L') else image.convert('RGB')


def _bgr(image: Image.Image) -> np.ndarray:
    image = _turned(_plain(image), _orientation(image))
    image = image if image.mode == 'RGB' else image.convert('RGB')
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    rows = max(1, _BAND_PIXELS // image.width)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height))) if rows < image.height else image
        pixels[top : top + rows].reshape(-1)[:] = np.frombuffer(band.tobytes('raw', 'BGR'), np.uint8)
    return pixels
