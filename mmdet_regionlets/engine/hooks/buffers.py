from typing import Any

from mmengine import dist
from mmengine.hooks import Hook


class SharedBuffersHook(Hook):
    """Each process keeps its own batch-norm statistics, and only the first one's are saved. All
    validate with those, so that the score is the checkpoint's."""

    def before_val(self, runner: Any) -> None:
        for buffer in runner.model.buffers():
            dist.broadcast(buffer)
