"""What a run says of itself in its folder: the history, the plots and the report."""

import json
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook

from ...evaluation.average_precision import confusion_matrix
from ...evaluation.voc_metric import Evaluation
from ...paths import replacing
from ...run_folder import HISTORY, REPORT, read_history
from ...visualization.report import figures
from ...visualization.report.findings import findings
from ...visualization.report.page import update_report
from ..checkpoints import plain
from ..data_on_disk import Data
from ..seen_images import Seen
from ..threshold import latest_evaluation
from .checkpoint import SafeCheckpointHook

_LOSS_ROWS = 200  # Rows of losses in a whole run, about.


class ReportHook(Hook):
    """Keeps the run's history, and brings its plots and its report up to date at each validation."""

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
        best_step, sections = _best_step(runner), {}
        if best_step in (None, runner.iter):  # All but the history shows the best weights.
            evaluation = latest_evaluation(runner.val_evaluator)
            remark = (
                f'The weights of step {runner.iter:,}, on {len(runner.val_dataloader.dataset):,} validation images.'
            )
            if best_step is not None:
                remark += ' These images chose them as the best, so new images may score a little lower.'
            sections = findings(plain(metrics), evaluation, [remark, *_leaks(runner)])
            if evaluation:
                _plot_evaluation(run, evaluation, metrics.get('AP_method') == '11 points')
        self._report(runner, sections)

    @master_only
    def after_train(self, runner: Any) -> None:
        if not any(row.get('metrics') for row in self.rows):
            self._report(
                runner, findings({}, None, ['This run has no validation. The command "regionlets test" scores it.'])
            )

    def _report(self, runner: Any, sections: dict[str, Any]) -> None:
        run, history = Path(runner.work_dir), figures.history(self.rows, _best_step(runner))
        update_report(run / REPORT, {**sections, 'history': history}, run.resolve().name)

    def _add(self, runner: Any, row: dict[str, Any]) -> None:
        self.rows.append(row)
        with replacing(Path(runner.work_dir, HISTORY)) as partial:
            partial.write_text(''.join(json.dumps(row, default=str) + '\n' for row in self.rows), encoding='utf-8')


def _best_step(runner: Any) -> int | None:
    return next((hook.best_step for hook in runner.hooks if isinstance(hook, SafeCheckpointHook)), None)


def _leaks(runner: Any) -> list[str]:
    seen = Seen(runner.plan.splits, True, Data())
    count = len(seen.trained & seen.images('val'))
    return [f'Warning: the weights were trained on {count:,} of these images, which inflates mAP.'] * bool(count)


def _plot_evaluation(run: Path, evaluation: Evaluation, eleven_points: bool) -> None:
    from ...visualization import plots

    classes, _, images, curves, min_score, _ = evaluation
    plots.plot_precision_recall(run / 'precision_recall.png', classes, curves)
    plots.plot_ap_by_class(run / 'ap_by_class.png', classes, curves, eleven_points)
    matrix = confusion_matrix(images, len(classes), min_score)
    plots.plot_confusion(run / 'confusion_matrix.png', classes, matrix, min_score)
