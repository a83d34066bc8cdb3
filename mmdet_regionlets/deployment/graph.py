"""Tracing the two halves, and joining them. The network's input size depends on the image's, which
``torch.export`` can follow through a resize but not through convolutions."""

import contextlib
import io
import json
import logging
import traceback
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from torch.export import Dim

from ..compat.pooling_sizes import pooling_any_size
from ..errors import UserError
from .any_size import require_any_size
from .detector import ExportedDetector
from .preprocessing import Preprocessing
from .translations import TRANSLATIONS

_JOINTS = ['batch', 'size', 'original']
OUTPUTS = ['boxes', 'scores', 'labels']


def _cause(error: BaseException) -> str:
    """The end of a message: the last ``forward`` outside PyTorch that the trace reached, and what stopped it."""
    error = error.__cause__ or error
    pytorch = Path(torch.__file__).parent
    places = [
        f' at {frame.filename}, line {frame.lineno}'
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.name == 'forward' and not Path(frame.filename).is_relative_to(pytorch)
    ]
    reason = str(error).strip().partition('\n')[0]
    return f'{places[-1] if places else ""}: {reason}'


def trace(
    module: torch.nn.Module, example: tuple, axes: tuple, inputs: list[str], outputs: list[str], step: int | None = None
) -> Any:
    """``module`` as an ONNX model. ``axes`` names, for each input, the sizes that may differ from the example's.

    With ``step``, the first input is a batch of images, and the trace must hold for any sides that are multiples of it.
    """
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    # A trace that fails prints its whole graph so far.
    with torch.no_grad(), pooling_any_size(), warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
        warnings.simplefilter('ignore')
        try:
            program: Any = torch.onnx.export(
                module.eval(), example, dynamic_shapes=axes, input_names=inputs, output_names=outputs, opset_version=18,
                custom_translation_table=TRANSLATIONS, verbose=False,
            )  # fmt: skip
        except torch.onnx.OnnxExporterError as error:
            raise UserError(f'PyTorch cannot export this model to ONNX{_cause(error)}') from error
    if step:
        require_any_size(program.exported_program, step)
    model = program.model_proto
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField('metadata_props')  # Stack traces, with local paths.
    graph.ClearField('value_info')  # The halves give one name to different sizes.
    return model


def build_graph(preprocessing: Preprocessing, detector: ExportedDetector, classes: list[str]) -> onnx.ModelProto:
    image, step = torch.zeros(377, 523, 3, dtype=torch.uint8), preprocessing.preprocessor.pad_size_divisor
    first = trace(preprocessing, (image,), ({0: 'height', 1: 'width'},), ['rgb'], _JOINTS)
    example = torch.zeros(1, 3, step * -(-350 // step), step * -(-470 // step)), torch.ones(2), torch.ones(2)
    second = trace(detector, example, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, None, None), _JOINTS, OUTPUTS, step)
    first = onnx.compose.add_prefix(first, 'input/', rename_inputs=False)
    model = onnx.compose.merge_models(
        first, second, [(f'input/{name}', name) for name in _JOINTS], name='detector', producer_name='mmdet-regionlets'
    )
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = 'detections'
    onnx.helper.set_model_props(model, {'classes': json.dumps(classes)})
    onnx.checker.check_model(model)
    return model
