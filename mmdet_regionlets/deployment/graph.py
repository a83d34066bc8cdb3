"""Tracing the two halves, and joining them. The network's input size depends on the image's, which
``torch.export`` can follow through a resize but not through convolutions."""

import json
import logging
import warnings
from typing import Any

import onnx
import torch
from onnxscript import opset18
from torch.export import Dim

from ..ops.backends import references_only
from .detector import ExportedDetector
from .preprocessing import Preprocessing

_JOINTS = ['batch', 'size', 'original']
OUTPUTS = ['boxes', 'scores', 'labels']


def _suppress(boxes: Any, scores: Any, threshold: float, most: int) -> Any:
    """`ops.nms.suppress`. ONNX's batch is its groups."""
    op: Any = opset18  # It types a constant as a union of all dtypes.
    axis, grouped = op.Constant(value_ints=[1]), op.Unsqueeze(scores, op.Constant(value_ints=[1]))
    limits = op.Constant(value_ints=[most]), op.Constant(value_floats=[threshold]), op.Constant(value_floats=[-0.5])
    kept = op.NonMaxSuppression(boxes, grouped, *limits)
    dropped = op.Expand(op.Constant(value_float=-1.0), op.Shape(grouped))
    return op.Squeeze(op.ScatterND(dropped, kept, op.GatherND(grouped, kept)), axis)


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK keeps ties in their order."""
    op: Any = opset18
    length = op.Gather(op.Shape(values), op.Constant(value_ints=[dim]))
    return op.TopK(values, length, axis=dim, largest=descending)


def _trace(module: torch.nn.Module, example: tuple, axes: tuple, inputs: list[str], outputs: list[str]) -> Any:
    logging.getLogger('torch.onnx').setLevel(logging.ERROR)
    translations = {torch.ops.mmdet_regionlets.suppress.default: _suppress, torch.ops.aten.sort.stable: _stable_sort}
    with torch.no_grad(), references_only(), warnings.catch_warnings():
        warnings.simplefilter('ignore')
        program: Any = torch.onnx.export(
            module.eval(), example, dynamic_shapes=axes, input_names=inputs, output_names=outputs, opset_version=18,
            custom_translation_table=translations, verbose=False,
        )  # fmt: skip
    model = program.model_proto
    graph = model.graph
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField('metadata_props')  # Stack traces, with local paths.
    graph.ClearField('value_info')  # The halves give one name to different sizes.
    return model


def build_graph(preprocessing: Preprocessing, detector: ExportedDetector, classes: list[str]) -> onnx.ModelProto:
    image, step = torch.zeros(377, 523, 3, dtype=torch.uint8), preprocessing.preprocessor.pad_size_divisor
    first = _trace(preprocessing, (image,), ({0: 'height', 1: 'width'},), ['rgb'], _JOINTS)
    example = torch.zeros(1, 3, step * -(-350 // step), step * -(-470 // step)), torch.ones(2), torch.ones(2)
    second = _trace(detector, example, ({2: Dim.DYNAMIC, 3: Dim.DYNAMIC}, None, None), _JOINTS, OUTPUTS)
    first = onnx.compose.add_prefix(first, 'input/', rename_inputs=False)
    model = onnx.compose.merge_models(
        first, second, [(f'input/{name}', name) for name in _JOINTS], name='detector', producer_name='mmdet-regionlets'
    )
    for output in model.graph.output:
        output.type.tensor_type.shape.dim[0].dim_param = 'detections'
    onnx.helper.set_model_props(model, {'classes': json.dumps(classes)})
    onnx.checker.check_model(model)
    return model
