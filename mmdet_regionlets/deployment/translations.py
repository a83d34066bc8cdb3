"""ONNX nodes for the operators that PyTorch's exporter does not know.

An argument is a value of the graph, or a setting. `pooling` explains the shapes.
"""

from collections.abc import Callable
from typing import Any

import torch
from onnxscript import ir, opset18

from . import pooling as pooling  # It defines the two loops' operators.

_STEP_BYTES = 2**20  # What a step of `_pool_regions` gathers, so that it stays in a core's cache.
_FLOAT_BYTES = 4
op: Any = opset18  # It types a constant as a union of all dtypes.


def _ints(*values: int) -> Any:
    return op.Constant(value_ints=values)


def _suppress(boxes: Any, scores: Any, threshold: float, most: int) -> Any:
    """`ops.nms.suppress`. ONNX's batch is its groups."""
    grouped = op.Unsqueeze(scores, _ints(1))
    limits = _ints(most), op.Constant(value_floats=[threshold]), op.Constant(value_floats=[-0.5])
    kept = op.NonMaxSuppression(boxes, grouped, *limits)
    dropped = op.Expand(op.Constant(value_float=-1.0), op.Shape(grouped))
    return op.Squeeze(op.ScatterND(dropped, kept, op.GatherND(grouped, kept)), _ints(1))


def _stable_sort(values: Any, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """ONNX's TopK keeps ties in their order."""
    return op.TopK(values, op.Gather(op.Shape(values), _ints(dim)), axis=dim, largest=descending)


class _Body:
    """The graph of one step of a loop. ``body.Add(a, b)`` appends a node, and a list stands for a constant."""

    def __init__(self) -> None:
        self.tape = ir.tape.Tape()

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        def append(*inputs: Any, **attributes: Any) -> Any:
            values = [self.Constant(value_ints=each) if isinstance(each, list) else each for each in inputs]
            return self.tape.op(kind, values, attributes)

        return append


def _scan(step: Callable[..., Any], *inputs: Any) -> Any:
    """``step(body, *rows)`` for each row of the inputs, stacked."""
    body, rows = _Body(), [ir.Value() for _ in inputs]
    result = step(body, *rows)
    graph = ir.Graph(rows, [result], nodes=body.tape.nodes, name='step')
    for value in (*rows, *(node.outputs[0] for node in graph)):  # A name must not be one of the outer graph's.
        value.name = f'{inputs[0].name}/{value.name}'
    return op.Scan(*inputs, body=graph, num_scan_inputs=len(inputs))


def _pool_regions(cells: Any, corners: Any, taps: Any, gate: str | None, weight: Any, bias: Any, maximum: bool) -> Any:
    """``(regions, C)``, from the ``(regions, P, 4)`` rows of ``cells`` around each point, and their weights."""
    regionlets, width = corners.shape[1], cells.shape[1]
    channels = width // 2 if gate == 'channel' else width
    regions = max(1, _STEP_BYTES // (regionlets * 4 * width * _FLOAT_BYTES))
    is_linear = gate is None and not maximum  # Then one product samples and pools.
    mixed = 4 * regionlets if is_linear else 4
    if is_linear:
        taps = op.Div(taps, op.Constant(value_float=float(regionlets)))
    if gate == 'spatial':
        weight = op.Unsqueeze(weight, _ints(2))

    def step(body: _Body, own_corners: Any, own_taps: Any) -> Any:
        values = body.MatMul(own_taps, body.Gather(cells, own_corners))
        if is_linear:
            return values
        values = body.Reshape(values, [regions, regionlets, width])
        if gate == 'spatial':  # As a convolution, which ONNX Runtime fuses with the bias and the sigmoid.
            values = body.Mul(values, body.Sigmoid(body.Conv(values, weight, bias)))
        elif gate == 'channel':
            values, logits = (body.Slice(values, [first], [first + channels], [2]) for first in (0, channels))
            values = body.Mul(values, body.Sigmoid(body.Add(logits, bias)))
        return (body.ReduceMax if maximum else body.ReduceMean)(values, [1], keepdims=0)

    count = op.Shape(corners, end=1)
    filling = op.Concat(_ints(0, 0, 0), op.Mod(op.Neg(count), _ints(regions)), _ints(0, 0), axis=0)  # To whole steps.
    products = regions * regionlets * 4 // mixed
    corners = op.Reshape(op.Pad(corners, filling), _ints(-1, products, mixed))
    taps = op.Reshape(op.Pad(taps, filling), _ints(-1, products, 1, mixed))
    return op.Slice(op.Reshape(_scan(step, corners, taps), _ints(-1, channels)), _ints(0), count)


def _pool_crops(canvas: Any, crops: Any, y: Any, x: Any) -> Any:
    """``(R, B_y, B_x, C)``, from each RoI's top, left, height and width, and weights ``(R, B, T, cells)``."""
    (_, rows, terms, _), columns, channels = y.shape, x.shape[1], canvas.shape[2]
    starts, sizes = (op.Slice(crops, _ints(first), _ints(first + 2), _ints(1)) for first in (0, 2))
    heights, widths = (op.Slice(sizes, _ints(axis), _ints(axis + 1), _ints(1)) for axis in (0, 1))

    def step(body: _Body, start: Any, end: Any, height: Any, width: Any, own_y: Any, own_x: Any) -> Any:
        crop = body.Flatten(body.Slice(canvas, start, end, [0, 1]))
        along_y = body.Reshape(body.Slice(own_y, [0], height, [2]), [rows * terms, -1])
        along_x = body.Reshape(body.Slice(own_x, [0], width, [2]), [columns, -1])
        return body.MatMul(along_x, body.Reshape(body.MatMul(along_y, crop), [rows, -1, channels]))

    return _scan(step, starts, op.Add(starts, sizes), heights, widths, y, x)


TRANSLATIONS: dict[Any, Any] = {
    torch.ops.aten.sort.stable: _stable_sort,
    torch.ops.mmdet_regionlets.suppress.default: _suppress,
    torch.ops.mmdet_regionlets.pool_regions.default: _pool_regions,
    torch.ops.mmdet_regionlets.pool_crops.default: _pool_crops,
}
