"""Puts the feature cache between a runner's loaders and its detector, if the config has ``feature_cache``."""

import functools
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from mmengine.dataset import InfiniteSampler
from mmengine.hooks import Hook
from mmengine.optim import AmpOptimWrapper
from mmengine.runner.loops import _InfiniteDataloaderIterator

from ...compat.cpu_amp import CpuAmpOptimWrapper
from ...datasets.views import ImageNumbers
from ...detection.tiles import Tiling
from ...models.detectors.tiled import TiledFasterRCNN
from ..data_on_disk import image_infos
from ..feature_cache import CacheSettings, FeatureCache, Source, TooLarge
from ..frozen_trunk import FrozenTrunk, require_frozen


class FeatureCacheHook(Hook):
    """The loaders choose each batch's images, unless ``by_size`` does. This hook fills in their maps and labels.

    Attributes:
        cache: None while the run works on pixels.
    """

    priority = 'VERY_HIGH'  # Other hooks see whole batches, and the time counts as loading.

    def __init__(self) -> None:
        self.settings: CacheSettings | None = None
        self.cache: FeatureCache | None = None
        self._batches: dict[int, list[list[int]]] = {}

    def before_run(self, runner: Any) -> None:
        self.settings = CacheSettings.of(runner.cfg.get('feature_cache'))
        if self.settings:
            require_frozen(runner.detector)

    def before_train(self, runner: Any) -> None:
        """The backbone has its weights only now."""
        preprocessor = runner.detector.data_preprocessor
        if not self.settings or (preprocessor.device.type != 'cpu' and not self.settings.on_gpu):
            return
        loops = {role: loop for role, loop in (('train', runner.train_loop), ('val', runner.val_loop)) if loop}
        tile_pixels = 0
        if isinstance(runner.detector, TiledFasterRCNN) and 'val' in loops:  # It cuts up the images itself.
            tile_pixels = _pixels_in_tiles(runner.detector.tiling, loops.pop('val').dataloader.dataset)
        counts = dict(train=self.settings.views, val=1)
        sources = {
            role: Source(loop.dataloader.dataset, counts[role], loop.dataloader.num_workers)
            for role, loop in loops.items()
        }
        amp = isinstance(runner.optim_wrapper, AmpOptimWrapper | CpuAmpOptimWrapper)
        store = self.settings.open_store()
        try:
            with _stopping_at_once():
                trunk = FrozenTrunk(runner.detector, runner.cfg.model, amp)
                self.cache = FeatureCache(trunk, store, sources, tile_pixels)
        except TooLarge:
            runner.logger.warning(
                f'the features would take more than the {store.max_bytes / 1e9:.3g} GB that feature_cache.max_gb and '
                'the disk allow, so the backbone runs at each step, with full augmentation',
            )
            return
        runner.logger.info(f'Training on the cached features in {store.folder}')
        sampler = runner.train_dataloader.batch_sampler.sampler
        if self.settings.by_size and not (type(sampler) is InfiniteSampler and sampler.shuffle):
            self.settings = replace(self.settings, by_size=False)  # Another sampler has a purpose of its own.
        preprocessor.forward = functools.partial(_unless_maps, preprocessor.forward)
        for role, loop in loops.items():
            _load_numbers(runner, role, loop)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if not (self.cache and self.settings):
            return
        size, count = runner.train_dataloader.batch_sampler.batch_size, len(runner.train_dataloader.dataset)
        if self.settings.by_size:
            epoch, place = divmod(runner.iter * runner.world_size + runner.rank, -(-count // size))
            if epoch not in self._batches:
                self._batches = {epoch: self.cache.batches_by_size(size, epoch, runner.seed)}
            images = self._batches[epoch][place]
        else:
            epoch, images = runner.iter * size * runner.world_size // count, _numbers(data_batch)
        data_batch.update(self.cache.batch('train', images, epoch, training=True), has_maps=True)

    def before_val(self, runner: Any) -> None:
        if self.cache and isinstance(runner.detector, TiledFasterRCNN):
            runner.detector.cached_batch = self.cache.tile_batch

    def after_val(self, runner: Any) -> None:
        if isinstance(runner.detector, TiledFasterRCNN):
            runner.detector.cached_batch = None

    def before_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        if self.cache and 'val' in self.cache.sources:
            data_batch.update(self.cache.batch('val', _numbers(data_batch)), has_maps=True)


@contextmanager
def _stopping_at_once() -> Iterator[None]:
    """The runner lets Ctrl-C and SIGTERM wait for the end of a step, but the first step may be many minutes away."""
    usual: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
    may_listen = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number, handler in usual.items() if may_listen}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _pixels_in_tiles(tiling: Tiling, dataset: Any) -> int:
    sizes = [(info['width'], info['height']) for info in image_infos(dataset) if 'width' in info]
    tiles = (tile for size in sizes for level in tiling.levels_of(size) for tile in tiling.tiles_of(level))
    return sum(int((tile.window[2:] - tile.window[:2]).prod()) for tile in tiles)


def _numbers(data_batch: dict[str, Any]) -> list[int]:
    return [int(image) for image in data_batch['images']]


def _unless_maps(preprocess: Any, data: dict[str, Any], training: bool = False) -> dict[str, Any]:
    """The preprocessor's ``forward``, which still serves pixels."""
    if data.get('has_maps'):
        return dict(inputs=data['inputs'], data_samples=data['data_samples'])
    return preprocess(data, training)


def _load_numbers(runner: Any, role: str, loop: Any) -> None:
    """Give ``loop`` a loader with the same sampler, which decodes nothing."""
    own = dict(dataset=ImageNumbers(loop.dataloader.dataset), num_workers=0, persistent_workers=False)
    settings = {**runner.cfg[f'{role}_dataloader'], **own, 'prefetch_factor': None, 'timeout': 0}
    loop.dataloader = runner.build_dataloader(settings, seed=runner.seed)
    # A resumed loop has an iterator of its own, which will ask `loop.dataloader` for the data set.
    if isinstance(getattr(loop, 'dataloader_iterator', None), _InfiniteDataloaderIterator):
        with torch.random.fork_rng([]):  # The first iterator has already drawn its seed.
            loop.dataloader_iterator = _InfiniteDataloaderIterator(loop.dataloader)
