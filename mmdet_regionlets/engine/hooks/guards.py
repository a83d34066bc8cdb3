"""Hooks that stop a run and leave it resumable."""

import math
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.hooks import CheckpointHook, Hook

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


class InterruptHook(Hook):
    """Lets Ctrl-C wait for the end of the step, and saves that step where the loop can resume from it."""

    priority = 'LOWEST'

    def __init__(self) -> None:
        self.asked = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        def note(*_: Any) -> None:
            if self.asked and os.getpid() == owner:  # A second Ctrl-C. Forked loaders go on in any case.
                raise KeyboardInterrupt
            self.asked = True

        if threading.current_thread() is not threading.main_thread():
            yield
            return
        owner, previous = os.getpid(), signal.signal(signal.SIGINT, note)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        if self.asked:
            for hook in runner.hooks:
                if isinstance(hook, CheckpointHook) and not hook.by_epoch:
                    hook._save_checkpoint(runner)
            raise KeyboardInterrupt

    def after_val_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        if self.asked:
            raise KeyboardInterrupt
