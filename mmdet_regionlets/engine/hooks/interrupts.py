"""Stopping a run on Ctrl-C or SIGTERM, with the steps that it has done saved."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import torch
from mmengine import dist
from mmengine.hooks import CheckpointHook, Hook

from ...errors import Terminated
from .checkpoint import SafeCheckpointHook


class InterruptHook(Hook):
    """Lets a signal wait for the end of the step. A second Ctrl-C does not wait."""

    priority = 'LOWEST'

    def __init__(self) -> None:
        self.received = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        def note(number: int, _: Any) -> None:
            # Forked loaders go on in any case. SIGTERM often comes twice: from Slurm, and from the launcher.
            if self.received and number == signal.SIGINT and os.getpid() == owner:
                raise KeyboardInterrupt
            self.received = number

        if threading.current_thread() is not threading.main_thread():
            yield
            return
        owner = os.getpid()
        previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        received = self.received
        if dist.is_distributed():  # All must stop at one step, or the others would wait for a process that is gone.
            dist.all_reduce(anywhere := torch.tensor(received), 'max')
            received = int(anywhere)
        if received:
            self._stop(runner, runner.iter + 1, received)

    def after_val_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        if self.received:
            self._stop(runner, runner.iter, self.received)

    def _stop(self, runner: Any, steps: int, received: int) -> NoReturn:
        for hook in runner.hooks:
            if isinstance(hook, SafeCheckpointHook):
                hook.save_now(runner, steps)
            elif isinstance(hook, CheckpointHook) and not hook.by_epoch:  # A user's own kind.
                hook._save_checkpoint_with_step(runner, steps, dict(epoch=runner.epoch, iter=steps))
        raise Terminated if received == signal.SIGTERM else KeyboardInterrupt


def start_loader(stock_start: Callable[[int], None] | None, worker: int) -> None:
    """Start a loader process that only its parent can terminate.

    Slurm signals every process of a job, and PyTorch raises in the middle of a step when a loader dies.
    """

    def obey_parent() -> None:
        parent = multiprocessing.parent_process()  # Under forkserver, os.getppid() is the server.
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != (parent.pid if parent else os.getppid()):
            pass
        os._exit(0)

    if hasattr(signal, 'sigwaitinfo'):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        threading.Thread(target=obey_parent, daemon=True).start()
    if stock_start:
        stock_start(worker)
