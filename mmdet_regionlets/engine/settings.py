"""From a config as written to the config that runs."""

import copy
import math
from collections.abc import Mapping
from typing import Any

from mmengine.config import Config
from mmengine.device import get_device
from torch import nn

from ..errors import UserError, building, suggestion
from ..paths import StrPath
from ..runtime.fusion import accelerate
from .config_tree import dicts
from .data_settings import fit_classes, follow_data_root
from .precision import use_amp
from .recipe import fit_recipe

_AMP = ('AmpOptimWrapper', 'CpuAmpOptimWrapper')
# Top-level settings that --cfg-options may add to a config that lacks them.
_OPTIONAL = (
    'activation_checkpointing auto_scale_lr channels_last classes compile custom_hooks custom_imports data_root '
    'efficient_conv_bn_eval exif experiment_name find_unused_parameters fuse_layers load_from model_wrapper_cfg '
    'randomness resume sync_bn tta_model tta_pipeline work_dir'
)


def load_config(path: StrPath) -> Config:
    try:
        return Config.fromfile(str(path))
    except Exception as error:  # A config is the user's program, and may raise anything.
        raise UserError(f'cannot load the config {path}: {type(error).__name__}: {error}') from error


def override(cfg: Config, options: Mapping[str, Any] | None) -> None:
    """Apply ``--cfg-options``. mmengine would accept a misspelt top-level name and ignore it."""
    known = [*cfg.keys(), *_OPTIONAL.split()]
    for key in options or {}:
        if (top := key.partition('.')[0]) not in known:
            raise UserError(f'the config has no setting {top!r}{suggestion(top, known)}')
    with building('overrides'):
        cfg.merge_from_dict(copy.deepcopy(dict(options or {})))  # The merge consumes each `_delete_`.


def resolve(cfg: Config, processes: int) -> None:
    """Settle, in place, all that depends on the data or the machine. A second call changes nothing."""
    follow_data_root(cfg)
    fit_classes(cfg)
    fit_recipe(cfg, processes)
    fit_head_input(cfg)
    _scale_schedule(cfg, processes)
    if (wrapper := cfg.get('optim_wrapper')) and wrapper.get('type') in _AMP and get_device() == 'cpu':
        cfg.optim_wrapper = {key: wrapper[key] for key in wrapper if key not in ('loss_scale', 'dtype')}
        cfg.optim_wrapper.type = 'CpuAmpOptimWrapper' if use_amp(True) else 'OptimWrapper'
    if (loop := cfg.get('train_cfg')) and loop.get('type') == 'IterBasedTrainLoop':
        loop.type = 'SeekingIterLoop'
    if (hook := cfg.get('default_hooks', {}).get('checkpoint')) and hook.get('type') == 'CheckpointHook':
        hook.type = 'SafeCheckpointHook'
    for _, node in dicts([cfg.get('val_evaluator'), cfg.get('test_evaluator')]):
        if node.get('format_only') or node.get('type') == 'VOCSubmission':
            node['outfile_prefix'] = node.get('outfile_prefix') or f'{cfg.work_dir}/submission'


def speed_up(model: nn.Module, cfg: Config) -> None:
    accelerate(model, bool(cfg.get('channels_last')), cfg.get('fuse_layers', True))


def fit_head_input(cfg: Config) -> None:
    """``regions`` is the size of the box head's input, so an ablation need not say it twice."""
    roi_head = cfg.model.get('roi_head') or {}
    extractor = roi_head.get('bbox_roi_extractor')
    if isinstance(extractor, dict) and extractor.get('type') == 'RegionletRoIExtractor':
        heads = roi_head['bbox_head']
        for head in [] if roi_head.get('shared_head') else heads if isinstance(heads, list) else [heads]:
            head['roi_feat_size'] = extractor.get('regions', 4)


def _scale_schedule(cfg: Config, processes: int) -> None:
    """With another batch, keep the number of images that a schedule of ``base_iters`` steps shows."""
    scaling, loop = cfg.get('auto_scale_lr') or {}, cfg.get('train_cfg') or {}
    if not scaling.get('enable') or 'base_iters' not in scaling or loop.get('max_iters') != scaling['base_iters']:
        return
    factor = scaling['base_batch_size'] / (cfg.train_dataloader.batch_size * processes)
    steps = [(loop, 'max_iters'), (loop, 'val_interval'), (cfg.default_hooks.checkpoint, 'interval')]
    for _, node in dicts(cfg.param_scheduler):
        steps += [
            (node, key) for key in ('begin', 'end', 'milestones') if key in node and node.get('by_epoch') is False
        ]
    for node, key in steps:
        value = node[key]
        node[key] = [math.ceil(v * factor) for v in value] if isinstance(value, list) else math.ceil(value * factor)
