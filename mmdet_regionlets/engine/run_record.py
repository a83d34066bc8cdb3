"""What a run folder of any format says about its settings, its data and its scores, for comparing it with others."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mmengine.config import Config

from .. import run_folder
from ..annotations import class_key
from ..errors import UserError
from ..evaluation.summary import means
from .checkpoints import read_checkpoint, stored_classes
from .config_tree import is_path_setting, is_under, leaves, lookup
from .data_on_disk import Data
from .plan import OF_ONE_START, OWN_TYPES, validates_on_test
from .seen_images import Seen, seen_by
from .stored_config import UNREADABLE, parse_config
from .stored_plan import read_plan

_NO_DIFFERENCE = (
    *OF_ONE_START,
    *('work_dir', 'experiment_name', 'randomness.seed', 'data_fingerprint', 'runner_type', 'custom_imports'),
    *('log_level', 'log_processor', 'visualizer', 'vis_backends', 'default_hooks.logger', 'env_cfg'),
    *('default_hooks.checkpoint.interval', 'default_hooks.checkpoint.max_keep_ckpts', 'feature_cache.folder'),
    *('test_dataloader', 'test_evaluator', 'test_cfg', 'train_pipeline', 'test_pipeline'),
)
"""Settings that change no validation score, or that the config only copies elsewhere."""
_OF_LOADING = re.compile(r'\.(num_workers|persistent_workers|pin_memory|prefetch_factor|metainfo\..*)$')
_STOCK_TYPES = {own: stock for stock, own in OWN_TYPES.items()}


class Examples(NamedTuple):
    """The identity of a split's images and labels."""

    digest: str
    images: int | None
    """Nothing, if they are not known. Then ``digest`` is equal only for runs that are known to share their data."""


class Protocol(NamedTuple):
    """What must be equal for two scores to be comparable."""

    examples: Examples
    classes: frozenset[str]
    method: str

    def against(self, other: 'Protocol') -> str:
        """How it differs, as the end of a sentence."""
        if self.examples != other.examples:
            if None in (self.examples.images, other.examples.images):
                return 'may have other validation images (a run does not record them)'
            return f'has other validation images or labels ({self.examples.images} against {other.examples.images})'
        return 'has other classes' if self.classes != other.classes else 'is scored in another way'


class RunRecord(NamedTuple):
    folder: Path
    seed: int | None
    settings: dict[str, Any]
    """By dotted name, without those that cannot change a score."""
    asked: frozenset[str]
    """The names of the user's own settings."""
    training_data: Examples
    protocol: Protocol
    scores: dict[str, float]
    state: str
    """Which weights the scores are of: ``best``, ``last``, or ``unfinished`` with the step."""
    caveats: list[str]
    """Each is the end of a sentence about the run."""


def read_run(folder: Path) -> RunRecord:
    if not folder.is_dir():
        raise UserError(f'{folder} is no folder; give run folders, such as work_dirs/NAME')
    if not any(folder.glob('*.pth')):
        raise UserError(f'{folder} holds no checkpoint; give run folders, such as work_dirs/NAME')
    checkpoint = read_checkpoint(weights := run_folder.best_checkpoint(folder))
    meta = checkpoint['meta']
    try:
        cfg = parse_config(meta['cfg'])
    except (KeyError, *UNREADABLE) as error:
        raise UserError(f'{weights} holds no config that can be compared') from error
    validations = [row for row in run_folder.read_history(folder) if row.get('metrics')]
    metrics = meta.get('metrics') or (validations[-1] if validations else {})
    scores = means(metrics) | {key: metrics[key] for key in ('F1',) if key in metrics}
    seen, plan = seen_by(checkpoint, weights, Data()), read_plan(checkpoint, weights, Config())
    unknown = Examples(str(cfg.get('data_fingerprint') or folder.resolve()), None)
    train, val = (_examples(seen.splits.get(role, ())) if seen.certain else unknown for role in ('train', 'val'))
    method = repr([_scoring_settings(cfg), metrics.get('AP_method')])
    protocol = Protocol(val, frozenset(map(class_key, stored_classes(checkpoint))), method)
    step = _unfinished_at(folder, cfg)
    state = f'unfinished ({step})' if step is not None else 'best' if 'metrics' in meta else 'last'
    asked, caveats = frozenset(plan.asked if plan else ()), list(_caveats(scores, seen, step))
    if 'metrics' in meta and validates_on_test(cfg):  # Format 1 allowed it.
        caveats.append('chose its weights on the test split, which inflates its scores')
    return RunRecord(folder, meta.get('seed'), _settings(cfg), asked, train, protocol, scores, state, caveats)


def _examples(identities: Iterable[str]) -> Examples:
    ordered = sorted(identities)
    return Examples(hashlib.sha256(' '.join(ordered).encode()).hexdigest(), len(ordered))


def _settings(cfg: dict[str, Any]) -> dict[str, Any]:
    """Data is told apart by its identity, so its paths are left out."""
    return {
        key: _STOCK_TYPES.get(value, value) if isinstance(value, str) else value
        for key, value in leaves(cfg).items()
        if not (is_under(key, *_NO_DIFFERENCE) or is_path_setting(key) or _OF_LOADING.search(key))
    }


def _scoring_settings(cfg: dict[str, Any]) -> list[tuple[str, Any]]:
    """Those of the evaluator, and any that takes a part of the validation images.

    The names of this package's scores and their ``AP_method`` tell all that its evaluator's settings do.
    """
    is_ours = lookup(cfg, 'val_evaluator.type') == 'VOCAPMetric'
    return sorted(
        (key, value)
        for key, value in _settings(cfg).items()
        if (is_under(key, 'val_evaluator') and not is_ours) or re.fullmatch(r'val_dataloader\..*\.indices', key)
    )


def _unfinished_at(folder: Path, cfg: dict[str, Any]) -> int | None:
    """The last saved step, if the schedule goes on after it."""
    if not (last := run_folder.last_checkpoint(folder)):
        return None  # Only the best weights were kept.
    meta = read_checkpoint(last)['meta']
    ends = {unit: lookup(cfg, f'train_cfg.max_{unit}s') for unit in ('iter', 'epoch')}
    return meta['iter'] if any(isinstance(end, int) and meta.get(u, end) < end for u, end in ends.items()) else None


def _caveats(scores: dict[str, float], seen: Seen, unfinished_at: int | None) -> Iterator[str]:
    if not scores:
        yield 'has no validation scores'
    elif count := len(seen.trained & seen.images('val')):
        yield f'was trained on {count} of its validation images, which inflates its scores'
    if unfinished_at is not None:
        yield f'has not finished: its last checkpoint is of step {unfinished_at}'
