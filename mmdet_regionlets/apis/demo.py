"""`regionlets demo`."""

from pathlib import Path

from ..datasets.shapes import write_shapes
from ..paths import StrPath
from .training import Run, train


def demo(data: StrPath | None = None, *, device: str | None = None) -> Run:
    """Train the default recipe on ``data`` or, with none, a tiny detector on generated shapes."""
    if data is not None:
        return train(data=data, device=device)
    shapes = Path('work_dirs', 'shapes')
    write_shapes(shapes)
    return train('regionlets-demo', shapes, device=device)
