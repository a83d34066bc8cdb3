"""Data and runs that several test files share."""

from types import SimpleNamespace

import pytest
from filelock import FileLock

import mmdet_regionlets
from mmdet_regionlets.datasets.shapes import write_shapes

from ..support import IN_PROCESS
from . import tiny


@pytest.fixture(scope='session')
def shapes(tmp_path_factory):
    write_shapes(root := tmp_path_factory.mktemp('shapes'), train=6, val=3)
    return root


@pytest.fixture(scope='session')
def trained(tmp_path_factory, worker_id):
    """(run folder, data folder) of a tiny detector that finds some objects. All workers share it, read-only."""
    base = tmp_path_factory.getbasetemp()
    base = base if worker_id == 'master' else base.parent
    with FileLock(base / 'trained.lock'):
        if not (base / 'run' / 'samples').exists():
            write_shapes(base / 'shapes', train=200, val=12)
            settings = {**IN_PROCESS, 'train_cfg.max_iters': 160, 'train_cfg.val_interval': 80}
            settings |= {'train_dataloader.batch_size': 4, 'optim_wrapper.optimizer.lr': 2e-3}
            mmdet_regionlets.train('regionlets-demo', base / 'shapes', work_dir=base / 'run', cfg_options=settings)
    return base / 'run', base / 'shapes'


@pytest.fixture(scope='session')
def stopped(tmp_path_factory):
    """A run on an automatic split of ten images, stopped after 4 of its 8 steps. Read-only.

    ``train`` and ``val`` hold the bytes of the images that it loaded, and ``options`` its settings.
    """
    base = tmp_path_factory.mktemp('stopped')
    data, options = tiny.write_pairs(base / 'data', 10), tiny.settings(8) | {'train_cfg.val_interval': 3}
    options |= {'train_dataloader.batch_sampler': None}  # Four steps then show each training image once.
    with tiny.watching_images() as loaded, tiny.stopped_in_step(4):
        mmdet_regionlets.train('regionlets-demo', data, work_dir=base / 'run', cfg_options=options)
    assert (len(loaded['train']), len(loaded['scored'])) == (8, 2)
    return SimpleNamespace(run=base / 'run', data=data, options=options, train=loaded['train'], val=loaded['scored'])
