import sys
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from tqdm import tqdm

from ...evaluation.summary import headline


class _Bar(tqdm):
    def refresh(self, *args: Any, **kwargs: Any) -> Any:
        """`tqdm.write` shows a bar before its delay is over, and tqdm would then not end that line."""
        self.delay = 0
        return super().refresh(*args, **kwargs)


def progress_bar(description: str, total: int, **kwargs: Any) -> tqdm:
    """A bar with the time left. Into a file or a pipe, it is redrawn twice a minute."""
    pace = {} if sys.stderr.isatty() else dict(mininterval=30, maxinterval=30, delay=5)
    return _Bar(desc=description, total=total, dynamic_ncols=True, smoothing=0.02, **pace, **kwargs)


class ProgressHook(Hook):
    priority = 'LOW'

    def __init__(self) -> None:
        self.bar: Any = None

    @master_only
    def before_train(self, runner: Any) -> None:
        self.bar = progress_bar('training', runner.max_iters, initial=runner.iter, unit='step')

    @master_only
    def before_test(self, runner: Any) -> None:
        self.bar = progress_bar('testing', len(runner.test_dataloader), unit='batch')

    @master_only
    def after_train_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.bar.set_postfix_str(f'loss {runner.message_hub.get_scalar("train/loss").mean(50):.3f}', refresh=False)
        self.bar.update()

    @master_only
    def after_test_iter(self, runner: Any, *args: Any, **kwargs: Any) -> None:
        self.bar.update()

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, Any] | None = None) -> None:
        tqdm.write(f'step {runner.iter}: {headline(metrics or {})}')

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
