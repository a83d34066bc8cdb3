"""MMDetection's own tools and configs."""

import re
import sys
from pathlib import Path

import pytest

import mmdet_regionlets
from mmdet_regionlets.engine.checkpoints import read_checkpoint

from ..support import CHECKOUT, IN_PROCESS, STOCK_TOOLS, command, options
from . import tiny

CHILDREN = re.findall(r"```python\n(_base_ = 'mmdet::.*?)```", (CHECKOUT / 'docs/configs.md').read_text(), re.DOTALL)


def test_mmdetections_tools_run_a_zoo_config(devkit_shapes):
    config = CHECKOUT / 'configs/decoupled/faster-rcnn_r18-c4_bank_30e_voc0712.py'
    small = {**IN_PROCESS, 'data_root': devkit_shapes, 'model.test_cfg.rpn.max_per_img': 8}
    small |= {'train_dataloader.batch_size': 1, 'train_dataloader.num_batch_per_epoch': 1, 'train_cfg.max_epochs': 1}
    small |= {'model.train_cfg.rcnn.sampler.num': 8, 'test_dataloader.dataset.indices': 2, **tiny.UNVALIDATED}
    command(sys.executable, STOCK_TOOLS / 'train.py', config, '--work-dir', 'run', *options(small))
    done = command(sys.executable, STOCK_TOOLS / 'test.py', config, 'run/epoch_1.pth', *options(small))
    assert re.search(r'mAP50: [\d.]+ +mAP70', done.stdout) and '11 points' in done.stdout


@pytest.mark.parametrize('index', range(3), ids=['faster', 'mask', 'cascade'])
def test_the_manuals_children_of_stock_configs_train(index, coco_shapes):
    assert len(CHILDREN[index].splitlines()) <= 10
    Path('child.py').write_text(CHILDREN[index])
    small = {**IN_PROCESS, 'model.backbone.depth': 18, 'model.neck.in_channels': [64, 128, 256, 512]}
    small |= {'model.backbone.init_cfg.checkpoint': 'hf://timm/resnet18.tv_in1k', 'train_cfg.max_epochs': 1}
    small |= {f'{role}_dataloader.persistent_workers': False for role in ('train', 'val', 'test')}
    small |= {'train_dataloader.dataset.indices': 2, 'train_dataloader.batch_size': 1, **tiny.UNVALIDATED}
    small |= {
        'train_dataloader.dataset.pipeline.2.scale': (160, 160),
        'test_dataloader.dataset.pipeline.1.scale': (160, 160),
    }
    small |= {'model.train_cfg.rpn_proposal.max_per_img': 30, 'model.test_cfg.rpn.max_per_img': 10}
    run = mmdet_regionlets.train('child.py', coco_shapes, cfg_options=small)
    weights = read_checkpoint(run.weights)['state_dict']
    moved = [tensor.abs().max() > 0 for name, tensor in weights.items() if name.endswith('selection.last.weight')]
    assert moved == [True] * (3 if index == 2 else 1)
    image = next((coco_shapes / 'val2017').iterdir())
    predictor = mmdet_regionlets.Predictor(run.work_dir, cfg_options={'model.test_cfg.rcnn.score_thr': 0})
    assert len(predictor(image, min_score=0, regions=True)[0]['regions']['outlines']) == 16
