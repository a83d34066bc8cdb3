"""Where the score threshold of a run's weights comes from: validation chooses it, and a test only uses it."""

from typing import Any

from mmengine.config import Config

from ..evaluation.voc_metric import VOCAPMetric
from ..run_folder import SHOWN_SCORE
from .plan import keep_test_from_choosing


def box_metric(evaluator: Any) -> VOCAPMetric | None:
    """This package's own metric, if the evaluator has it."""
    return next((metric for metric in evaluator.metrics if isinstance(metric, VOCAPMetric)), None)


def let_validation_choose(runner: Any) -> None:
    """As with the best weights, a test split may be watched but chooses nothing."""
    hooks = dict(checkpoint=dict(save_best='auto'))
    on_test = keep_test_from_choosing(
        Config(dict(val_dataloader=runner.cfg.get('val_dataloader'), default_hooks=hooks))
    )
    if metric := box_metric(runner.val_evaluator):
        metric.chooses_threshold = not on_test


def chosen_threshold(runner: Any) -> dict[str, float]:
    """What the latest validation adds to a checkpoint's ``meta``. Only the main process knows it."""
    metric = box_metric(runner.val_evaluator)
    return dict(min_score=metric.latest.min_score) if metric and metric.latest and metric.latest.is_chosen else {}


def use_stored_threshold(evaluator: Any, checkpoint: dict[str, Any]) -> None:
    if metric := box_metric(evaluator):
        metric.min_score = checkpoint['meta'].get('min_score', SHOWN_SCORE)
