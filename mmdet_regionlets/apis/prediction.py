"""The `predict` verb: a `Predictor` over many images and videos."""

from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

from ..inference.detector import check_score
from ..inference.folder import Result, check_destination
from ..inference.pixels import ImageLike
from ..inference.results import stream_results
from ..inference.sources import Sources, expand
from ..paths import StrPath
from .predictor import Predictor as Predictor


def predict(
    weights: StrPath,
    images: Sources,
    *,
    out: StrPath | None = None,
    format: str | None = None,
    regions: bool = False,
    min_score: float | None = None,
    **loading: Any,
) -> list[Result]:
    """Detect objects in image files, videos, folders, patterns, bytes, arrays, tensors or PIL images.

    Returns one dict for each image or frame: ``image``, ``width``, ``height`` and ``detections``, and for a frame
    ``frame`` and ``time``. What cannot be read gives ``image`` and ``error``. Other arguments go to `Predictor`.

    Args:
        out: A folder for pictures, videos and ``predictions.json``. It may not hold earlier ones.
        format: ``'coco'``, ``'yolo'``, ``'voc'`` or ``'csv'``, to make ``out`` a labelled data set too.
        min_score: By default, the threshold that is stored with the weights.
    """
    return list(predict_each(weights, images, out=out, format=format, regions=regions, min_score=min_score, **loading))


def predict_each(
    weights: StrPath,
    images: Sources,
    *,
    out: StrPath | None,
    format: str | None,
    regions: bool,
    min_score: float | None,
    **loading: Any,
) -> Generator[Result, None, None]:
    """The results of `predict`, one at a time. Mistakes are refused before the weights are loaded."""
    check_score(min_score)
    inputs = expand(images)
    check_destination(None if out is None else Path(out), format)
    predictor = Predictor(weights, **loading)
    predictor.check_request(min_score, regions)
    return stream_results(predictor, inputs, out, format=format, min_score=min_score, regions=regions)


def write_predictions(
    predictor: Predictor,
    inputs: Sequence[ImageLike],
    out: StrPath,
    *,
    regions: bool,
    min_score: float | None = None,
    quiet: bool = False,
) -> list[Result]:
    """Write a run's sample detections, in place of earlier ones."""
    return list(stream_results(predictor, inputs, out, min_score=min_score, regions=regions, quiet=quiet, replace=True))
