"""Saving the last and the best weights."""

from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine import dist
from mmengine.hooks import CheckpointHook

from ...errors import UserError
from ...run_folder import BEST
from ..checkpoints import read_checkpoint, write_checkpoint
from ..loops import SeekingEpochLoop
from ..threshold import chosen_threshold, let_validation_choose, use_stored_threshold


@HOOKS.register_module()
class SafeCheckpointHook(CheckpointHook):
    """``CheckpointHook`` that never removes a file before its successor is whole.

    The best weights are ``best.pth``, by the first metric of ``save_best``. ``max_keep_ckpts`` is at least 2,
    since mmengine removes the oldest file before it writes the next. Weights that were validated get the score
    threshold with the best F1 there, as ``meta['min_score']``.
    """

    def __init__(self, max_keep_ckpts: int = -1, **kwargs: Any) -> None:
        super().__init__(max_keep_ckpts=2 if max_keep_ckpts == 1 else max_keep_ckpts, **kwargs)
        self.best: dict[str, Any] = {}
        self.best_step: int | None = None
        self._loaded_meta: dict[str, Any] = {}

    def before_train(self, runner: Any) -> None:
        super().before_train(runner)
        if self.save_best and (path := Path(self.out_dir, BEST)).exists():
            meta = read_checkpoint(path)['meta']
            self.best, self.best_step = meta.get('metrics', {}), meta.get('iter')

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._loaded_meta = checkpoint.get('meta', {})

    def before_test_epoch(self, runner: Any) -> None:
        """For MMDetection's own test tool, which knows of no threshold."""
        if 'min_score' in self._loaded_meta:
            use_stored_threshold(runner.test_evaluator, self._loaded_meta, 'the checkpoint')

    def before_val(self, runner: Any) -> None:
        let_validation_choose(runner)

    def after_val_epoch(self, runner: Any, metrics: dict[str, Any]) -> None:
        super().after_val_epoch(runner, metrics)
        if self.out_dir is not None and (threshold := chosen_threshold(runner)):
            self._add_to_saved_step(runner, threshold)

    def _add_to_saved_step(self, runner: Any, meta: dict[str, Any]) -> None:
        """A step is saved before it is validated, so that a failed validation loses nothing."""
        path = Path(self.out_dir, self.filename_tmpl.format(runner.epoch if self.by_epoch else runner.iter))
        if path.is_file() and (content := read_checkpoint(path))['meta'].get('iter') == runner.iter:
            write_checkpoint({**content, 'meta': content['meta'] | meta}, path)

    def save_now(self, runner: Any, steps: int) -> None:
        """Save a run that has done ``steps`` and is about to stop, if its loop can go on from there."""
        meta, loop = dict(epoch=runner.epoch, iter=steps), runner.train_loop
        if not self.by_epoch:
            self._save_checkpoint_with_step(runner, steps, meta)
        elif steps == runner.epoch * len(loop.dataloader):
            self._save_checkpoint_with_step(runner, runner.epoch, meta)
        elif isinstance(loop, SeekingEpochLoop):
            name = f'epoch_{runner.epoch}_iter_{steps}.pth'
            runner.save_checkpoint(self.out_dir, name, meta=meta)
            self._tidy(name)

    def _save_checkpoint_with_step(self, runner: Any, step: int, meta: dict[str, Any]) -> None:
        super()._save_checkpoint_with_step(runner, step, meta)
        self._tidy(self.filename_tmpl.format(step))

    @dist.master_only
    def _tidy(self, saved: str) -> None:
        """Clear away what the checkpoint ``saved`` supersedes."""
        for path in Path(self.out_dir).glob('epoch_*_iter_*.pth'):
            if path.name != saved:
                path.unlink()
        if not self.save_best and (best := Path(self.out_dir, BEST)).exists():  # Format 1 let the test split choose.
            best.replace(best.with_name('chosen_on_test.pth'))

    def _save_best_checkpoint(self, runner: Any, metrics: dict[str, Any]) -> None:
        if not self.save_best or self.out_dir is None:
            return
        if 'auto' in self.key_indicators:
            # A resumed run goes on with a metric that its best weights have. Those of older releases lack `mAP`.
            self._init_rule(self.rules, [next((key for key in metrics if key in self.best), next(iter(metrics)))])
        key = self.key_indicators[0]
        if key not in metrics:
            raise UserError(f'save_best names {key!r}, and the validation gives {", ".join(metrics)}')
        # A tie goes to the later weights: early scores are often all zero.
        if key not in self.best or not self.is_better_than[key](self.best[key], metrics[key]):
            self.best, self.best_step = dict(metrics), runner.iter
            meta = dict(epoch=runner.epoch, iter=runner.iter, metrics=self.best, **chosen_threshold(runner))
            runner.save_checkpoint(self.out_dir, BEST, save_optimizer=False, save_param_scheduler=False, meta=meta)
