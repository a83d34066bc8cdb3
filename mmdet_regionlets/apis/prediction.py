"""The `predict` verb: a `Predictor` over many images."""

import os
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from .. import run_folder
from ..annotations.files import IMAGE_SUFFIXES, UNSUPPORTED_SUFFIXES, suffix, walk
from ..engine.hooks.progress import progress_bar
from ..errors import UserError
from ..paths import StrPath
from .prediction_folder import PICTURE, PredictionFolder, refuse_used
from .predictor import ImageLike
from .predictor import Predictor as Predictor
from .predictor import to_pixels as to_pixels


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
    With ``out``, pictures and ``predictions.json`` are written there, unless it holds earlier ones.
    Other arguments go to `Predictor`.
    """
    check_score(min_score)
    inputs = expand(images)
    if out is not None:
        refuse_used(Path(out))
    predictor = Predictor(weights, **loading)
    return write_predictions(predictor, inputs, out, regions=regions, min_score=min_score, replace=False)


def check_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise UserError(f'--min-score is from 0 to 1, not {min_score:g}')


def expand(images: ImageLike | Iterable[ImageLike]) -> list[ImageLike]:
    """Folders are replaced by their images, without pictures from an earlier prediction."""
    inputs: list[ImageLike] = []
    for item in [images] if isinstance(images, str | os.PathLike | np.ndarray | Image.Image) else images:
        if isinstance(item, str | os.PathLike) and os.path.isdir(item):
            known = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES
            found = [path for path in walk(os.fspath(item)) if suffix(path) in known and not path.endswith(PICTURE)]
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
    replace: bool = True,
) -> list[dict[str, Any]]:
    """The results of `predict`. Each is in ``out`` as soon as it is finished, so that stopping loses none."""
    results: list[dict[str, Any]] = []
    with (
        nullcontext() if out is None else PredictionFolder(Path(out), replace) as folder,
        progress_bar('predicting', len(inputs), unit='image', disable=quiet or len(inputs) < 2) as bar,
    ):
        for index, image in enumerate(inputs):
            result: dict[str, Any] = dict(
                image=os.fspath(image) if isinstance(image, str | os.PathLike) else f'image-{index}'
            )
            try:
                pixels = to_pixels(image)
            except UserError as error:
                bar.write(f'skipped {error}', sys.stderr)
                result['error'] = str(error)
            else:
                detections = predictor(pixels, min_score=min_score, regions=regions)
                result.update(width=pixels.shape[1], height=pixels.shape[0], detections=detections)
                if folder:
                    result['picture'] = str(folder.add_picture(result['image'], pixels, detections))
            if folder:
                folder.add_result(result)
            results.append(result)
            bar.update()
    return results
