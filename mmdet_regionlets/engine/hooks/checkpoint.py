from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.hooks import CheckpointHook

from ...run_folder import BEST
from ..checkpoints import read_checkpoint


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """``CheckpointHook`` that never removes a file before its successor is whole.

    The best weights are ``best.pth``, by the first metric of ``save_best``. ``max_keep_ckpts`` is at least 2,
    since mmengine removes the oldest file before it writes the next.
    """

    def __init__(self, max_keep_ckpts: int = -1, **kwargs: Any) -> None:
        super().__init__(max_keep_ckpts=2 if max_keep_ckpts == 1 else max_keep_ckpts, **kwargs)
        self.best: dict[str, Any] = {}

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        if (path := Path(self.out_dir, BEST)).exists():
            self.best = read_checkpoint(path)['meta'].get('metrics', {})

    def _save_best_checkpoint(self, runner: Any, metrics: dict[str, Any]) -> None:
        if not self.save_best or self.out_dir is None:
            return
        if 'auto' in self.key_indicators:
            self._init_rule(self.rules, [next(iter(metrics))])
        key = self.key_indicators[0]
        # A tie goes to the later weights: early scores are often all zero.
        if key not in self.best or not self.is_better_than[key](self.best[key], metrics[key]):
            self.best = dict(metrics)
            meta = dict(epoch=runner.epoch, iter=runner.iter, metrics=self.best)
            runner.save_checkpoint(self.out_dir, BEST, save_optimizer=False, save_param_scheduler=False, meta=meta)
