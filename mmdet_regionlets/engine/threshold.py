"""Where the score threshold of a run's weights comes from: validation chooses it, and a test only uses it."""

from typing import Any

from ..errors import UserError
from ..evaluation.voc_metric import Evaluation, VOCAPMetric
from ..paths import StrPath
from ..run_folder import SHOWN_SCORE
from .plan import validates_on_test


def box_metric(evaluator: Any) -> VOCAPMetric | None:
    """This package's own metric, if the evaluator has it."""
    return next((metric for metric in evaluator.metrics if isinstance(metric, VOCAPMetric)), None)


def latest_evaluation(evaluator: Any) -> Evaluation | None:
    """Only the main process has it."""
    return metric.latest if (metric := box_metric(evaluator)) else None


def let_validation_choose(runner: Any) -> None:
    """A test split may be watched, but it chooses nothing."""
    if metric := box_metric(runner.val_evaluator):
        metric.chooses_threshold = not validates_on_test(runner.cfg)


def chosen_threshold(runner: Any) -> dict[str, float]:
    """What the latest validation adds to a checkpoint's ``meta``."""
    latest = latest_evaluation(runner.val_evaluator)
    return dict(min_score=latest.min_score) if latest and latest.is_chosen else {}


def stored_threshold(meta: dict[str, Any], source: StrPath) -> float:
    """The threshold in a checkpoint's ``meta``, or the default for weights that have none."""
    if (score := meta.get('min_score')) is None:
        return SHOWN_SCORE
    if not isinstance(score, int | float) or not 0 <= score <= 1:
        raise UserError(f"{source} has {str(score)[:40]!r} as its meta['min_score'], which is no number from 0 to 1")
    return float(score)


def use_stored_threshold(evaluator: Any, meta: dict[str, Any], source: StrPath) -> None:
    if metric := box_metric(evaluator):
        metric.min_score = stored_threshold(meta, source)
