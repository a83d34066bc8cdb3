"""Batches of a frozen trunk's maps in place of batches of images; see docs/feature-cache.md.

A view's maps are stored under a hash of its pixels and of the trunk. Labels are never stored: each run passes its
images through the pipeline again, with the same seeds, and keeps the labels of each view in memory.
"""

import hashlib
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mmdet.models.utils import samplelist_boxtype2tensor
from mmengine import dist
from torch import Tensor
from torch.utils.data import DataLoader

from ..datasets.feature_store import Features, FeatureStore
from ..datasets.views import View, Views, draw, pixels_digest
from ..errors import UserError, suggestion
from ..paths import cache_folder
from .frozen_trunk import FrozenTrunk
from .hooks.progress import progress_bar

_BATCHES_SORTED = 32  # At a time. More would pad less, and repeat the same batches in every epoch.


@dataclass(frozen=True)
class CacheSettings:
    """The config's ``feature_cache``."""

    views: int = 4
    folder: str | None = None
    max_gb: float = 20
    on_gpu: bool = False
    by_size: bool = False

    @classmethod
    def of(cls, value: Any) -> 'CacheSettings | None':
        if value is None or isinstance(value, bool):
            return cls() if value else None
        if not isinstance(value, Mapping):
            raise UserError(f'feature_cache must be True, None or a dict such as dict(views=4), not {value!r}')
        known = [field.name for field in fields(cls)]
        for name in value.keys() - known:
            hint = suggestion(name, known) or f'; it has {", ".join(known)}'
            raise UserError(f'feature_cache has no setting {name!r}{hint}')
        settings = cls(**value)
        for name, holds, kind in (
            ('views', type(settings.views) is int and settings.views > 0, 'a whole number from 1'),
            ('folder', isinstance(settings.folder, str | None), 'a path'),
            ('max_gb', type(settings.max_gb) in (int, float) and settings.max_gb >= 0, 'a number from 0'),
            ('on_gpu', isinstance(settings.on_gpu, bool), 'True or False'),
            ('by_size', isinstance(settings.by_size, bool), 'True or False'),
        ):
            if not holds:
                raise UserError(f'feature_cache.{name} must be {kind}, not {value[name]!r}')
        return settings

    def open_store(self) -> FeatureStore:
        return FeatureStore(Path(self.folder or cache_folder('features')).expanduser(), self.max_gb * 1e9)


class Source(NamedTuple):
    """A data set whose maps are wanted."""

    dataset: Any
    views: int
    workers: int
    """Processes that run its pipeline."""


class TooLarge(Exception):
    """The maps would not fit within the store's bound."""


