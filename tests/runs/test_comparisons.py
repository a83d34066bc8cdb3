"""Each comparison detector, in the benchmark's small form, through every command."""

import sys
from pathlib import Path

import pytest
import torch

import mmdet_regionlets
from devtools.small_detectors import DETECTORS, settings
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.engine.config_tree import config_text
from mmdet_regionlets.engine.data_settings import use_folder
from mmdet_regionlets.engine.settings import override

from ..support import command, zoo_config
from . import tiny
from .test_distributed import environment

NAMES = list(DETECTORS)[1:]
# One launch trains them all, since most of its time is the start.
EACH_CONFIG = """
import sys, mmdet_regionlets
for config in sys.argv[1:]:
    mmdet_regionlets.train(config, work_dir=config[:-3], launcher='pytorch')
"""


@pytest.fixture(scope='module')
def runs(shapes, tmp_path_factory):
    """Two steps in two processes. The second fails under DDP if the first left a parameter without a gradient."""
    root = tmp_path_factory.mktemp('comparisons')
    configs = {name: root / f'detector{index}.py' for index, name in enumerate(NAMES)}
    for name, path in configs.items():
        cfg = zoo_config(DETECTORS[name][0])
        use_folder(cfg, Folder(shapes), None)
        override(cfg, settings(name, 2, side=64))
        cfg.model.test_cfg.get('rcnn', cfg.model.test_cfg).score_thr = 0.0
        path.write_text(config_text(cfg))
    (root / 'each.py').write_text(EACH_CONFIG)
    launch = sys.executable, '-m', 'torch.distributed.run', '--nproc-per-node=2', '--master-addr=127.0.0.1'
    variables = environment()
    command(*launch, f'--master-port={variables["PORT"]}', root / 'each.py', *configs.values(), env=variables)
    return {name: path.with_suffix('') for name, path in configs.items()}


@pytest.mark.parametrize('name', NAMES)
def test_a_distributed_run_is_tested_published_and_predicts(name, runs, shapes):
    assert all(tensor.isfinite().all() for tensor in tiny.weights(runs[name] / 'iter_2.pth').values())
    entry = mmdet_regionlets.publish(runs[name], Path('zoo'), name='own')
    assert 0 <= entry['Measured'][0]['Metrics']['mAP50'] <= 1
    image = shapes / 'val' / '0001.png'
    (found,) = mmdet_regionlets.predict('own', image, zoo='zoo', min_score=0)
    assert found['detections'] == mmdet_regionlets.Predictor(runs[name])(image, min_score=0) != []
    assert torch.tensor([each['box'] for each in found['detections']]).isfinite().all()
