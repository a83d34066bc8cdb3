"""Finds the images that are copies or near-copies of each other, such as the frames of a video."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..paths import digest
from .images import THUMBNAIL_SIDE, thumbnail
from .ledger import Ledger
from .records import Record
from .visiting import visit

_FREQUENCIES = 8  # Along each side. Finer detail changes when the camera moves a little.
_LEAF = 512  # Images that are compared with each other at once.
_EXHAUSTIVE = 4096  # Up to this many images, all pairs are compared.
_TREES = 8


def _describe(thumbnails: np.ndarray) -> np.ndarray:
    """Unit vectors of low spatial frequencies, which exposure, size and compression hardly change.

    Each frequency is weighted by itself, since the lowest (sky above, ground below) are alike in most photos.
    """
    steps = np.arange(_FREQUENCIES)
    waves = np.cos(np.pi * np.outer(steps, np.arange(THUMBNAIL_SIDE) + 0.5) / THUMBNAIL_SIDE).astype(np.float32)
    waves[0] /= np.sqrt(2)
    weights = np.hypot(*np.meshgrid(steps, steps)).astype(np.float32) ** 0.75
    pixels = thumbnails.astype(np.float32)
    pixels -= pixels.mean((1, 2), keepdims=True)
    vectors = (waves @ pixels @ waves.T * weights).reshape(len(pixels), -1)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)


def _leaves(vectors: np.ndarray, members: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Halve ``members`` along random directions until few are left. Near vectors mostly stay together."""
    if len(members) <= _LEAF:
        yield members
        return
    order = np.argsort(vectors[members] @ rng.standard_normal(vectors.shape[1], np.float32), kind='stable')
    for half in np.array_split(members[order], 2):
        yield from _leaves(vectors, half, rng)


class Likeness:
    """The looks of some images. Nothing here depends on their paths or their order.

    Attributes:
        keys: Equal for files with the same bytes. They start with a hash of the pixels, so that their order does
            not change with a file's metadata.
    """

    def __init__(self, records: list[Record], ledger: Ledger) -> None:
        paths = [record.image for record in records]
        decoded = visit(thumbnail, [record.image for record in records if not record.thumbnail], ledger)
        thumbnails = [record.thumbnail or decoded.get(record.image) or bytes(THUMBNAIL_SIDE**2) for record in records]
        hashes = [hashlib.sha256(pixels).hexdigest() for pixels in thumbnails]
        counts = Counter(hashes)
        self.keys = [key + digest(path) if counts[key] > 1 else key for key, path in zip(hashes, paths, strict=True)]
        distinct = dict(sorted(zip(self.keys, thumbnails, strict=True), key=lambda pair: pair[0]))
        numbers = {key: number for number, key in enumerate(distinct)}
        self._numbers = [numbers[key] for key in self.keys]
        pixels = np.frombuffer(b''.join(distinct.values()), np.uint8)
        self._vectors = _describe(pixels.reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE))

    def _neighbourhoods(self) -> Iterator[np.ndarray]:
        everything, rng = np.arange(len(self._vectors)), np.random.default_rng(0)
        if len(everything) <= _EXHAUSTIVE:
            yield everything
        else:
            for _ in range(_TREES):
                yield from _leaves(self._vectors, everything, rng)

    def groups(self, least: float | None) -> list[int]:
        """A number for each image, shared by all that a chain of pairs with a correlation of ``least`` joins.

        With None, only files with the same bytes share one.
        """
        leaders = list(range(len(self._vectors)))

        def leader(number: int) -> int:
            while leaders[number] != number:
                leaders[number] = number = leaders[leaders[number]]
            return number

        for members in self._neighbourhoods() if least is not None else ():
            vectors = self._vectors[members]
            alike = vectors @ vectors.T >= least
            np.fill_diagonal(alike, False)
            # Each round joins every group to another, so there are few rounds even if all images are alike.
            while (rows := alike.any(1)).any():
                if not rows.all():
                    members, alike = members[rows], alike[np.ix_(rows, rows)]
                for one, other in zip(members.tolist(), members[alike.argmax(1)].tolist(), strict=True):
                    leaders[leader(one)] = leader(other)
                joined = np.array([leader(number) for number in members.tolist()])
                alike &= joined[:, None] != joined
        return [leader(number) for number in self._numbers]
