"""A trained detector as a function from one image to its detections."""

import functools
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.registry import MODELS
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from PIL import Image
from torch import Tensor, nn

from .. import run_folder
from ..annotations.contrast import to_colour_bytes
from ..annotations.images import pixels_of, read_pixels
from ..annotations.records import BadFile
from ..datasets.loading import with_own_decoder
from ..engine.checkpoints import load_weights
from ..engine.config_tree import datasets
from ..engine.finite_weights import require_finite
from ..engine.precision import use_amp
from ..engine.settings import speed_up
from ..errors import UserError, building
from ..models.roi_extractors.base import RoIExtractor
from ..paths import StrPath
from .loading import open_weights

ImageLike = StrPath | np.ndarray | Image.Image

_BUILDING = threading.Lock()  # mmengine has one default scope for all threads.


def to_pixels(image: ImageLike) -> np.ndarray:
    """``(H, W, 3)`` uint8 BGR, turned as a viewer shows it. Arrays are taken to be BGR, as in MMDetection."""
    if isinstance(image, np.ndarray):
        channels = image.shape[2] if image.ndim == 3 else 1
        if image.ndim not in (2, 3) or channels > 4 or not image.size or image.dtype.kind not in 'buif':
            raise UserError(
                f'an image array holds numbers, as (H, W) or (H, W, 1 to 4), not {image.dtype} {image.shape}'
            )
        return np.ascontiguousarray(to_colour_bytes(image))
    try:
        return pixels_of(image) if isinstance(image, Image.Image) else read_pixels(image)
    except BadFile as error:
        name = (getattr(image, 'filename', '') or 'a PIL image') if isinstance(image, Image.Image) else image
        raise UserError(f'{name}: {error}') from error


class Predictor:
    """A trained detector, loaded once. Call it on an image. Threads may share it, and take turns at the network.

    Args:
        weights: A file, a run folder or a zoo name.
        config: A config to use in place of the one stored in the weights.
        amp: Mixed precision: fp16 on GPUs, bf16 on CPUs that have it.
    """

    def __init__(
        self,
        weights: StrPath,
        *,
        config: StrPath | None = None,
        zoo: StrPath | None = None,
        device: str | None = None,
        amp: bool = False,
        cfg_options: Mapping[str, Any] | None = None,
    ) -> None:
        path, checkpoint, cfg, self.classes = open_weights(weights, config, zoo, cfg_options)
        require_finite(checkpoint, path)
        steps = [step for step in datasets(cfg, 'test')[0].pipeline if not _loads(step)]
        with _BUILDING, DefaultScope.overwrite_default_scope('mmdet'), building('model'):
            self.model = revert_sync_batchnorm(MODELS.build(cfg.model))
            self.pipeline = Compose(with_own_decoder(steps))
        load_weights(self.model, checkpoint, path)
        try:
            self.model.to(torch.device(device or get_device())).eval()
        except (RuntimeError, AssertionError) as error:
            raise UserError(f'cannot use the device {device!r} ({str(error)[:80]}...); try cpu or cuda:0') from error
        speed_up(self.model, cfg)
        kind = next(self.model.parameters()).device.type
        self._autocast = functools.partial(torch.autocast, kind) if use_amp(amp, kind) else nullcontext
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

    @torch.no_grad()
    def __call__(
        self, image: ImageLike, *, min_score: float = run_folder.SHOWN_SCORE, regions: bool = False
    ) -> list[dict[str, Any]]:
        """Detections, best first: ``name``, ``label``, ``score``, ``box`` and, if asked, ``regions``."""
        if regions and self._extractor is None:
            raise UserError('this detector learns no regions; leave out --regions')
        pixels = to_pixels(image)
        shape = pixels.shape[:2]
        packed = self.pipeline(dict(img=pixels, img_shape=shape, ori_shape=shape, img_id=0, img_path=None))
        with self._turn:  # Until the results are plain numbers: the model may use its tensors again.
            with _first_arguments(self._extractor if regions else None) as maps, self._autocast():
                (sample,) = self.model.test_step({key: [value] for key, value in packed.items()})
            found = sample.pred_instances
            found = found[found.scores >= min_score]
            found = found[found.scores.argsort(descending=True, stable=True)]
            boxes = found.bboxes.clamp(min=0).minimum(found.bboxes.new_tensor(shape[::-1] * 2))
            detections = [
                dict(name=self.classes[label], label=label, score=round(score, 5), box=[round(v, 2) for v in box])
                for label, score, box in zip(found.labels.tolist(), found.scores.tolist(), boxes.tolist(), strict=True)
            ]
            if maps and self._extractor:
                footprints = _regions(self._extractor, maps[0], boxes, boxes.new_tensor(sample.scale_factor))
                for detection, footprint in zip(detections, footprints, strict=True):
                    detection['regions'] = footprint
        return detections


def _loads(step: Mapping[str, Any]) -> bool:
    """Whether a pipeline's step loads the image or its labels."""
    return str(step['type']).split('.')[-1].startswith('Load')


@contextmanager
def _first_arguments(module: nn.Module | None) -> Iterator[list[Any]]:
    """The first argument of each call of ``module`` within the block. The hook lasts no longer than that."""
    seen: list[Any] = []
    with module.register_forward_pre_hook(lambda _, args: seen.append(args[0])) if module else nullcontext():
        yield seen


def _regions(extractor: RoIExtractor, maps: list[Tensor], boxes: Tensor, scale: Tensor) -> Iterator[dict[str, list]]:
    """What the extractor reads for each box, in pixels of the image. ``scale`` leads to those of the network."""
    rois = nn.functional.pad(boxes * scale.repeat(2), (1, 0))
    for outlines, points, weights in zip(*extractor.footprint([level.float() for level in maps], rois), strict=True):
        values = dict(outlines=outlines / scale, points=points / scale, weights=weights)
        yield {key: value.cpu().double().round(decimals=3).tolist() for key, value in values.items()}
