"""The upright box around a shape that a labelling tool drew."""

import math
from collections.abc import Hashable, Iterable, Sequence

from .records import Box, Corners


def around(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    return min(xs), min(ys), max(xs), max(ys)


def centred(x: float, y: float, half_width: float, half_height: float) -> Corners:
    return x - half_width, y - half_height, x + half_width, y + half_height


def around_rotated(corners: Corners, degrees: float) -> Corners:
    """For a rectangle that is rotated about its centre, as CVAT's are."""
    if not degrees % 180:
        return corners
    x1, y1, x2, y2 = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    a, b = abs(x2 - x1) / 2, abs(y2 - y1) / 2
    return centred((x1 + x2) / 2, (y1 + y2) / 2, a * cos + b * sin, a * sin + b * cos)


def around_ellipse(x: float, y: float, a: float, b: float, degrees: float) -> Corners:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return centred(x, y, math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos))


def join_pieces(shapes: Iterable[tuple[Box, Hashable]]) -> list[Box]:
    """One box for the shapes of one class and one group, which are the visible pieces of one object.

    A shape whose group is ``None`` stands alone.
    """
    boxes, groups = [], dict[Hashable, Box]()
    for box, group in shapes:
        whole = box if group is None else groups.setdefault((box.name, group), box)
        if whole is box:
            boxes.append(box)
        else:
            both = whole.corners + box.corners
            whole.corners = around(both[::2], both[1::2])
    return boxes
