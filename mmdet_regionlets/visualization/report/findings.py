"""All sections of a report that follow from one validation or test."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...evaluation.mistakes import outcome_of
from ...evaluation.voc_metric import Evaluation
from . import examples, figures
from .markup import Markup
from .page import SECTIONS


def findings(metrics: Mapping[str, Any], evaluation: Evaluation | None, remarks: Sequence[str]) -> dict[str, Markup]:
    """Every section, so that none of other weights is left. Another evaluator than ours gives the summary alone."""
    sections = dict.fromkeys(SECTIONS, Markup()) | {'summary': figures.summary(metrics, evaluation, remarks)}
    if evaluation:
        outcomes = [outcome_of(image, evaluation.min_score) for image in evaluation.images]
        sections |= dict(curves=figures.curves(evaluation), classes=figures.classes(metrics, evaluation))
        sections |= dict(worst=examples.worst(evaluation, outcomes), labels=examples.labels(evaluation, outcomes))
    return sections
