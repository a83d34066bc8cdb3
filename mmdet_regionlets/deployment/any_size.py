"""Whether a trace holds for images of any size.

Where a module branches on the size of a map, ``torch.export`` follows one branch and notes the condition. The ONNX
exporter drops those notes, and the file would silently take that branch for every image.
"""

import itertools
from typing import Any

from ..errors import UserError

_SIDES = (256, 300, 333, 400, 480, 600, 750, 1000, 1333, 2000)


def require_any_size(program: Any, step: int) -> None:
    """The first input of the ``ExportedProgram`` is a batch of images, whose sides are multiples of ``step``."""
    name = program.graph_signature.user_inputs[0]
    height, width = (side.node for side in next(n for n in program.graph.nodes if n.name == name).meta['val'].shape[2:])
    notes = [*height.shape_env.guards, *itertools.chain(*height.shape_env.deferred_runtime_asserts.values())]
    conditions = [note.expr for note in notes if note.expr.free_symbols <= {height.expr, width.expr}]
    ranges = program.range_constraints
    sides = [step * -(-side // step) for side in _SIDES]
    for size in zip(sides + sides, sides + sides[::-1], strict=True):
        values = {height.expr: size[0], width.expr: size[1]}
        in_range = all(
            ranges[symbol].lower <= side <= ranges[symbol].upper for symbol, side in values.items() if symbol in ranges
        )
        if not (in_range and all(condition.subs(values) for condition in conditions)):
            raise UserError(
                f'a module of this model branches on the size of a map, so the file would be wrong for an input of '
                f'{size[1]} x {size[0]} pixels; write that module without the branch'
            )
