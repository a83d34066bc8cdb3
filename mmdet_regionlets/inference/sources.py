"""What there is to look at: from folders, patterns, videos and images to a row of single images."""

import glob
import os
from collections.abc import Collection, Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from ..annotations.files import DRAWN_ENDING, is_image, walk
from ..annotations.records import BadFile
from ..errors import UserError
from .overlap import read_ahead
from .pixels import ImageLike, is_single, secured
from .video import Moment, is_video, read_frames

DRAWN_VIDEO_ENDING = '.det.mp4'
_FRAMES_AHEAD = 4

Sources = ImageLike | Iterable[ImageLike]


class Item(NamedTuple):
    """One image or frame, or else the ``error`` that stands in its place."""

    name: str
    """The path of its file, or ``image-7`` for the eighth input."""
    image: Any = None
    moment: Moment | None = None
    error: str | None = None


def expand(sources: Sources) -> Iterable[ImageLike]:
    """Folders and patterns are replaced by their files. A collection becomes a list, and all else is read as needed."""
    given: Any = [sources] if is_single(sources) else sources
    inputs = (each for source in given for each in _files_of(source))
    if isinstance(given, Collection):
        return list(inputs)
    # An iterator such as Path.rglob() may come upon what this very prediction draws.
    return (each for each in inputs if not (isinstance(each, str | os.PathLike) and _was_drawn(os.fspath(each))))


def _files_of(source: ImageLike) -> list[ImageLike]:
    if not isinstance(source, str | os.PathLike):
        return [source]
    path = os.fspath(source)
    if os.path.isdir(path):
        found, fault = [*filter(_is_input, walk(path))], 'holds no images or videos'
    elif not os.path.lexists(path) and any(sign in path for sign in '*?['):
        files = (file for match in _matches(path) for file in (walk(match) if os.path.isdir(match) else [match]))
        found, fault = [*dict.fromkeys(filter(_is_input, files))], 'matches no images or videos'
        if not found and '*' not in path:  # More likely the name of a missing file, which is skipped like any other.
            return [source]
    else:
        return [source]
    if not found:
        raise UserError(f'{path} {fault}')
    return [*found]


def _is_input(path: str) -> bool:
    return (is_image(path) or is_video(path)) and not _was_drawn(path)


def _was_drawn(path: str) -> bool:
    return path.endswith((DRAWN_ENDING, DRAWN_VIDEO_ENDING))


def _matches(pattern: str) -> list[str]:
    """The folders that exist as they are written are no pattern, so that ``trip [2024]/*.jpg`` works."""
    path = Path(os.path.expanduser(pattern))
    start = next((folder for folder in path.parents if os.path.isdir(folder)), Path(path.anchor))
    return sorted(glob.glob(str(glob.escape(str(start)) / path.relative_to(start)), recursive=True))


def image_item(index: int, image: ImageLike) -> Item:
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else f'image-{index}'
    try:
        return Item(name, secured(image))
    except UserError as error:
        return Item(name, error=str(error))


def items_of(inputs: Iterable[ImageLike]) -> Generator[Item, None, None]:
    """An item for each image, and for each frame of a video. A damaged video ends with one that has the error."""
    for index, source in enumerate(inputs):
        if isinstance(source, str | os.PathLike) and is_video(source):
            name = os.fspath(source)
            try:
                with closing(read_ahead(read_frames(name), _FRAMES_AHEAD)) as frames:
                    for moment, pixels in frames:
                        yield Item(name, pixels, moment)
            except BadFile as error:
                yield Item(name, error=f'{name}: {error}')
        else:
            yield image_item(index, source)
