import json
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from ...evaluation.average_precision import confusion_matrix, precision_recall
from ...evaluation.voc_metric import VOCAPMetric
from ...paths import replacing
from ...run_folder import HISTORY, SHOWN_SCORE, read_history
from ..checkpoints import plain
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
        for metric in runner.val_evaluator.metrics:
            if isinstance(metric, VOCAPMetric):
                classes = metric.dataset_meta['classes']
                curves = precision_recall(metric.images, len(classes), 0.5)
                matrix = confusion_matrix(metric.images, len(classes), SHOWN_SCORE)
                plots.plot_precision_recall(run / 'precision_recall.png', classes, curves)
                plots.plot_ap_by_class(run / 'ap_by_class.png', classes, curves, '11 points' in metrics.values())
                plots.plot_confusion(run / 'confusion_matrix.png', classes, matrix, SHOWN_SCORE)

    def _add(self, runner: Any, row: dict[str, Any]) -> None:
        self.rows.append(row)
        with replacing(Path(runner.work_dir, HISTORY)) as partial:
            partial.write_text(''.join(json.dumps(row, default=str) + '\n' for row in self.rows), encoding='utf-8')
