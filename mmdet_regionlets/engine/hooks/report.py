import json
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from ...evaluation.average_precision import confusion_matrix
from ...paths import replacing
from ...run_folder import HISTORY, read_history
from ..checkpoints import plain
from ..threshold import box_metric
from .checkpoint import SafeCheckpointHook

_LOSS_ROWS = 200  # Rows of losses in a whole run, about.


class ReportHook(Hook):
    """Keeps the run's history, and draws its plots at each validation."""

    priority = 'LOWEST'

    def __init__(self) -> None:
        self.rows: list[dict[str, Any]] = []

    @master_only
    def before_train(self, runner: Any) -> None:
        self.rows = [row for row in read_history(Path(runner.work_dir)) if row['step'] <= runner.iter]

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        window = max(1, runner.max_iters // _LOSS_ROWS)
        if (runner.iter + 1) % window == 0:
            scalars = runner.message_hub.log_scalars
            losses = {name: float(scalars[f'train/{name}'].mean(window)) for name in outputs if 'loss' in name}
            self._add(runner, {'step': runner.iter + 1, **losses})

    @master_only
    def after_val_epoch(self, runner: Any, metrics: dict[str, Any] | None = None) -> None:
        from ...visualization import plots

        run, metrics = Path(runner.work_dir), metrics or {}
        self._add(runner, {'step': runner.iter, 'metrics': True, **plain(metrics)})
        plots.plot_history(run / 'curves.png', self.rows)
        if any(isinstance(hook, SafeCheckpointHook) and hook.best and hook.best != metrics for hook in runner.hooks):
            return  # The other plots show the best weights.
        if (metric := box_metric(runner.val_evaluator)) and metric.latest:
            classes, _, images, curves, min_score, _ = metric.latest
            matrix = confusion_matrix(images, len(classes), min_score)
            plots.plot_precision_recall(run / 'precision_recall.png', classes, curves)
            plots.plot_ap_by_class(run / 'ap_by_class.png', classes, curves, '11 points' in metrics.values())
            plots.plot_confusion(run / 'confusion_matrix.png', classes, matrix, min_score)

    def _add(self, runner: Any, row: dict[str, Any]) -> None:
        self.rows.append(row)
        with replacing(Path(runner.work_dir, HISTORY)) as partial:
            partial.write_text(''.join(json.dumps(row, default=str) + '\n' for row in self.rows), encoding='utf-8')
