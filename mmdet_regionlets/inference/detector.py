"""The one place where a decoded image becomes detections: `Detector.prepare`, and then `Detector.detect`."""

import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.registry import MODELS
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from torch import Tensor, nn

from ..datasets.loading import with_own_decoder
from ..engine.checkpoints import load_weights
from ..engine.config_tree import datasets
from ..engine.finite_weights import require_finite
from ..engine.precision import use_amp
from ..engine.settings import speed_up
from ..engine.threshold import stored_threshold
from ..errors import UserError, building
from ..models.detectors.tiled import TiledFasterRCNN
from ..models.roi_extractors.base import RoIExtractor
from ..paths import StrPath

Detections = list[dict[str, Any]]
"""Best first. Each has ``name``, ``label``, ``score``, ``box`` and, if they were asked for, ``regions``."""

_BUILDING = threading.Lock()  # mmengine has one default scope for all threads.
_GPU_BATCH = 4


class Prepared(NamedTuple):
    pixels: np.ndarray
    """``(H, W, 3)`` uint8 BGR. Boxes are in these pixels."""
    resized: dict[str, Any]
    """What the test pipeline makes of them, before its last step packs that into tensors."""


class Detector:
    """A trained network with its test pipeline. Threads may share it, and take turns at the network.

    Attributes:
        min_score: The threshold where a call gives none: the one stored with the weights.
        batch_size: How many images of one size share a pass. A CPU gains nothing from more than one.
    """

    def __init__(
        self,
        path: StrPath,
        checkpoint: dict[str, Any],
        cfg: Config,
        classes: list[str],
        device: torch.device,
        amp: bool,
    ) -> None:
        require_finite(checkpoint, path)
        self.classes, self.min_score = classes, stored_threshold(checkpoint['meta'], path)
        self.batch_size = 1 if device.type == 'cpu' or 'tiles' in cfg.model else _GPU_BATCH
        steps = [step for step in datasets(cfg, 'test')[0].pipeline if not _loads(step)]
        with _BUILDING, DefaultScope.overwrite_default_scope('mmdet'), building('model'):
            self.model = revert_sync_batchnorm(MODELS.build(cfg.model))
            self.pipeline = Compose(with_own_decoder(steps))
        load_weights(self.model, checkpoint, path)
        self.model.to(device).eval()
        speed_up(self.model, cfg)
        self._autocast = functools.partial(torch.autocast, device.type) if use_amp(amp, device.type) else nullcontext
        # The last one is the classification branch's, or the last stage's.
        extractors = [m for m in self.model.modules() if isinstance(m, RoIExtractor) and m.has_footprint]
        self._extractor = extractors[-1] if extractors else None
        self._turn = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != '_turn'}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.Lock())

    @property
    def has_regions(self) -> bool:
        return self._extractor is not None

    def check_request(self, min_score: float | None, regions: bool) -> None:
        check_score(min_score)
        if regions and not self.has_regions:
            raise UserError('this detector learns no regions; leave out --regions')

    def prepare(self, pixels: np.ndarray) -> Prepared:
        """The work before the network, which any thread may do while the network runs.

        It leaves PyTorch alone: each thread that uses it starts a team of its own, which slows the network's.
        """
        shape = pixels.shape[:2]
        resized = dict(img=pixels, img_shape=shape, ori_shape=shape, img_id=0, img_path=None)
        for step in self.pipeline.transforms[:-1]:
            resized = step(resized)
        return Prepared(pixels, resized)

    def detect(self, images: Sequence[Prepared], min_score: float | None, regions: bool) -> list[Detections]:
        """The detections of each image, which do not depend on the others.

        Images share a pass only if they have one size, since padding would change what the network sees. And only a
        full batch does, so that a GPU needs just two CUDA graphs for a size.
        """
        min_score = self.min_score if min_score is None else min_score
        sizes = {image.resized['img_shape'] for image in images}
        together = len(images) == self.batch_size and len(sizes) == 1 and not regions
        batches = [images] if together else [[image] for image in images]
        return [detections for batch in batches for detections in self._one_pass(batch, min_score, regions)]

    @torch.no_grad()
    def _one_pass(self, images: Sequence[Prepared], min_score: float, regions: bool) -> list[Detections]:
        packed = [self.pipeline.transforms[-1](image.resized) for image in images]
        with self._turn:  # Until the results are plain numbers: the model may use its tensors again.
            in_tiles = isinstance(self.model, TiledFasterRCNN)
            with _first_arguments(self._extractor if regions and not in_tiles else None) as maps, self._autocast():
                samples = self.model.test_step({key: [each[key] for each in packed] for key in packed[0]})
            return [
                self._detections(sample, image, min_score, regions, maps[0] if maps else None)
                for sample, image in zip(samples, images, strict=True)
            ]

    def _detections(
        self, sample: Any, image: Prepared, min_score: float, regions: bool, maps: list[Tensor] | None
    ) -> Detections:
        """``maps`` are those that the extractor read, if ``regions`` are wanted and the image was one pass."""
        found, size = sample.pred_instances, image.pixels.shape[1::-1]
        order = found.scores.argsort(descending=True, stable=True)
        kept = order[found.scores[order] >= min_score]
        boxes = found.bboxes[kept].clamp(min=0).minimum(found.bboxes.new_tensor(size * 2))
        rows = zip(found.labels[kept].tolist(), found.scores[kept].tolist(), boxes.tolist(), strict=True)
        detections = [
            dict(name=self.classes[label], label=label, score=round(score, 5), box=[round(v, 2) for v in box])
            for label, score, box in rows
        ]
        if maps is not None and self._extractor:
            footprints = _regions(
                self._extractor, maps, boxes, boxes.new_tensor(sample.scale_factor), boxes.new_zeros(2)
            )
            for detection, footprint in zip(detections, footprints, strict=True):
                detection['regions'] = footprint
        elif regions and isinstance(self.model, TiledFasterRCNN):
            for index, footprint in self._regions_in_tiles(image, boxes, found.tiles[kept]):
                detections[index]['regions'] = footprint
        return detections

    def _regions_in_tiles(self, image: Prepared, boxes: Tensor, tiles: Tensor) -> Iterator[tuple[int, dict[str, list]]]:
        """Each box's index and regions. Their tiles run again, as the maps of all tiles would fill the memory."""
        assert self._extractor
        for number, (tile, pixels) in enumerate(self.model.cut(image.resized['img'])):
            if indices := (tiles == number).nonzero()[:, 0].tolist():
                with _first_arguments(self._extractor) as maps, self._autocast():
                    self.model.detect_tile(pixels)
                scale = boxes.new_tensor(tile.level.scale * image.resized.get('scale_factor', 1))
                footprints = _regions(
                    self._extractor, maps[0], boxes[indices], scale, boxes.new_tensor(tile.window[:2])
                )
                yield from zip(indices, footprints, strict=True)


