"""Keeps the network busy: while it runs, other threads decode and resize the next images."""

import functools
import itertools
from collections.abc import Generator, Iterable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from .detector import Detections, Detector, Prepared
from .overlap import mapped_ahead
from .pixels import to_pixels
from .sources import Item


class Found(NamedTuple):
    item: Item
    pixels: np.ndarray | None
    """None where the item has an error."""
    detections: Detections


def detect_each(
    detector: Detector, items: Iterable[Item], min_score: float | None, regions: bool, live: bool
) -> Generator[Found, None, None]:
    """What is found in each item, in order. The network runs in the caller's thread.

    Args:
        live: Whether the items may come from a camera. Each result then waits for the next item, and for no batch.
    """
    batch_size = 1 if live else detector.batch_size
    with closing(mapped_ahead(functools.partial(_read, detector), items, 1 if live else 2 * batch_size)) as read:
        while batch := list(itertools.islice(read, batch_size)):
            found = iter(detector.detect([image for _, image in batch if image], min_score, regions))
            for item, image in batch:
                yield Found(item, image.pixels, next(found)) if image else Found(item, None, [])


def _read(detector: Detector, item: Item) -> tuple[Item, Prepared | None]:
    if item.error:
        return item, None
    try:
        pixels = to_pixels(item.image)
    except UserError as error:
        return item._replace(error=str(error)), None
    return item, detector.prepare(pixels)
