"""A stored config leaves out what it did not set, so to change a default is to change what old checkpoints predict."""

import inspect
import json
from pathlib import Path

from mmdet.registry import MODELS, TASK_UTILS

import mmdet_regionlets


def is_ours(kind):
    return kind.__module__.startswith(mmdet_regionlets.__name__)


def defaults(kind):
    signatures = [
        inspect.signature(base.__init__) for base in kind.__mro__[::-1] if is_ours(base) and '__init__' in vars(base)
    ]
    settings = [each for signature in signatures for each in signature.parameters.values()]
    return {each.name: each.default for each in settings if each.default not in (each.empty, None)}


def test_the_defaults_are_those_that_stored_checkpoints_mean():
    """Add a new setting to defaults.json. Changing one there needs a new checkpoint format, and a migration."""
    kinds = {name: kind for name, kind in (MODELS.module_dict | TASK_UTILS.module_dict).items() if is_ours(kind)}
    current = {name: own for name, kind in kinds.items() if (own := defaults(kind))}
    assert json.loads(json.dumps(current)) == json.loads(Path(__file__).with_name('defaults.json').read_text())
