"""An image's size and EXIF orientation, and whether its file is whole, mostly without decoding it."""

import os
import warnings
from typing import NamedTuple

from PIL import Image, UnidentifiedImageError

from .records import BadFile

MAX_PIXELS = 170_000_000

_ORIENTATION, _TIFF_WIDTH, _TIFF_HEIGHT = 0x0112, 256, 257
_FORMATS = ('JPEG', 'PNG', 'WEBP', 'BMP', 'TIFF', 'GIF', 'PPM', 'AVIF')

warnings.filterwarnings('ignore', category=Image.DecompressionBombWarning)  # MAX_PIXELS takes its place.


class Header(NamedTuple):
    raw_size: tuple[int, int]
    """Width and height of the pixels as they are stored."""
    orientation: int
    """EXIF's 1 to 8."""

    @property
    def size(self) -> tuple[int, int]:
        """Width and height as a viewer shows the image."""
        return self.raw_size[::-1] if self.orientation > 4 else self.raw_size


def read_header(path: str) -> Header:
    too_large = f'it has more than {MAX_PIXELS // 10**6} megapixels; cut it into tiles or shrink it'
    try:
        with open(path, 'rb') as file, Image.open(file) as image:
            if image.format not in (*_FORMATS, 'MPO'):
                raise UnidentifiedImageError
            if image.width * image.height > MAX_PIXELS:
                raise BadFile(too_large)
            size = image.size
            if image.format == 'TIFF':  # Pillow has already turned this format's size.
                size = image.getexif()[_TIFF_WIDTH], image.getexif()[_TIFF_HEIGHT]
            # Asking a PNG for EXIF that it lacks would decode it.
            has_exif = image.format != 'PNG' or 'exif' in image.info
            orientation = image.getexif().get(_ORIENTATION, 1) if has_exif else 1
            if image.format == 'PNG':
                image.verify()
            elif image.format in ('JPEG', 'MPO'):
                file.seek(-2, os.SEEK_END)
                if file.read() != b'\xff\xd9':  # Cut short, or followed by other data.
                    image.draft('L', (1, 1))
                    image.load()
            elif image.format != 'WEBP':  # Opening a WebP has checked its length.
                image.load()
    except Image.DecompressionBombError as error:
        raise BadFile(too_large) from error
    except UnidentifiedImageError as error:
        raise BadFile(
            f'it is not an image in one of the formats {", ".join(_FORMATS)}; convert or remove it'
        ) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise BadFile(f'cannot read it ({error.strerror})') from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise BadFile(f'the image is damaged ({error}); replace or remove it') from error
    return Header(size, orientation if orientation in range(1, 9) else 1)
