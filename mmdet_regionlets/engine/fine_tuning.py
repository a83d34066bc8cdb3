"""Starting a run from weights that were trained on other classes, or in another detector."""

import logging
from collections.abc import Sequence
from typing import Any

from mmengine.runner.checkpoint import _load_checkpoint_to_model
from torch import nn

from ..paths import StrPath


def load_for_fine_tuning(
    model: nn.Module, content: dict[str, Any], source: StrPath, classes: Sequence[str], logger: logging.Logger
) -> None:
    """Load what `read_checkpoint` found in ``source`` into a model for ``classes``."""
    _load_checkpoint_to_model(model, content, logger=logger)
