"""Fitting a schedule that was written for one batch to another, under ``auto_scale_lr``."""

import math

from mmengine.config import Config

from .config_tree import UNSET, assign, dicts, leaves, lookup
from .request import Request

_INTERVALS = ('train_cfg.val_interval', 'default_hooks.checkpoint.interval')


def scale_to_batch(cfg: Config, request: Request, batch: int) -> list[str]:
    """Write the rate and the steps for ``batch`` into ``cfg``. Returns what the user should know.

    What was set later than ``auto_scale_lr`` was meant for this run, and stays.
    """
    scaling = cfg.get('auto_scale_lr') or {}
    base = scaling.get('base_batch_size', batch)
    if base == batch:
        return []
    rates = [key for key in request.asked if key.startswith('optim_wrapper.') and key.endswith('optimizer.lr')]
    own_rate = any(request.rank(key) > request.rank('auto_scale_lr') for key in rates)
    if not scaling.get('enable'):
        note = f"the config's rate is for a batch of {base}, and this one is {batch}; --auto-scale-lr adapts it"
        return [] if own_rate else [note]
    notes = _scale_steps(cfg, request, base / batch)
    if own_rate:
        scaling['base_batch_size'] = batch
        return [*notes, f'your rate is used as it is; if it was for a batch of {base}, --auto-scale-lr adapts it']
    scale_rate(cfg, batch)
    return notes


def scale_rate(cfg: Config, batch: int) -> None:
    """Do here what mmengine would do as training starts, so that the config shows the rate that is used."""
    scaling = cfg.get('auto_scale_lr') or {}
    optimizers = [node for key, node in dicts(cfg.get('optim_wrapper')) if key == 'optimizer']
    if scaling.get('enable') and 'base_batch_size' in scaling and all('lr' in node for node in optimizers):
        for node in optimizers:
            node['lr'] = float(f'{node["lr"] * batch / scaling["base_batch_size"]:.12g}')
        scaling['base_batch_size'] = batch


def _scale_steps(cfg: Config, request: Request, factor: float) -> list[str]:
    """Keep the number of images that a schedule of ``base_iters`` steps shows."""
    if 'base_iters' not in cfg.auto_scale_lr or cfg.train_cfg.get('max_iters') != cfg.auto_scale_lr.base_iters:
        return []
    steps = ['train_cfg.max_iters']
    for key in leaves(cfg.get('param_scheduler'), 'param_scheduler'):
        scheduler, _, name = key.rpartition('.')
        if name in ('begin', 'end', 'milestones', 'T_max') and lookup(cfg, f'{scheduler}.by_epoch') is False:
            steps.append(key)
    written = request.rank('auto_scale_lr.base_iters')
    if own := [key for key in steps if request.rank(key) > written]:
        return [f'you set {own[0]}, so the steps of the schedule stay as they are with this batch']
    for key in (*steps, 'auto_scale_lr.base_iters', *(key for key in _INTERVALS if request.rank(key) <= written)):
        if isinstance(value := lookup(cfg, key), list | tuple):
            assign(cfg, key, [math.ceil(step * factor) for step in value])
        elif value not in (UNSET, None):
            assign(cfg, key, math.ceil(value * factor))
    return []
