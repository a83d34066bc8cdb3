"""Stopping a run that has diverged, before its checkpoints are spoilt."""

import math
from typing import Any

from mmengine.hooks import Hook

from ...errors import UserError


def diverged(runner: Any, what: str) -> UserError:
    return UserError(
        f'{what} at step {runner.iter + 1}, so training stopped; the checkpoints in {runner.work_dir} are from '
        'before that. Lower optim_wrapper.optimizer.lr, or set optim_wrapper.clip_grad.max_norm'
    )


class FiniteLossHook(Hook):
    priority = 'HIGHEST'

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not math.isfinite(outputs['loss'].item()):
            names = [name for name, value in outputs.items() if name != 'loss' and not value.isfinite()]
            raise diverged(runner, f'the loss is not finite ({", ".join(names)})')
