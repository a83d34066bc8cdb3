"""Very short runs, in this process or in one that starts quickly."""

import multiprocessing

import mmdet_regionlets
from mmdet_regionlets.engine.checkpoints import read_checkpoint

from ..support import IN_PROCESS

PROCESSES = multiprocessing.get_context('forkserver')
PROCESSES.set_forkserver_preload(['mmdet_regionlets.apis.training'])
UNVALIDATED = dict(val_dataloader=None, val_cfg=None, val_evaluator=None)


def settings(steps=2, **more):
    tiny = {'train_cfg.max_iters': steps, 'train_cfg.val_interval': steps, 'train_dataloader.batch_size': 2}
    return {**IN_PROCESS, **tiny, 'default_hooks.checkpoint.interval': steps, **more}


def train(data, steps=2, more=None, validate=False, config='regionlets-demo', **kwargs):
    options = {**settings(steps), **({} if validate else UNVALIDATED), **(more or {})}
    return mmdet_regionlets.train(config, data, cfg_options=options, **kwargs)


def weights(path):
    return read_checkpoint(path)['state_dict']
