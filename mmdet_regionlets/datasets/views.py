"""Views of a data set's images: draws from its pipeline that can be repeated, each known by its pixels."""

import hashlib
import io
import os
import pickle
import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..errors import UserError

_DRAWS_FOR_A_VIEW = 3  # A pipeline that only flips has two views to give, and one without chance has one.


class View(NamedTuple):
    image: int
    """The image's number in the data set."""
    seed: int
    digest: str
    """Of the pixels that the pipeline gave."""
    shape: tuple[int, ...]
    """Their height and width."""
    pickled_sample: bytes
    """The labels, as the pipeline moved them. Bytes cross between processes without holding a file open."""

    def sample(self) -> Any:
        """A new copy of the data sample."""
        return pickle.loads(self.pickled_sample)


class _ArrayPickler(pickle.Pickler):
    """Writes tensors as arrays, which load many times faster than through PyTorch's own format."""

    def reducer_override(self, value: Any) -> Any:
        return (torch.from_numpy, (value.numpy(),)) if type(value) is Tensor else NotImplemented


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seeds the generators that transforms draw from, and leaves the caller's sequences as they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def tensor_bytes(tensor: Tensor) -> memoryview:
    return tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


def pixels_digest(pixels: Tensor) -> str:
    digest = hashlib.sha256(f'{pixels.dtype} {tuple(pixels.shape)}'.encode())
    digest.update(tensor_bytes(pixels))
    return digest.hexdigest()


def draw(dataset: Any, image: int, seed: int) -> tuple[View, Tensor]:
    """Run the pipeline once. Returns the view and its ``(C, H, W)`` pixels."""
    with _seeded(seed):
        packed = dataset[image]
    if not isinstance(pixels := packed.get('inputs'), Tensor):
        raise UserError('feature_cache needs a pipeline that ends in PackDetInputs, with one image')
    _ArrayPickler(sample := io.BytesIO()).dump(packed['data_samples'])
    return View(image, seed, pixels_digest(pixels), tuple(pixels.shape[1:]), sample.getvalue()), pixels


class Views:
    """For each image of ``dataset``, up to ``count`` different views. A larger count adds to the same ones."""

    def __init__(self, dataset: Any, count: int) -> None:
        self.dataset, self.count = dataset, count

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, image: int) -> list[View]:
        # Seeds follow the file's name, so that an image keeps its views when the set grows or moves.
        info = self.dataset.get_data_info(image) if hasattr(self.dataset, 'get_data_info') else {}
        name: object = os.path.basename(info['img_path']) if info else image
        if 'crop_number' in info:
            name = name, info['crop_number']
        found: dict[str, View] = {}
        for number in range(self.count * _DRAWS_FOR_A_VIEW):
            view, _ = draw(self.dataset, image, zlib.crc32(hashlib.sha256(f'{name!a} {number}'.encode()).digest()))
            found.setdefault(view.digest, view)
            if len(found) == self.count:
                break
        return list(found.values())


class ImageNumbers:
    """Stands in for ``dataset`` in a loader, which then only chooses the images of each batch."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, image: int) -> dict[str, int]:
        return dict(images=image)

    def __getattr__(self, name: str) -> Any:
        if name.startswith('__') or name == 'dataset':  # Copying and loaders look for methods of these names.
            raise AttributeError(name)
        return getattr(self.dataset, name)
