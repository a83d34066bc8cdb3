import pytest
from filelock import FileLock

import mmdet_regionlets
from mmdet_regionlets.datasets.shapes import write_shapes

from ..support import IN_PROCESS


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
