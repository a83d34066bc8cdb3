import functools
import json
import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from mmcv.transforms import Compose
from mmdet.registry import MODELS
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import DefaultScope
from PIL import Image, ImageOps

from .. import run_folder
from ..annotations.files import IMAGE_SUFFIXES, UNSUPPORTED_SUFFIXES, suffix, walk
from ..annotations.images import read_header
from ..annotations.records import BadFile
from ..engine.checkpoints import load_weights
from ..engine.config_tree import datasets
from ..engine.hooks.progress import progress_bar
from ..engine.precision import use_amp
from ..engine.settings import speed_up
from ..errors import UserError, building
from ..models.roi_extractors.base import RoIExtractor
from ..paths import StrPath, replacing
from ..visualization.detections import draw_detections
from .loading import open_weights

ImageLike = StrPath | np.ndarray | Image.Image
_PICTURE = '.det.jpg'


def to_pixels(image: ImageLike) -> np.ndarray:
    """``(H, W, 3)`` uint8 BGR, turned as a viewer shows it. Arrays are taken to be BGR, as in MMDetection."""
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        image = np.asarray(image) if image.mode.startswith('I;16') else np.asarray(image.convert('RGB'))[..., ::-1]
    elif not isinstance(image, np.ndarray):
        try:
            read_header(os.fspath(image))
        except BadFile as error:
            raise UserError(f'{image}: {error}') from error
        if (decoded := cv2.imdecode(np.fromfile(image, np.uint8), cv2.IMREAD_COLOR)) is None:
            raise UserError(f'{image}: the image cannot be decoded; convert it to JPEG or PNG')
        return decoded
    pixels = np.atleast_3d(image) if image.ndim == 2 else image
    if (
        pixels.ndim != 3
        or pixels.shape[2] not in (1, 3, 4)
        or not pixels.size
        or pixels.dtype.str[1:] not in ('u1', 'u2')
    ):
        raise UserError(f'an image array must be uint8 or uint16, (H, W) or (H, W, 3), not {image.dtype} {image.shape}')
    pixels = pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8)
    return np.ascontiguousarray(pixels.repeat(3, 2) if pixels.shape[2] == 1 else pixels[..., :3])


class Predictor:
    """A trained detector, loaded once. Call it on an image.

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
        steps = datasets(cfg, 'test')[0].pipeline
        with DefaultScope.overwrite_default_scope('mmdet'), building('model'):
            self.model = revert_sync_batchnorm(MODELS.build(cfg.model))
            self.pipeline = Compose([step for step in steps if not str(step['type']).split('.')[-1].startswith('Load')])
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
        maps: list[Any] = []
        listener = (
            self._extractor.register_forward_pre_hook(lambda _, args: maps.append(args[0]))
            if regions and self._extractor
            else None
        )
        try:
            with self._autocast():
                (sample,) = self.model.test_step({key: [value] for key, value in packed.items()})
        finally:
            if listener:
                listener.remove()
        found = sample.pred_instances
        found = found[found.scores >= min_score]
        found = found[found.scores.argsort(descending=True, stable=True)]
        boxes = found.bboxes.clamp(min=0).minimum(found.bboxes.new_tensor(shape[::-1] * 2))
        detections = [
            dict(name=self.classes[label], label=label, score=round(score, 5), box=[round(v, 2) for v in box])
            for label, score, box in zip(found.labels.tolist(), found.scores.tolist(), boxes.tolist(), strict=True)
        ]
        if maps and self._extractor:
            scale = boxes.new_tensor(sample.scale_factor)
            rois = torch.nn.functional.pad(boxes * scale.repeat(2), (1, 0))
            footprint = self._extractor.footprint([level.float() for level in maps[0]], rois)
            for detection, outlines, points, weights in zip(detections, *footprint, strict=True):
                values = dict(outlines=outlines / scale, points=points / scale, weights=weights)
                detection['regions'] = {key: value.double().round(decimals=3).tolist() for key, value in values.items()}
        return detections


def predict(
    weights: StrPath,
    images: ImageLike | Iterable[ImageLike],
    *,
    out: StrPath | None = None,
    regions: bool = False,
    min_score: float = run_folder.SHOWN_SCORE,
    **loading: Any,
) -> list[dict[str, Any]]:
    """Detect objects in files, folders, arrays or PIL images.

    Returns one dict an image: ``image``, ``width``, ``height`` and ``detections``, or ``image`` and ``error``.
    With ``out``, pictures and ``predictions.json`` are written there. Other arguments go to `Predictor`.
    """
    check_score(min_score)
    inputs = expand(images)
    return write_predictions(Predictor(weights, **loading), inputs, out, regions=regions, min_score=min_score)


def check_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise UserError(f'--min-score is from 0 to 1, not {min_score:g}')


def expand(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """Folders are replaced by their images, without pictures from an earlier prediction."""
    inputs: list[ImageLike] = []
    for item in [images] if isinstance(images, str | os.PathLike | np.ndarray | Image.Image) else images:
        if isinstance(item, str | os.PathLike) and os.path.isdir(item):
            known = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES
            found = [path for path in walk(os.fspath(item)) if suffix(path) in known and not path.endswith(_PICTURE)]
            if not found:
                raise UserError(f'{item} holds no images')
            inputs += found
        else:
            inputs.append(item)
    return inputs


def write_predictions(
    predictor: Predictor,
    inputs: list[ImageLike],
    out: StrPath | None,
    *,
    regions: bool,
    min_score: float = run_folder.SHOWN_SCORE,
    quiet: bool = False,
) -> list[dict[str, Any]]:
    if out is not None:
        Path(out).mkdir(parents=True, exist_ok=True)
    results: list[dict[str, Any]] = []
    uses: dict[str, int] = {}
    with progress_bar('predicting', len(inputs), unit='image', disable=quiet or len(inputs) < 2) as bar:
        for index, image in enumerate(inputs):
            name = os.fspath(image) if isinstance(image, str | os.PathLike) else f'image-{index}'
            try:
                pixels = to_pixels(image)
            except UserError as error:
                bar.write(f'skipped {error}', sys.stderr)
                results.append(dict(image=name, error=str(error)))
                continue
            detections = predictor(pixels, min_score=min_score, regions=regions)
            results.append(dict(image=name, width=pixels.shape[1], height=pixels.shape[0], detections=detections))
            if out is not None:
                stem = Path(name).stem
                while uses.get(stem.casefold()):  # Images from several folders may share a name.
                    uses[stem.casefold()] += 1
                    stem = f'{stem}_{uses[stem.casefold()]}'
                uses[stem.casefold()] = 1
                results[-1]['picture'] = str(Path(out, stem + _PICTURE))
                picture = Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
                draw_detections(picture, detections).save(results[-1]['picture'], quality=92, subsampling=0)
            bar.update()
    if out is not None:
        with replacing(Path(out, 'predictions.json')) as partial:
            partial.write_text(json.dumps(results), encoding='utf-8')
    return results