def check_score(min_score: float | None) -> None:
    if min_score is not None and not 0 <= min_score <= 1:
        raise UserError(f'--min-score is from 0 to 1, not {min_score:g}')


def _loads(step: Mapping[str, Any]) -> bool:
    """Whether a pipeline's step loads the image or its labels."""
    return str(step['type']).split('.')[-1].startswith('Load')


@contextmanager
def _first_arguments(module: nn.Module | None) -> Iterator[list[Any]]:
    """The first argument of each call of ``module`` within the block. The hook lasts no longer than that."""
    seen: list[Any] = []
    with module.register_forward_pre_hook(lambda _, args: seen.append(args[0])) if module else nullcontext():
        yield seen


def _regions(
    extractor: RoIExtractor, maps: list[Tensor], boxes: Tensor, scale: Tensor, origin: Tensor
) -> Iterator[dict[str, list]]:
    """What the extractor reads for each box, in pixels of the image.

    The network's pixels are those times ``scale``, less ``origin``.
    """
    rois = nn.functional.pad(boxes * scale.repeat(2) - origin.repeat(2), (1, 0))
    for outlines, points, weights in zip(*extractor.footprint([level.float() for level in maps], rois), strict=True):
        values = dict(outlines=(outlines + origin) / scale, points=(points + origin) / scale, weights=weights)
        yield {key: value.cpu().double().round(decimals=3).tolist() for key, value in values.items()}
