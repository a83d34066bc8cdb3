"""The verb `export`."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..deployment.detector import ExportedDetector
from ..deployment.graph import build_graph
from ..deployment.preprocessing import Preprocessing
from ..errors import UserError
from ..inference.detector import check_score
from ..models.detectors.tiled import TiledFasterRCNN
from ..paths import StrPath, replacing
from .predictor import Predictor


def export(
    weights: StrPath,
    out: StrPath | None = None,
    *,
    min_score: float | None = None,
    config: StrPath | None = None,
    zoo: StrPath | None = None,
    cfg_options: Mapping[str, Any] | None = None,
) -> Path:
    """Write ``weights`` as one ONNX file, from an image of any size to its detections. Returns the file.

    ``min_score`` defaults to the threshold that is stored with the weights. The file is the same for every device.
    """
    check_score(min_score)
    path = Path(out or Path(weights).resolve().name.removesuffix('.pth') + '.onnx')
    if path.suffix != '.onnx':
        raise UserError(f'--out takes a .onnx file, not {path}')
    if out is None and path.exists():
        raise UserError(f'{path} exists; name it with --out to replace it')
    options = {**(cfg_options or {}), 'channels_last': False, 'fuse_layers': False}
    predictor = Predictor(weights, config=config, zoo=zoo, device='cpu', cfg_options=options)
    if isinstance(predictor.model, TiledFasterRCNN):
        raise UserError(
            'these weights work in tiles, which ONNX export cannot; use predict, or train with recipe.tiles=False'
        )
    min_score = predictor.min_score if min_score is None else min_score
    detector = ExportedDetector(predictor.model, min_score)
    preprocessing = Preprocessing(predictor.pipeline.transforms, predictor.model.data_preprocessor)
    path.parent.mkdir(parents=True, exist_ok=True)
    print('Tracing the network, which can take a minute', file=sys.stderr)
    content = build_graph(preprocessing, detector, predictor.classes).SerializeToString()
    with replacing(path) as partial:
        partial.write_bytes(content)
    print(f'Wrote {path}: rgb (height, width, 3) uint8 -> boxes, scores of {min_score:.3g} or more, labels')
    return path
