"""Every config builds; every distinct architecture takes a step and predicts, on the generated shapes."""

import copy
import json
import re
from pathlib import Path

import pytest
import torch
from mmdet.registry import DATASETS
from mmengine.dataset import pseudo_collate
from mmengine.logging import MessageHub
from mmengine.structures import InstanceData

import mmdet_regionlets
from mmdet_regionlets.annotations import Folder
from mmdet_regionlets.engine import RegionletsRunner
from mmdet_regionlets.engine.config_tree import dicts
from mmdet_regionlets.engine.data_settings import use_folder
from mmdet_regionlets.engine.settings import load_config, override
from mmdet_regionlets.runtime.fusion import accelerate

from ..support import CHECKOUT, build, resolve, without_pretrained, zoo_config

CONFIGS = {entry['name']: entry['config'] for entry in mmdet_regionlets.list_zoo() if not entry['weights']}
_SEEN = set()


def architecture(model):
    """The model's config, without what changes no layer's kind or shape."""
    model = copy.deepcopy(model)
    for _, node in dicts(model):
        for key in ('num_classes', 'gamma', 'scales', 'nms_pre', 'max_per_img', 'num'):
            node.pop(key, None)
    return json.dumps(model, sort_keys=True)


def shrink(cfg):
    """Small images and few RoIs. SSD's anchors need its 512 pixels."""
    for _, node in dicts([cfg.model, cfg.train_dataloader, cfg.test_dataloader]):
        if node.get('keep_ratio'):
            node['scale'] = (128, 96)
        if 'max_per_img' in node or node.get('add_gt_as_proposals'):
            node['num' if 'num' in node else 'max_per_img'] = 8
        if 'score_thr' in node:
            node['score_thr'] = 0.0


@pytest.mark.parametrize('name', CONFIGS)
def test_builds_steps_and_predicts(name, devkit_shapes, coco_shapes):
    cfg = load_config(CONFIGS[name])
    without_pretrained(cfg.model)
    if (key := architecture(cfg.model)) in _SEEN:
        with torch.device('meta'):
            assert sum(parameter.numel() for parameter in build(**cfg.model).parameters()) > 10**7
        return
    _SEEN.add(key)
    use_folder(cfg, Folder(coco_shapes if 'coco' in name else devkit_shapes / 'VOC2007'), None)
    resolve(cfg, 1)
    shrink(cfg)
    model = build(**cfg.model).train()
    model.init_weights()  # Before the change of layout, after which random numbers are drawn far more slowly.
    accelerate(model)
    for module in model.modules():  # Without ImageNet's statistics, 33 residual blocks would overflow.
        if hasattr(module, 'norm3'):
            torch.nn.init.constant_(module.norm3.weight, 0.1)
    train, test = (pseudo_collate([DATASETS.build(cfg[f'{role}_dataloader'].dataset)[1]]) for role in ('train', 'test'))
    MessageHub.get_current_instance().update_info('iter', 0)  # YOLOv2's image size follows the step.
    loss, parts = model.parse_losses(model(**model.data_preprocessor(train, True), mode='loss'))
    loss.backward()
    assert all(value.isfinite() for value in parts.values()) and loss > 0
    trainable = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    assert not [name for name, p in trainable.items() if p.grad is None or not p.grad.sum().isfinite()]
    torch.optim.SGD(trainable.values(), lr=1e-6).step()
    with torch.no_grad():
        found = model.eval().test_step(test)[0].pred_instances
    assert len(found) > 0 and found.bboxes.isfinite().all() and found.scores.isfinite().all()


def test_the_coco_rows_write_the_test_dev_file(coco_shapes):
    content = json.loads((coco_shapes / 'annotations/instances_val2017.json').read_text())
    Path('coco/annotations').mkdir(parents=True)
    Path('coco/test2017').symlink_to(coco_shapes / 'val2017')
    unlabelled = dict(images=content['images'][:2], categories=content['categories'])
    Path('coco/annotations/image_info_test-dev2017.json').write_text(json.dumps(unlabelled))
    cfg = zoo_config('regionlets_r101-dc5_280k_coco')
    override(
        cfg, {'data_root': 'coco', 'work_dir': 'out', 'model.backbone.depth': 50, 'test_dataloader.num_workers': 0}
    )
    shrink(cfg)
    RegionletsRunner.from_cfg(cfg).test()
    found = json.loads(Path('out/submission.bbox.json').read_text())
    assert {each['image_id'] for each in found} == {image['id'] for image in unlabelled['images']}
    assert {each['category_id'] for each in found} <= {category['id'] for category in content['categories']}
    assert found[0].keys() == {'image_id', 'category_id', 'bbox', 'score'}


def test_r5_the_truth_scores_in_full_through_the_manuals_coco_evaluation(coco_shapes, monkeypatch):
    snippet = re.search(r'```python\n(train_dataloader.*?)```', (CHECKOUT / 'docs/zoo.md').read_text(), re.DOTALL)[1]
    Path('child.py').write_text(
        f"_base_ = 'mmdet_regionlets::deep_regionlets/regionlets_r101-dc5_280k_coco.py'\n{snippet}"
    )
    cfg = load_config('child.py')
    override(cfg, {'data_root': str(coco_shapes), 'work_dir': 'out', 'model.backbone.depth': 50})
    runner = RegionletsRunner.from_cfg(cfg)
    data = runner.test_dataloader.dataset
    truth = {info['img_id']: info['instances'] for info in map(data.get_data_info, range(len(data)))}

    def answer(batch):
        for sample in batch['data_samples']:
            boxes, labels = (
                torch.tensor([each[key] for each in truth[sample.img_id]]) for key in ('bbox', 'bbox_label')
            )
            sample.pred_instances = InstanceData(
                bboxes=boxes.view(-1, 4), labels=labels.long(), scores=torch.ones(len(labels))
            )
        return batch['data_samples']

    monkeypatch.setattr(runner.model, 'test_step', answer)
    assert runner.test()['coco/bbox_mAP'] == 1