class FeatureCache:
    """The maps of some data sets, by role. Making it computes those that the store lacks, or raises `TooLarge`.

    Args:
        tile_pixels: Those of all validation tiles. Their maps are stored at first use, as far as there is room.
    """

    def __init__(
        self, trunk: FrozenTrunk, store: FeatureStore, sources: Mapping[str, Source], tile_pixels: int = 0
    ) -> None:
        self.trunk, self.store, self.sources = trunk, store, sources
        self.views: dict[str, list[list[View]]] = {role: [] for role in sources}
        self.store.make_room(self._draw_views(tile_pixels))
        self._fill()

    def _key(self, view: View) -> str:
        return self._key_of_pixels(view.digest)

    def _key_of_pixels(self, digest: str) -> str:
        return hashlib.sha256(f'{self.trunk.identity} {digest}'.encode()).hexdigest()

    def _draw_views(self, tile_pixels: int) -> dict[str, float]:
        """Returns about how many bytes each key's maps take."""
        sizes: dict[str, float] = {}
        total, bytes_per_pixel = 0.0, 0.0
        with _bar('reading images', sum(len(source.dataset) for source in self.sources.values()), 'image') as bar:
            for role, (dataset, count, workers) in self.sources.items():
                own_seed = torch.Generator()  # Or the loader would draw from the run's sequence.
                loader: DataLoader = DataLoader(
                    Views(dataset, count),  # type: ignore[arg-type]
                    batch_size=None,
                    num_workers=workers,
                    collate_fn=list,
                    generator=own_seed,
                )
                for views in loader:
                    self.views[role].append(views)
                    for view in views:
                        bytes_per_pixel = bytes_per_pixel or self._measure(role, view) / math.prod(view.shape)
                        if (key := self._key(view)) not in sizes:
                            sizes[key] = bytes_per_pixel * math.prod(view.shape)
                            total += sizes[key]
                    if total > self.store.max_bytes:
                        raise TooLarge
                    bar.update()
        if tile_pixels:  # No file has this key, so its room is left for them.
            sizes[self._key_of_pixels('tiles')] = min(bytes_per_pixel * tile_pixels, self.store.max_bytes - total)
        return sizes

    def _measure(self, role: str, view: View) -> int:
        stored = self.store.read(self._key(view))
        return (stored or self.trunk(draw(self.sources[role].dataset, view.image, view.seed)[1])).size

    def _fill(self) -> None:
        places = {
            self._key(view): (role, view.image, number)
            for role, images in self.views.items()
            for views in images
            for number, view in enumerate(views)
        }
        missing = [key for key in places if not self.store.has(key)]
        # Each process of a run takes its share of the time.
        with _bar('computing features', -(-len(missing) // dist.get_world_size()), 'view') as bar:
            for key in self.store.share_out(missing, self._leaders()):
                if not self.store.has(key):
                    self._compute(*places[key])
                    bar.update(bar.n < bar.total)

    def _leaders(self) -> dict[str, str]:
        """For each view of a crop, the first key of the same file. Computed together, they need it decoded once."""
        leaders: dict[str, str] = {}
        firsts: dict[str, str] = {}
        for role, (dataset, _, _) in self.sources.items():
            for image, views in enumerate(self.views[role]) if getattr(dataset, 'tiling', None) else ():
                first = firsts.setdefault(dataset.get_data_info(image)['img_path'], self._key(views[0]))
                leaders |= dict.fromkeys(map(self._key, views), first)
        return leaders

    def _compute(self, role: str, image: int, number: int) -> Features:
        # The view is replaced, so that its labels fit its maps even if the pipeline has not repeated itself.
        views = self.views[role][image]
        views[number], pixels = draw(self.sources[role].dataset, image, views[number].seed)
        features = self.trunk(pixels)
        self.store.write(self._key(views[number]), features)
        return features

    def _number(self, role: str, image: int, epoch: int) -> int:
        """An image has its next view in each epoch."""
        return (epoch + image) % len(self.views[role][image])

    def batches_by_size(self, size: int, epoch: int, seed: int) -> list[list[int]]:
        """The training images of one epoch in a random order, with views of like shapes in a batch."""
        chance, batches = random.Random(f'{seed} {epoch}'), []
        shapes = [views[self._number('train', image, epoch)].shape for image, views in enumerate(self.views['train'])]
        images = chance.sample(range(len(shapes)), len(shapes))
        for start in range(0, len(images), size * _BATCHES_SORTED):
            some = images[start : start + size * _BATCHES_SORTED]
            some.sort(key=lambda image: (shapes[image][0] > shapes[image][1], math.prod(shapes[image])))
            batches += [some[first : first + size] for first in range(0, len(some), size)]
        chance.shuffle(batches)
        return batches

    def batch(self, role: str, images: Sequence[int], epoch: int = 0, training: bool = False) -> dict[str, Any]:
        """What the preprocessor would give, with maps as the ``inputs``."""
        features, samples = [], []
        for image in images:
            views = self.views[role][image]
            number = self._number(role, image, epoch)
            features.append(self.store.read(self._key(views[number])) or self._compute(role, image, number))
            samples.append(views[number].sample())
        return self._batch_of(features, samples, training)

    def tile_batch(self, pixels: Tensor, sample: Any) -> dict[str, Any]:
        """`batch` for one tile of a validation image."""
        key = self._key_of_pixels(pixels_digest(pixels))
        if (features := self.store.read(key)) is None:
            self.store.write(key, features := self.trunk(pixels))
        return self._batch_of([features], [sample], training=False)

    def _batch_of(self, features: Sequence[Features], samples: list[Any], training: bool) -> dict[str, Any]:
        largest = tuple(map(max, zip(*(each.input_shape for each in features), strict=True)))
        for sample, each in zip(samples, features, strict=True):
            sample.set_metainfo(dict(batch_input_shape=largest, pad_shape=each.input_shape))
        samplelist_boxtype2tensor(samples)
        preprocessor = self.trunk.preprocessor
        if training and getattr(preprocessor, 'pad_mask', False):
            preprocessor.pad_gt_masks(samples)
        # Only training on a CPU runs the rest of the detector in bf16 too.
        keeps_bfloat16 = training and self.trunk.bfloat16 and preprocessor.device.type == 'cpu'
        levels = zip(*(each.maps for each in features), strict=True)
        maps = tuple(_stacked(level, preprocessor.device, keeps_bfloat16) for level in levels)
        return dict(inputs=maps, data_samples=samples if maps[0].is_cpu else preprocessor.cast_data(samples))


def _stacked(maps: Sequence[Tensor], device: torch.device, keeps_bfloat16: bool) -> Tensor:
    """``(H, W, C)`` maps as one channels-last batch, padded with zeros."""
    height, width, channels = map(max, zip(*(each.shape for each in maps), strict=True))
    dtype = torch.bfloat16 if keeps_bfloat16 and maps[0].dtype == torch.bfloat16 else torch.float32
    batch = torch.empty(len(maps), height, width, channels, dtype=dtype, device=device)
    for slot, each in zip(batch, maps, strict=True):
        rows, columns, _ = each.shape
        slot[:rows, :columns] = each.to(device)
        slot[rows:] = 0
        slot[:rows, columns:] = 0
    return batch.movedim(3, 1)


def _bar(description: str, total: int, unit: str) -> Any:
    return progress_bar(description, total, unit=unit, leave=False, disable=not dist.is_main_process())
